"""What a solver is asked."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from welmax.arrays import Floats, Ints
from welmax.contract.control import Control
from welmax.contract.features import Column, Features
from welmax.contract.rule import Rule

TOLERANCE = 1e-9
"""Values closer than this share of `Problem.scale` count as equal."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Find the rule, giving arm a(i) to each person i, that

        maximises   Σᵢ gains[i, a(i)]
        subject to  Σᵢ loads[c, i, a(i)] <= limits[c]   for each constraint c.

    Weights are already in `gains` and `loads`, and both are zero for arm 0, the baseline. Either may be
    negative. Each constraint is scaled so that no assignment's load exceeds 1 in size, and its limit has
    room for rounding, so compare with a plain `<=`. Eligibility is already folded in.
    """

    features: Features
    gains: Floats
    """people × arms"""
    weights: Floats
    """Each person's share of the population; they sum to 1, and some may be 0."""
    loads: Floats
    """constraints × people × arms"""
    limits: Floats
    control: Control = field(default_factory=Control)

    @property
    def X(self) -> Floats:
        return self.features.values

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.features.columns

    @property
    def arms(self) -> int:
        return int(self.gains.shape[1])

    @cached_property
    def ceiling(self) -> float:
        """The value of giving everyone their best arm, which bounds every class."""
        return float(row_maxima(self.gains).sum())

    @cached_property
    def scale(self) -> float:
        """The distance between the best and the worst assignment."""
        return self.ceiling - float(reduce(np.minimum, self.gains.T).sum())

    def value(self, rule: Rule) -> float:
        return float(chosen(self.gains, rule.assign(self.X)).sum())

    def feasible(self, rule: Rule) -> bool:
        """Whether the rule meets every constraint."""
        if not len(self.limits):
            return True
        return bool(np.all(chosen(self.loads, rule.assign(self.X)).sum(axis=1) <= self.limits + 1e-12))


def row_maxima(table: Floats) -> Floats:
    # Many times faster than `max(axis=1)` when the columns are few.
    return np.asarray(reduce(np.maximum, table.T))


def chosen(table: Floats, assignment: Ints) -> Floats:
    """From an array whose last axes are people × arms, each person's entry for their arm."""
    return table[..., np.arange(len(assignment)), assignment]
