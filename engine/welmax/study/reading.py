"""From a study's columns to the arrays of `Observations`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from welmax.arrays import Floats, Ints, Label
from welmax.contract.constraint import find_arm
from welmax.data.per_arm import PerArm, checked_weights, columns_in, per_arm, per_person
from welmax.data.values import is_yes_no, labels, numbers
from welmax.errors import InputError, listing, unknown
from welmax.limits import check_size
from welmax.study.plausibility import check_spellings


def read_arms(
    column: pd.Series, baseline: Label | None, instrumented: bool, dropped: int
) -> tuple[Ints, tuple[Label, ...]]:
    """Each row's arm, and the arms with the baseline first."""
    name = str(column.name)
    codes, arms, ordered = labels(column)
    if len(arms) < 2:
        raise InputError(f"The treatment {name!r} has one arm only, {arms[0]!r}. Add rows from another arm.")
    check_size(arms=len(arms), column=name)
    check_spellings(arms, name)
    if instrumented and len(arms) > 2:
        raise InputError(f"With an instrument, {name!r} must have two arms, not {listing(arms)}.")
    first = (0 if ordered else None) if baseline is None else find_arm(baseline, arms)
    if first is None:
        ask = f"Say which arm of {name!r} means doing nothing: set baseline to one of {listing(arms)}."
        gaps = (
            f" {name!r} is also empty in {dropped:,} rows, which would be left out. If those people are the "
            "untreated, give them an arm's name (pandas reads the text None as empty)."
        )
        raise InputError(
            f"{ask if baseline is None else unknown('arm', baseline, arms)}{gaps if dropped else ''}"
        )
    order = [first, *(arm for arm in range(len(arms)) if arm != first)]
    return np.argsort(order)[codes], tuple(arms[arm] for arm in order)


def read_dose(column: pd.Series, baseline: Label | None) -> Floats:
    dose = numbers(column, "treatment")
    if len(np.unique(dose)) < 3:
        raise InputError(f'{column.name!r} takes under 3 values. Leave out design="continuous".')
    if baseline not in (None, 0, "0"):
        raise InputError("A continuous treatment's baseline is 0, no nudge. Leave baseline out.")
    return dose


def read_instrument(column: pd.Series, propensity: PerArm | None) -> tuple[Ints, tuple[Label, ...]]:
    codes, values, ordered = labels(column)
    if len(values) != 2:
        raise InputError(f"The instrument {column.name!r} must take two values, not {listing(values)}.")
    if not (ordered or is_yes_no(column) or isinstance(propensity, Mapping | None)):
        raise InputError(f"Say which value of {column.name!r} the propensity is for: {{{values[1]!r}: ...}}.")
    return codes, values


def read_propensity(propensity: PerArm, table: pd.DataFrame, arms: Sequence[Label]) -> Floats:
    """People × arms. One arm may be left out, and gets the rest."""
    what = f"The propensity {listing(columns_in(propensity)) or propensity}"
    if len(arms) > 2 and not isinstance(propensity, Mapping):
        raise InputError(f"With {len(arms)} arms, give the propensity by arm: {{{arms[0]!r}: ..., ...}}.")
    chances = per_arm(propensity, table, arms, "propensity", fill=np.nan)
    absent = np.isnan(chances[0])
    if absent.sum() > 1:
        raise InputError(
            f"The propensity leaves out the arms {listing(np.array(arms, object)[absent])}. Add them."
        )
    if not np.all((chances[:, ~absent] > 0) & (chances[:, ~absent] < 1)):
        raise InputError(
            f"{what} must lie strictly between 0 and 1. Write 30% as 0.3, and drop rows whose arm was certain."
        )
    chances[:, absent] = 1 - np.nansum(chances, axis=1, keepdims=True)
    if chances.min() <= 0 or np.abs(chances.sum(axis=1) - 1).max() > 0.0101:
        raise InputError(f"{what} must add up to 1 over the arms {listing(arms)}. Correct it.")
    return chances


def read_weights(name: str, table: pd.DataFrame) -> Floats:
    return checked_weights(per_person(name, table, "weights"), f"The weights {name!r}")


def read_clusters(column: pd.Series) -> Ints:
    codes = labels(column)[0]
    if gaps := (codes < 0).sum():
        raise InputError(f"The cluster column {column.name!r} is empty in {gaps:,} rows. Fill or drop them.")
    return codes
