"""The rows as the kernels see them: whole-number losses, which add up exactly in any order.

A row's loss under an arm is its shortfall from its best arm. No loss is negative, so leaving rows out can
only lower a tree's loss. Every bound in this package rests on that.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.trees.axes import Axes, Codes, Floats
from welmax_solvers.trees.compiling import kernel

Wholes: TypeAlias = NDArray[np.int64]
Rows: TypeAlias = NDArray[np.uint32]
"""Row numbers. A node of a tree is an `order`, axes × its rows, each line sorted by that axis's code."""

SPAN = 2**59
"""The loss of the worst assignment."""


class Table(NamedTuple):
    codes: Codes
    role: Codes
    loss: Wholes
    """rows × arms"""
    best_arm: NDArray[np.uint8]
    people: Wholes
    """How many of the original rows each one stands for."""
    split_cost: int
    """Added to a tree's loss for each split, so that ties go to the smaller tree."""
    stop: NDArray[np.uint8]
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


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem in whole numbers, with the rows that no split can part merged."""

    table: Table
    order: Rows
    group: NDArray[np.intp] | None
    """The merged row of each original one, if any were merged."""
    spread: float
    """The gain that a loss of SPAN stands for."""
    floor: int
    """The cost, in units, of a tree without loss."""
    blur: int
    """The most that rounding and tie-breaking can add to a tree's loss."""

    @classmethod
    def of(cls, axes: Axes, gains: Floats, depth: int, stop: NDArray[np.uint8]) -> Self:
        """`gains` must be zero for arm 0."""
        rows = len(gains)
        # Ties go to the baseline: this outweighs the rounding, ours and that already in the gains.
        treating = 1 + 4096 // rows
        costs, spread = in_units(gains, -1, treating)
        split_cost = min(4 * treating * rows, 2**28 >> depth)
        codes, order, count = axes.codes, axes.order, np.ones(rows, np.int64)
        group = _groups(axes)
        if group is not None:
            count, costs = np.bincount(group), _merged(costs, group)
            example = np.empty(len(count), np.intp)
            example[group] = np.arange(rows)
            codes = codes.take(example, axis=1)
            order = np.argsort(codes, axis=1).astype(np.int32)
        table, floor = Table(codes, axes.role, costs, stop, count, split_cost, stop).with_costs(costs)
        blur = (treating + 1) * rows + (split_cost << depth)
        return cls(table, order.view(np.uint32), group, spread, floor, blur)

    def merged(self, amounts: Wholes) -> Wholes:
        return amounts if self.group is None else _merged(amounts, self.group)

    def bound(self, least_loss: int) -> float:
        """The most that a tree can gain, if none has a smaller loss than this."""
        return (self.blur - self.floor - least_loss) / SPAN * self.spread


def in_units(amounts: Floats, sign: int = 1, extra: int = 0) -> tuple[Wholes, float]:
    """Amounts over arm 0's in whole units, and the amount that SPAN stands for. Other arms get `extra` more."""
    wholes = np.empty(amounts.shape, np.int64)
    return wholes, _round(np.require(amounts, np.float64, ["C", "W"]), sign, extra, wholes)


def _groups(axes: Axes) -> NDArray[np.intp] | None:
    """Number the rows by their codes on all axes, unless too few are alike for that to pay."""
    rows, sizes = axes.codes.shape[1], axes.sizes.tolist()
    most = max(1, rows * 4 // 5)
    if max(sizes, default=0) > most:
        return None
    key, keys = np.zeros(rows, np.intp), 1
    for axis, size in enumerate(sizes):
        key, keys = key * size + axes.codes[axis], keys * size
        if keys > 2**32 or axis == len(sizes) - 1:
            distinct, key = np.unique(key, return_inverse=True)
            if (keys := len(distinct)) > most:
                return None
    return key


def _merged(amounts: Wholes, group: NDArray[np.intp]) -> Wholes:
    sums = np.zeros((amounts.shape[1], group.max() + 1), np.int64)
    for total, amount in zip(sums, amounts.T, strict=True):
        np.add.at(total, group, amount)
    return sums.T.copy()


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
