"""The rows as the kernels see them: whole-number losses, which add up exactly in any order.

A row's loss under an arm is its shortfall from its best arm. No loss is negative, so leaving rows out can
only lower a tree's loss. Every bound in this package rests on that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.arrays import Flag, Floats
from welmax_solvers.headcount import in_whole_units
from welmax_solvers.jit import kernel, uint64
from welmax_solvers.trees.axes import Axes
from welmax_solvers.trees.tree import Codes

Wholes: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[np.uint32]
"""Row numbers. A node of a tree is an `order`, axes × its rows, each line sorted by that axis's code."""

SPAN = 2**59
"""The loss of the worst assignment."""


class Table(NamedTuple):
    codes: Codes
    """axes × rows"""
    role: Codes
    loss: Wholes
    """rows × arms"""
    best_arm: NDArray[np.uint8]
    people: Wholes
    """How many of the original rows each one stands for."""
    split_cost: int
    """Added to a tree's loss for each split, so that ties go to the smaller tree."""
    stop: Flag
    load: Wholes = np.zeros((0, 0), np.int64)
    """rows × arms, none negative, for a sweep under a budget. `loss` then includes its price."""
    limit: int = 0
    price: float = 0.0

    def unstoppable(self) -> Self:
        return self._replace(stop=np.zeros(1, np.uint8))

    def with_costs(self, costs: Wholes) -> tuple[Self, int]:
        """The table with `costs` turned into losses in place, and the total that was taken off them."""
        best_arm = np.empty(len(costs), np.uint8)
        floor = _lower_to_zero(costs, best_arm)
        return self._replace(loss=costs, best_arm=best_arm), floor


class Ledger(NamedTuple):
    """Each row's loss and load under each arm, none negative, and the limit on a tree's total load."""

    loss: Wholes
    load: Wholes
    limit: int
    split_cost: int


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem in whole numbers, perhaps with the rows that no split can part merged."""

    axes: Axes
    uncoded: Table
    """The table without its `codes`, which the searches of `shallow` do not need."""
    group: Codes | None
    """The merged row of each original one, if any were merged."""
    spread: float
    """The gain that a loss of SPAN stands for."""
    floor: int
    """The cost, in units, of a tree without loss."""
    blur: int
    """The most that rounding and tie-breaking can add to a tree's loss."""

    @classmethod
    def of(cls, axes: Axes, gains: Floats, depth: int, stop: Flag, merge: bool) -> Self:
        """`gains` must be zero for arm 0."""
        rows = len(gains)
        # Ties go to the baseline: this outweighs the rounding, ours and that already in the gains.
        treating = 1 + 4096 // rows
        costs, spread = in_units(gains, -1, treating)
        split_cost = min(4 * treating * rows, 2**28 >> depth)
        group, people = _groups(axes) if merge else None, np.ones(rows, np.int64)
        if group is not None:
            people = np.bincount(group)
            example = np.empty(len(people), np.intp)
            example[group] = np.arange(rows)
            axes, costs = axes.on_rows(example), sum_by(group, len(people), costs)
        best_arm = np.empty(len(costs), np.uint8)
        floor = _lower_to_zero(costs, best_arm)
        table = Table(axes.ranks[:0], axes.role, costs, best_arm, people, split_cost, stop)
        blur = (treating + 1) * rows + (split_cost << depth)
        return cls(axes, table, group, spread, floor, blur)

    @cached_property
    def table(self) -> Table:
        return self.uncoded._replace(codes=self.axes.codes)

    @property
    def order(self) -> Rows:
        return self.axes.order.view(np.uint32)

    def ledger(self, load: Floats, limit: float) -> Ledger:
        """`load` is for the original rows, and must be zero for arm 0."""
        counts, heads, _ = in_whole_units(load, limit)
        if counts is load:
            loads, spread = in_units(load)
            # Taking off a unit a row keeps rounding from letting an infeasible tree through.
            room = int(np.clip(limit / spread, -2, 2) * SPAN) - int(np.count_nonzero(load))
        else:
            head = SPAN // int(np.abs(counts).sum())
            loads, room = counts.astype(np.int64, order="C") * head, int(heads) * head
        if self.group is not None:
            loads = sum_by(self.group, self.axes.rows, loads)
        table, floor = self.uncoded.with_costs(loads)
        return Ledger(self.uncoded.loss, table.loss, max(-1, min(room - floor, 2 * SPAN)), table.split_cost)

    def bound(self, least_loss: int) -> float:
        """The most that a tree can gain, if none has a smaller loss than this."""
        return (self.blur - self.floor - least_loss) / SPAN * self.spread


def in_units(amounts: Floats, sign: int = 1, extra: int = 0) -> tuple[Wholes, float]:
    """Amounts over arm 0's in whole units, and the amount that SPAN stands for. Other arms get `extra` more."""
    wholes = np.empty(amounts.shape, np.int64)
    return wholes, _round(np.require(amounts, np.float64, ["C", "W"]), sign, extra, wholes)


def _groups(axes: Axes) -> Codes | None:
    """Number the rows by their ranks on all features, unless too few are alike for that to pay."""
    counts, most = axes.rank_counts, max(1, axes.rows * 4 // 5)
    if max(counts.values(), default=0) > most:
        return None
    key, keys = np.zeros(axes.rows, np.intp), 1
    for done, (feature, count) in enumerate(counts.items(), 1):
        key, keys = key * count + axes.ranks[feature], keys * count
        if keys > 2**32 or done == len(counts):
            distinct, key = np.unique(key, return_inverse=True)
            if (keys := len(distinct)) > most:
                return None
    return key.astype(np.int32)


@kernel
def sum_by(group: Codes, groups: int, amounts: Wholes) -> Wholes:
    """Each group's total of its lines of `amounts`."""
    sums = np.zeros((groups, amounts.shape[1]), np.int64)
    for row in range(len(group)):
        for column in range(amounts.shape[1]):
            sums[uint64(group[row]), column] += amounts[row, column]
    return sums


@kernel
def _round(amounts: Floats, sign: int, extra: int, wholes: Wholes) -> float:
    spread = 0.0
    for row in range(len(amounts)):
        low = high = 0.0
        for arm in range(1, amounts.shape[1]):
            low, high = min(low, amounts[row, arm]), max(high, amounts[row, arm])
        spread += high - low
    for row in range(len(amounts)):
        wholes[row, 0] = 0
        for arm in range(1, amounts.shape[1]):
            wholes[row, arm] = sign * int(np.rint(amounts[row, arm] / (spread or 1.0) * SPAN)) + extra
    return spread or 1.0


@kernel
def _lower_to_zero(costs: Wholes, best_arm: NDArray[np.uint8]) -> int:
    floor = 0
    for row in range(len(costs)):
        least, best = costs[row, 0], 0
        for arm in range(costs.shape[1]):
            best = arm if costs[row, arm] < least else best
            least = min(least, costs[row, arm])
        for arm in range(costs.shape[1]):
            costs[row, arm] -= least
        best_arm[row] = best
        floor += least
    return floor
