"""Rough counts of the work in a search, which choose its method and warn of a long one."""

import math
from typing import NamedTuple

from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED, Axes
from welmax_solvers.trees.cuts import pack

_STEPS_PER_SECOND = 2e9
_MOST_PAIR_SUMS = 2**23
_PRICES = 10
"""A search by prices costs about this many without a constraint."""
_STEPS_PER_STUMP = 8


class Cost(NamedTuple):
    seconds: float
    """On one thread, where the signal is weak. It can be out by a factor of ten."""
    by_pairs: bool
    """Whether sums over all pairs of cuts beat the sweep."""


class Effort:
    def __init__(self, axes: Axes, arms: int, depth: int, pairs_suffice: bool, budgeted: bool) -> None:
        """Pair sums cannot use an unordered axis, so they suffice only if the others hold all its subsets."""
        self._arms, self._depth, self._budgeted = arms, depth, budgeted
        self._ordered = [axis.size for axis in axes.each if axis.role != UNORDERED]
        self._last = [axis.size for axis in axes.each if axis.role != ABOVE_LAST]
        self._packs = pack(axes)
        self._cuts = sum(self._ordered) - len(self._ordered)
        self._patterns = sum(math.prod(counts.values()) for counts in self._packs)
        fit = max(self._cuts, self._patterns) ** 2 * arms <= _MOST_PAIR_SUMS
        self._methods = (False, True) if depth > 1 and pairs_suffice and fit else (False,)

    def on(self, rows: int) -> Cost:
        return min(
            Cost(self._in_all(rows, by_pairs) / _STEPS_PER_SECOND, by_pairs) for by_pairs in self._methods
        )

    def _in_all(self, rows: int, by_pairs: bool) -> float:
        steps = self._steps(rows, self._depth, by_pairs)
        if self._budgeted and by_pairs and self._depth == 2:
            # The loads get sums of their own, and every stump on both sides of every root is listed.
            return 2 * steps + 2 * self._cuts**2 * self._arms * (self._arms - 1) * _STEPS_PER_STUMP
        return steps * _PRICES if self._budgeted else steps

    def _steps(self, rows: float, depth: int, by_pairs: bool) -> float:
        if depth <= 1:
            return 4 * rows * len(self._last) * self._arms
        if by_pairs and depth <= 3:
            adding, summing = rows * len(self._packs) ** 2 / 2, self._cuts * (self._cuts + self._patterns)
            steps = adding + summing if depth == 2 else adding * len(self._ordered) + summing * self._cuts
            return steps * (self._arms - 1)
        bins = math.sqrt(rows)
        probes = sum(min(size - 1, bins) for size in self._ordered)
        if depth == 2:
            cells = sum(min(size, bins) + 1 for size in self._last)
            return 20_000 + (rows * len(self._ordered) * len(self._last) + 2 * probes * cells) * self._arms
        # Bounds rule out some cuts, and paths that differ only in order share their node.
        return 2 * probes / max(1.5, depth - 3) * self._steps(max(2, rows / 2), depth - 1, by_pairs)
