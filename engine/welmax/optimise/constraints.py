"""The built-in constraints."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from welmax.arrays import Floats, Label, Name
from welmax.contract.constraint import Constraint, Limit, People
from welmax.data.per_arm import PerArm, columns_in, per_arm
from welmax.data.values import labels
from welmax.errors import InputError

MAX_GROUPS = 12


@dataclass(frozen=True)
class Budget(Constraint):
    """Treat at most a `share` of people, or `spend` at most so much per person on average.

    With `arm`, only that arm counts, which makes a capacity. `cost` takes the forms of the study's
    cost, and defaults to it.
    """

    share: float | None = None
    arm: Label | None = None
    spend: float | None = None
    cost: PerArm | None = None

    def __post_init__(self) -> None:
        if (self.share is None) == (self.spend is None):
            raise InputError("A Budget takes either share or spend. For both, pass two budgets.")
        if self.share is not None:
            _check_range("Budget", "share", self.share, 1.0)
            if self.cost is not None:
                raise InputError("A Budget's cost goes with spend, not with share.")
        else:
            _check_range("Budget", "spend", self.spend, np.inf)

    def __str__(self) -> str:
        return _spelled("budget", share=self.share, spend=self.spend, arm=self.arm, cost=self.cost)

    @property
    def amount(self) -> float:
        return float(self.share or self.spend or 0)

    @property
    def columns(self) -> Sequence[Name]:
        return columns_in(self.cost)

    def limits(self, people: People) -> Iterator[Limit]:
        if self.share is not None:
            yield Limit("share", _receives(people, self.arm), self.share)
            return
        cost = people.cost if self.cost is None else per_arm(self.cost, people.table, people.arms, "cost", 0)
        if cost is None:
            raise InputError("A Budget on spend needs costs. Give it cost=, or give the study a cost.")
        yield Limit("spend", cost if self.arm is None else cost * _receives(people, self.arm), self.amount)


@dataclass(frozen=True)
class Parity(Constraint):
    """The treated shares of any two groups of `column` differ by at most `tolerance`.

    People whose group is missing are left out of the comparison. With `arm`, only that arm counts as treated.
    """

    column: Name
    tolerance: float = 0.05
    arm: Label | None = None

    def __post_init__(self) -> None:
        _check_range("Parity", "tolerance", self.tolerance, 1.0)

    def __str__(self) -> str:
        return _spelled("parity", self.column, tolerance=self.tolerance, arm=self.arm)

    @property
    def columns(self) -> Sequence[Name]:
        return (self.column,)

    def limits(self, people: People) -> Iterator[Limit]:
        codes, levels, _ = labels(people.table[self.column])
        if len(levels) > MAX_GROUPS:
            raise InputError(
                f"Parity takes at most {MAX_GROUPS} groups, and {self.column!r} has {len(levels):,}. Merge some."
            )
        treated = _receives(people, self.arm)
        # A group's treated share is the population mean of treated × member / the group's size.
        member = {
            level: (codes == code) / size
            for code, level in enumerate(levels)
            if (size := people.weights[codes == code].sum()) > 0
        }
        for one, other in itertools.permutations(member, 2):
            load = (member[one] - member[other])[:, None] * treated
            yield Limit(f"share of {one} less share of {other}", load, self.tolerance)


def _spelled(name: str, *given: object, **settings: object) -> str:
    """As the command line spells it."""
    shown = [f"{key}={value!r}" for key, value in settings.items() if value is not None]
    return f"{name}({', '.join([*map(repr, given), *shown])})"


def _receives(people: People, arm: Label | None) -> Floats:
    load = np.zeros((len(people), len(people.arms)))
    load[:, people.treated(arm)] = 1
    return load


def _check_range(owner: str, setting: str, value: object, most: float) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= most and np.isfinite(float(value))):
        allowed = "of 0 or more" if most == np.inf else "from 0 to 1, such as 0.3 for 30%"
        raise InputError(f"{owner}: {setting}={value!r} is not allowed. Give a number {allowed}.")
