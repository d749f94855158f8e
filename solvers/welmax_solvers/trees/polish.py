"""Local search for a tree under any linear constraints: change one node at a time, in its best way."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from welmax_solvers.arrays import Floats
from welmax_solvers.trees.axes import UNORDERED, Axes
from welmax_solvers.trees.tree import Codes, Fork, Node

Score = tuple[float, float]
"""Less the total excess over the limits, then the value. So a tree is repaired first, and then improved."""


@dataclass(frozen=True, eq=False)
class Polisher:
    axes: Axes
    amounts: Floats
    """(1 + constraints) × rows × arms: the gains, then the loads"""
    limits: Floats
    depth: int
    min_leaf: int
    stopped: Callable[[], bool]

    def polish(self, tree: Node) -> Node:
        """With a depth of 1 and ordered axes only, the result is the best tree of all."""
        everyone = np.arange(self.axes.rows, dtype=np.int32)
        score = self._score(tree)
        step = 1e-12 * np.abs(self.amounts[0]).sum()
        while True:
            best = tree
            for candidate in self._changes(tree, everyone, self.depth, np.zeros(len(self.amounts))):
                excess, value = self._score(candidate)
                if (excess, value - step) > score and self._fits(candidate, everyone):
                    best, score = candidate, (excess, value)
            if best is tree:
                return tree
            tree = best

    def _score(self, tree: Node) -> Score:
        totals = self._amounts_under(tree, np.arange(self.axes.rows, dtype=np.int32)).sum(axis=1)
        return -float(np.maximum(totals[1:] - self.limits, 0).sum()), float(totals[0])

    def _amounts_under(self, tree: Node, rows: Codes) -> Floats:
        arms = self.axes.assign(tree)[rows] if isinstance(tree, Fork) else tree
        return self.amounts[:, rows, arms]

    def _fits(self, tree: Node, rows: Codes) -> bool:
        if not isinstance(tree, Fork):
            return True
        left = self.axes.goes_left(tree, rows)
        sides = (tree.left, rows[left]), (tree.right, rows[~left])
        return all(len(part) >= self.min_leaf and self._fits(child, part) for child, part in sides)

    def _changes(self, tree: Node, rows: Codes, depth: int, outside: Floats) -> Iterator[Node]:
        """Subtrees to try for these rows, given what the rest of the tree adds up to."""
        arms = range(self.amounts.shape[2])
        yield from arms
        if depth == 0:
            return
        pairs: list[tuple[Node, Node]] = list(itertools.permutations(arms, 2))
        if isinstance(tree, Fork):
            left = self.axes.goes_left(tree, rows)
            totals = (
                self._amounts_under(tree.left, rows[left]).sum(1),
                self._amounts_under(tree.right, rows[~left]).sum(1),
            )
            for child in self._changes(tree.left, rows[left], depth - 1, outside + totals[1]):
                yield tree._replace(left=child)
            for child in self._changes(tree.right, rows[~left], depth - 1, outside + totals[0]):
                yield tree._replace(right=child)
            if isinstance(tree.left, Fork) or isinstance(tree.right, Fork):
                pairs = [(tree.left, tree.right)]
        for children in pairs:
            yield from self._best_fork(*children, rows, outside)

    def _best_fork(self, left: Node, right: Node, rows: Codes, outside: Floats) -> Iterator[Fork]:
        """The best cut above two given subtrees, if any cut is allowed."""
        if self.stopped():
            return
        stay = self._amounts_under(right, rows)
        moves, base = self._amounts_under(left, rows) - stay, outside + stay.sum(axis=1)
        forks: list[tuple[Score, Fork]] = []
        for axis, size in enumerate(self.axes.sizes):
            codes = self.axes.codes[axis, rows]
            counts = np.bincount(codes, minlength=size)
            sums = np.array([np.bincount(codes, move, size) for move in moves])
            order = np.flatnonzero(counts)
            if unordered := self.axes.role[axis] == UNORDERED:
                order = order[np.argsort(-sums[0, order] / counts[order], kind="stable")]
            moved = counts[order].cumsum()
            allowed = np.flatnonzero((moved >= self.min_leaf) & (len(rows) - moved >= self.min_leaf))
            if not len(allowed):
                continue
            totals = base[:, None] + sums[:, order].cumsum(axis=1)[:, allowed]
            excess = np.maximum(totals[1:] - self.limits[:, None], 0).sum(axis=0)
            k = np.where(excess == excess.min(), totals[0], -np.inf).argmax()
            cut = tuple(order[: allowed[k] + 1].tolist()) if unordered else int(order[allowed[k]])
            forks.append(((-excess[k], totals[0, k]), Fork(axis, cut, left, right)))
        if forks:
            yield max(forks, key=lambda fork: fork[0])[1]
