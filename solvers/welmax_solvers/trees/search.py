"""The best tree of any depth, without constraints.

Kernels solve the last two levels, or three where cuts are few. Above them, a best-first search halves
intervals of cuts: no cut between two others can lose less than the left subtree of the first plus the right
subtree of the second.

Only a bound strictly above the incumbent rules anything out, and equal trees are ranked by their cuts. So
the tree that is proved best does not depend on the order of the work, or on the number of threads.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from welmax_solvers.trees import sweep
from welmax_solvers.trees.agenda import Job, work_through
from welmax_solvers.trees.axes import UNORDERED
from welmax_solvers.trees.pairs import Cuts, few_levels
from welmax_solvers.trees.stump import best_stump, take, totals
from welmax_solvers.trees.table import NEVER, Rows, Table, Wholes
from welmax_solvers.trees.tree import Fork, Node

Plan: TypeAlias = "tuple[int, int, Plan, Plan] | range"
"""A tree with its last level left open: an axis, a cut and two plans, or the axes to find a stump on."""
LEAF = range(0)

Path: TypeAlias = frozenset[tuple[int, int, int]]
"""The axis, cut and side of each split above a node."""

_MOST_REMEMBERED = 200_000
_WORTH_THREADS = 4_000_000
"""Rows × axes² × arms from which a search of depth 2 is shared out, and reports as it goes."""


class Found(NamedTuple):
    """What is known about a node's best subtree."""

    least: int
    """No subtree loses less."""
    loss: int = NEVER
    plan: Plan = LEAF
    floors: Wholes | None = None
    """`least` for each root axis, at depth 2."""


class Incumbent:
    """The best subtree of a node so far."""

    def __init__(self, loss: int, plan: Plan = LEAF, cutoff: int = NEVER) -> None:
        # A starting tree ranks after the search's own equal, whose subtrees are the canonical ones.
        self.state: tuple[int, tuple[int, ...], Plan] = loss, () if plan is LEAF else (NEVER,), plan
        self.cutoff = cutoff
        self._lock = threading.Lock()

    def bar(self) -> int:
        return min(self.state[0], self.cutoff)

    def offer(self, loss: int, rank: tuple[int, ...], plan: Plan) -> None:
        with self._lock:
            if (loss, rank) < self.state[:2]:
                self.state = loss, rank, plan


