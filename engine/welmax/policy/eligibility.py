"""A mask that travels with the rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from welmax.arrays import Bools, Ints, Label, Name
from welmax.contract.constraint import arm_index

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Eligible:
    """Only people for whom `column` is true (or yes, or 1) may get `arm`, or with None any treatment.

    The others get the baseline instead, in fitting, in `predict` and in SQL alike.
    """

    column: Name
    arm: Label | None = None

    def __str__(self) -> str:
        return (
            f"eligible({self.column!r})"
            if self.arm is None
            else f"eligible({self.column!r}, arm={self.arm!r})"
        )

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)

    def barred(self, arms: Sequence[Label]) -> list[int]:
        """The indices of the arms that it guards."""
        return [a for a in range(1, len(arms)) if self.arm is None or a == arm_index(self.arm, arms)]


def allowed_arms(masks: Sequence[Eligible], table: "pd.DataFrame", arms: Sequence[Label]) -> Bools:
    """People × arms: who may get what."""
    from welmax.data.values import flags

    allowed = np.ones((len(table), len(arms)), dtype=np.bool_)
    for mask in masks:
        allowed[:, mask.barred(arms)] &= flags(table[mask.column], "eligibility column")[:, None]
    return allowed


def masked(assignment: Ints, allowed: Bools) -> Ints:
    return np.where(allowed[np.arange(len(assignment)), assignment], assignment, 0)
