"""Rough counts of the work in a search, which choose its method and warn of a long one."""

import math

from welmax_solvers.trees import pairs
from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED
from welmax_solvers.trees.table import Instance

_STEPS_PER_SECOND = 2e9
_MOST_PAIR_SUMS = 2**23


class Effort:
    def __init__(self, instance: Instance, sizes: list[int], depth: int, pairs_suffice: bool) -> None:
        """`sizes` has the number of codes on each axis. Pair sums cannot use an unordered one."""
        roles, rows = instance.table.role.tolist(), len(instance.table.loss)
        self._arms: int = instance.table.loss.shape[1]
        self._table = instance.table
        self._ordered = {axis: size for axis, size in enumerate(sizes) if roles[axis] != UNORDERED}
        self._last = [size for axis, size in enumerate(sizes) if roles[axis] != ABOVE_LAST]
        self._packs = pairs.pack(self._ordered)
        self._cuts = sum(self._ordered.values()) - len(self._ordered)
        self._patterns = sum(math.prod(sizes[axis] for axis in pack) for pack in self._packs)
        steps, self._by_pairs = self._steps(rows, depth, False), False
        if depth > 1 and pairs_suffice and self._patterns**2 * self._arms <= _MOST_PAIR_SUMS:
            self._by_pairs = (by_pairs := self._steps(rows, depth, True)) < steps
            steps = min(steps, by_pairs)
        self.seconds = steps / _STEPS_PER_SECOND
        """On one thread, where the signal is weak. It can be out by a factor of ten."""

    def cuts(self) -> pairs.Cuts | None:
        """The table's cuts, if sums over all their pairs would beat the sweep."""
        return pairs.Cuts.of(self._table, self._ordered) if self._by_pairs else None

    def _steps(self, rows: float, depth: int, by_pairs: bool) -> float:
        if depth <= 1:
            return 4 * rows * len(self._last) * self._arms
        if by_pairs and depth <= 3:
            adding, summing = rows * len(self._packs) ** 2 / 2, self._cuts * (self._cuts + self._patterns)
            steps = adding + summing if depth == 2 else adding * len(self._ordered) + summing * self._cuts
            return steps * (self._arms - 1)
        bins = math.sqrt(rows)
        probes = sum(min(size - 1, bins) for size in self._ordered.values())
        if depth == 2:
            cells = sum(min(size, bins) + 1 for size in self._last)
            return 20_000 + (rows * len(self._ordered) * len(self._last) + 2 * probes * cells) * self._arms
        # Bounds rule out some cuts, and paths that differ only in order share their node.
        return 2 * probes / max(1.5, depth - 3) * self._steps(max(2, rows / 2), depth - 1, by_pairs)