class Search:
    def __init__(self, table: Table, order: Rows, depth: int, min_leaf: int, cuts: Cuts | None) -> None:
        self.table, self.order, self.depth, self.min_leaf, self.cuts = table, order, depth, min_leaf, cuts
        self.roots: list[int] = np.flatnonzero(table.role != UNORDERED).tolist()
        self._remembered: dict[tuple[Path, int], Found] = {}

    def stopped(self) -> bool:
        return bool(self.table.stop[0])

    def run(self, threads: int, report: Callable[[Node | None, int], None] | None = None) -> tuple[Node, int]:
        """The best tree found, and a bound on the loss of all. `report` gets each as it improves."""
        order, depth = self.order, self.depth
        if depth <= 1:
            loss, tree = self._stump(order, range(len(order) * depth))
            return tree, 0 if self.stopped() else loss
        large = order.size * len(order) * self.table.loss.shape[1] >= _WORTH_THREADS
        if depth == 2 and (self.cuts or not large):
            found = self.solve(order, depth, self.min_leaf)
            return self.build(found.plan, order), found.least

        incumbent, told = Incumbent(self._leaf(order)), [NEVER, 0]
        build = functools.lru_cache(1)(lambda plan: self.build(plan, order))

        def progress(least: int) -> None:
            loss, _, plan = incumbent.state
            if report and [loss, min(least, loss)] != told:
                report(build(plan) if loss < told[0] else None, min(least, loss))
                told[:] = loss, min(least, loss)

        for sight in range(1, min(depth, 3)):
            loss, plan = self._look_ahead(order, depth, sight)
            incumbent.offer(loss, (NEVER,), plan)
            progress(0)
        if depth == 2:
            jobs = self._sweeps(incumbent)
        else:
            jobs = self._intervals(order, depth, self.min_leaf, frozenset(), incumbent)
        least = work_through(jobs, incumbent.bar, self.stopped, threads, progress)
        loss, _, plan = incumbent.state
        return build(plan), min(least, loss)

    def solve(
        self,
        order: Rows,
        depth: int,
        min_leaf: int,
        cutoff: int = NEVER,
        slack: int = 0,
        floors: Wholes | None = None,
        path: Path = frozenset(),
    ) -> Found:
        """A node's best subtree of depth 2 or more, to within `slack`, unless all lose more than `cutoff`."""
        if self.cuts and depth <= 3:
            found = self._few_levels(self.cuts, order, depth, min_leaf)
        elif depth == 2:
            floors = np.zeros(len(order), np.int64) if floors is None else floors.copy()
            best = np.array([self._leaf(order), -1, 0, 0, 0])
            sweep.two_levels(self.table, order, sweep.Aim(cutoff, slack, min_leaf), floors, best)
            loss, _, plan = _swept(best)
            found = Found(min(loss - slack, cutoff + 1), loss, plan, floors)
        else:
            incumbent = Incumbent(self._leaf(order), cutoff=cutoff)
            work_through(self._intervals(order, depth, min_leaf, path, incumbent), incumbent.bar, self.stopped)
            loss, _, plan = incumbent.state
            found = Found(min(loss, cutoff + 1), loss, plan)
        return found._replace(least=0) if self.stopped() else found

    def build(self, plan: Plan, order: Rows) -> Node:
        """Fill in a plan's last level. This is quick, and goes on after a stop."""
        table = self.table._replace(stop=np.zeros(1, np.uint8))

        def fill(plan: Plan, rows: Rows) -> Node:
            if isinstance(plan, range):
                lines = take(order[plan.start : plan.stop], rows, len(table.loss))
                return best_stump(table, rows, lines, plan, self.min_leaf)[1]
            axis, cut, left, right = plan
            goes_left = table.codes[axis].take(rows) <= cut
            return Fork(axis, cut, fill(left, rows.compress(goes_left)), fill(right, rows.compress(~goes_left)))

        return fill(plan, order[0])

    def _leaf(self, order: Rows) -> int:
        return min(totals(self.table.loss, order[0]).tolist())

    def _stump(self, order: Rows, axes: range) -> tuple[int, Node]:
        return best_stump(self.table, order[0], order[axes.start : axes.stop], axes, self.min_leaf)

    def _look_ahead(self, order: Rows, depth: int, sight: int) -> tuple[int, Plan]:
        """A quick tree, each of whose splits is the best for `sight` levels: 1 is the greedy tree."""
        if min(depth, sight) == 2:
            _, loss, plan, _ = self.solve(order, 2, self.min_leaf)
            if depth == 2 or isinstance(plan, range) or self.stopped():
                return loss, plan
            axis, cut = plan[:2]
        else:
            loss, stump = self._stump(order, range(len(order)))
            if not isinstance(stump, Fork):
                return loss, LEAF
            if depth == 1 or isinstance(stump.cut, tuple) or self.stopped():
                return loss, _stump_on(stump.axis)
            axis, cut = stump.axis, stump.cut
        goes_left, rows = self.table.codes[axis].take(order[axis]) <= cut, len(self.table.loss)
        left, right = (
            self._look_ahead(take(order, order[axis].compress(side), rows), depth - 1, sight)
            for side in (goes_left, ~goes_left)
        )
        return left[0] + right[0] + self.table.split_cost, (axis, cut, left[1], right[1])

    def _few_levels(self, cuts: Cuts, order: Rows, depth: int, min_leaf: int) -> Found:
        loss, root, left, right = few_levels(self.table, cuts, order, depth, min_leaf)

        def fork(cut: int, left: Plan, right: Plan) -> Plan:
            return LEAF if cut < 0 else (int(cuts.axis[cut]), int(cuts.code[cut]), left, right)

        stump = range(len(order))
        below = (fork(left, stump, stump), fork(right, stump, stump)) if depth == 3 else (stump, stump)
        return Found(loss, loss, fork(root, *below))

    def _sweeps(self, incumbent: Incumbent) -> list[Job]:
        """`sweep.two_levels` for the root, with a job for each axis."""
        table, order = self.table, self.order
        grid = sweep.first_grid(table, order, self.min_leaf)

        def search(axis: int, hope: Wholes, blocks: Wholes | None) -> Iterator[Job]:
            aim, best = sweep.Aim(incumbent.bar(), 0, self.min_leaf), np.array([NEVER, -1, 0, 0, 0])
            if blocks is None:
                blocks = sweep.first_sweep(table, order, grid, axis, aim, best, hope)
                yield int(blocks[:, 2].min(initial=NEVER)), functools.partial(search, axis, hope, blocks)
            else:
                sweep.zoom(table, order, grid, axis, blocks, hope, aim, best)
            incumbent.offer(*_swept(best))

        return [(0, functools.partial(search, axis, np.empty_like(grid.end), None)) for axis in self.roots]

    def _intervals(self, order: Rows, depth: int, min_leaf: int, path: Path, incumbent: Incumbent) -> list[Job]:
        table, rows, split_cost = self.table, order.shape[1], self.table.split_cost

        def between(axis: int, low: int, high: int, left: Found, right: Found) -> list[Job]:
            """The job for the cuts strictly between two places, given bounds for the rows outside them."""
            if table.codes[axis, order[axis, low]] == table.codes[axis, order[axis, high - 1]]:
                return []
            return [(left.least + right.least + split_cost, lambda: halve(axis, low, high, left, right))]

        def halve(axis: int, low: int, high: int, before: Found, after: Found) -> list[Job]:
            line, codes = order[axis], table.codes[axis]
            middle = sweep.next_edge(codes, line, low, (high - low) // 2, high)
            cut, sides = int(codes[line[middle - 1]]), (line[:middle], line[middle:])
            if min_leaf > 1 and table.count[sides[0]].sum() < min_leaf:
                return between(axis, middle, high, before, after)
            if min_leaf > 1 and table.count[sides[1]].sum() < min_leaf:
                return between(axis, low, middle, before, after)

            def subtree(side: int, known: Found, other: Found, beyond: Rows) -> Found:
                """Bound one side, also for the cuts that add some of the rows `beyond` to it."""
                cutoff = incumbent.bar() - split_cost - other.least
                if known.least > cutoff:
                    return Found(known.least)
                relaxed = min_leaf if min_leaf == 1 else max(1, min_leaf - int(table.count[beyond].sum()))
                below = path | {(axis, cut, side)}
                found = self._remembered.get((below, relaxed))
                if found is None or found.least < found.loss and found.least <= cutoff:
                    slack = int(table.tune[9] * len(beyond)) * incumbent.bar() // rows
                    node = take(order, sides[side], len(table.loss))
                    found = self.solve(node, depth - 1, relaxed, cutoff, slack, known.floors, below)
                    if path and len(self._remembered) < _MOST_REMEMBERED:
                        self._remembered[below, relaxed] = found
                least = max(found.least, known.least)
                return Found(least, found.loss if relaxed == min_leaf else NEVER, found.plan, found.floors)

            lower = line[low : middle if codes[line[low]] < cut else low]
            upper = line[middle : high if codes[line[middle]] < codes[line[high - 1]] else middle]
            left = subtree(0, before, after, upper)
            right = subtree(1, after, before if len(lower) else left, lower)
            jobs = between(axis, low, middle, before, right) + between(axis, middle, high, left, after)
            if left.least < left.loss:
                left = subtree(0, left, right, line[:0])
            if right.least < right.loss:
                right = subtree(1, right, left, line[:0])
            if (loss := left.loss + right.loss + split_cost) < NEVER:
                incumbent.offer(loss, (axis, cut), (axis, cut, left.plan, right.plan))
            return jobs

        return [job for axis in self.roots for job in between(axis, 0, rows, Found(0), Found(0))]


def few_cuts(table: Table, order: Rows, depth: int) -> Cuts | None:
    """The table's cuts, if they are few enough for sums over all pairs to beat the sweep."""
    sizes = table.codes[np.arange(len(order)), order[:, -1]] + 1
    ordered = sizes[table.role != UNORDERED]
    cuts = int(ordered.sum()) - len(ordered)
    few = cuts <= 4 * len(ordered) or (depth > 2 and cuts <= 256)
    return Cuts.of(table, sizes.tolist()) if few and cuts**2 * table.loss.shape[1] <= 2**23 else None


def _stump_on(axis: int) -> range:
    return LEAF if axis < 0 else range(axis, axis + 1)


def _swept(best: Wholes) -> tuple[int, tuple[int, ...], Plan]:
    loss, axis, cut, left, right = best.tolist()
    if axis < 0:
        return loss, (), LEAF
    return loss, (axis, cut, left, right), (axis, cut, _stump_on(left), _stump_on(right))
