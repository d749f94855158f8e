"""The best tree of any depth, without constraints.

Kernels solve the last two levels, or three where cuts are few. Above them, a best-first search halves
intervals of cuts: no cut between two others can lose less than the left subtree of the first plus the right
subtree of the second.

Only a bound strictly above the incumbent rules anything out, and equal trees are ranked by their cuts. So
the tree that is proved best does not depend on the order of the work, or on the number of threads.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from welmax_solvers.trees import pairs, sweep
from welmax_solvers.trees.agenda import GUESS, Incumbent, Job, side_by_side, work_through
from welmax_solvers.trees.axes import UNORDERED
from welmax_solvers.trees.stump import best_stump, take, totals
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Fork, Node

Plan: TypeAlias = "tuple[int, int, Plan, Plan] | range"
"""A tree with its last level left open: an axis, a cut and two plans, or the axes to find a stump on."""
LEAF = range(0)

Path: TypeAlias = frozenset[tuple[int, int, int]]
"""The axis, cut and side of each split above a node."""

Report: TypeAlias = Callable[[Node | None, int], None]
"""Takes a better tree, if there is one, and a bound on the loss of all trees."""

_MOST_REMEMBERED = 200_000
_WORTH_THREADS = 4_000_000
_WORTH_GUESSING = 100_000_000
"""Both in rows × axes² × arms, for a search of depth 2."""


class Found(NamedTuple):
    """What is known about a node's best subtree."""

    least: int
    """No subtree loses less."""
    loss: int = NEVER
    plan: Plan = LEAF
    floors: Wholes | None = None
    """`least` for each root axis, at depth 2."""


class Search:
    def __init__(self, table: Table, order: Rows, depth: int, min_leaf: int, cuts: pairs.Cuts | None) -> None:
        self.table, self.order, self.depth, self.min_leaf, self.cuts = table, order, depth, min_leaf, cuts
        self._roots: list[int] = np.flatnonzero(table.role != UNORDERED).tolist()
        self._remembered: dict[tuple[Path, int], Found] = {}

    def stopped(self) -> bool:
        return bool(self.table.stop[0])

    def run(self, threads: int, report: Report | None = None, roots: list[int] | None = None) -> tuple[Node, int]:
        """The best tree found, and a bound on the loss of all. With `roots`, the first split is on one of them."""
        order, depth = self.order, self.depth
        if depth == 0:
            losses = self.table.loss.sum(axis=0)
            return int(losses.argmin()), int(losses.min())
        if depth == 1:
            loss, tree = self._stump(order)
            return tree, 0 if self.stopped() else loss
        work = order.size * len(order) * self.table.loss.shape[1]
        if depth == 2 and work < _WORTH_THREADS:
            found = self.solve(order, depth, self.min_leaf)
            return self.build(found.plan), found.least

        incumbent: Incumbent[Plan] = Incumbent(self._leaf(order), LEAF)
        build = functools.lru_cache(1)(self.build)
        progress = incumbent.reporter(report and (lambda plan, least: report(None if plan is None else build(plan), least)))
        by_pairs = self.cuts if depth <= 3 else None
        for sight in (1, 2):
            if (sight < depth and not by_pairs) if sight == 2 else work >= _WORTH_GUESSING or depth > 3:
                loss, plan = self._look_ahead(order, depth, sight)
                incumbent.offer(loss, GUESS, plan)
                progress(0)
        axes = self._roots if roots is None else [axis for axis in self._roots if axis in roots]
        if by_pairs:
            jobs = self._by_pairs(by_pairs, order, depth, self.min_leaf, incumbent, [(k, k) for k in axes], threads)
        elif depth == 2:
            jobs = self._sweeps(axes, incumbent)
        else:
            jobs = self._intervals(order, axes, depth, self.min_leaf, frozenset(), incumbent)
        least = work_through(jobs, incumbent.bar, self.stopped, threads, progress)
        loss, rank, plan = incumbent.state
        # A guess outlasts a whole search only if its root is not among `roots`.
        return build(LEAF if rank == GUESS and least == NEVER else plan), min(least, loss)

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
        if depth == 2 and not self.cuts:
            floors = np.zeros(len(order), np.int64) if floors is None else floors.copy()
            best = sweep.no_tree(self._leaf(order))
            sweep.two_levels(self.table, order, sweep.Aim(cutoff, slack, min_leaf), floors, best)
            loss, _, plan = _swept(best)
            return Found(0 if self.stopped() else min(loss - slack, cutoff + 1), loss, plan, floors)
        incumbent: Incumbent[Plan] = Incumbent(self._leaf(order), LEAF, cutoff)
        if self.cuts and depth <= 3:
            cutoff = NEVER
            for _, step in self._by_pairs(self.cuts, order, depth, min_leaf, incumbent, [(0, len(order))]):
                step()
        else:
            jobs = self._intervals(order, self._roots, depth, min_leaf, path, incumbent)
            work_through(jobs, incumbent.bar, self.stopped)
        loss, _, plan = incumbent.state
        return Found(0 if self.stopped() else min(loss, cutoff + 1), loss, plan)

    def build(self, plan: Plan) -> Node:
        """Fill in a plan's last level. This is quick, and goes on after a stop."""
        table, order = self.table._replace(stop=np.zeros(1, np.uint8)), self.order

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

    def _stump(self, order: Rows) -> tuple[int, Node]:
        return best_stump(self.table, order[0], order, range(len(order)), self.min_leaf)

    def _look_ahead(self, order: Rows, depth: int, sight: int) -> tuple[int, Plan]:
        """A quick tree, each of whose splits is the best for `sight` levels: 1 is the greedy tree."""
        if min(depth, sight) == 2:
            _, loss, plan, _ = self.solve(order, 2, self.min_leaf)
            if depth == 2 or isinstance(plan, range) or self.stopped():
                return loss, plan
            axis, cut = plan[:2]
        else:
            loss, stump = self._stump(order)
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

    def _by_pairs(
        self,
        cuts: pairs.Cuts,
        order: Rows,
        depth: int,
        min_leaf: int,
        incumbent: Incumbent[Plan],
        runs: list[tuple[int, int]],
        threads: int = 1,
    ) -> list[Job]:
        """Solve depth 2 at once. For depth 3, also return a job for each run of root axes."""
        table, rows, share = self.table, order[0], -(-order.shape[1] // threads)
        parts = side_by_side(
            lambda start: pairs.pair_sums(table, cuts, rows[start : start + share], min_leaf),
            range(0, len(rows), share),
            threads,
        )
        sums, baseline = functools.reduce(np.add, parts), int(totals(table.loss, rows)[0])
        if self.stopped():
            return [(0, list)]

        def fork(cut: int, left: Plan = range(len(order)), right: Plan = range(len(order))) -> Plan:
            return LEAF if cut < 0 else (int(cuts.axis[cut]), int(cuts.code[cut]), left, right)

        def search(first: int, last: int) -> list[Job]:
            loss, root, left, right = pairs.three_levels(table, cuts, order, sums, first, last, min_leaf)
            if loss < NEVER:
                incumbent.offer(baseline + loss, (root,), fork(root, fork(left), fork(right)))
            return []

        loss, root = pairs.two_levels(table, sums, min_leaf)
        incumbent.offer(baseline + loss, (root,) if depth == 2 else GUESS, fork(root))
        return [(0, functools.partial(search, *run)) for run in runs if depth == 3]

    def _sweeps(self, axes: list[int], incumbent: Incumbent[Plan]) -> list[Job]:
        """`sweep.two_levels` for the root, with a job for each axis."""
        table, order = self.table, self.order
        if self.stopped():
            return [(0, list)]
        grid = sweep.first_grid(table, order, self.min_leaf)

        def search(axis: int, hope: Wholes, blocks: Wholes | None) -> Iterator[Job]:
            aim, best = sweep.Aim(incumbent.bar(), 0, self.min_leaf), sweep.no_tree()
            if blocks is None:
                blocks = sweep.first_sweep(table, order, grid, axis, aim, best, hope)
                yield int(blocks[:, 2].min(initial=NEVER)), functools.partial(search, axis, hope, blocks)
            else:
                sweep.zoom(table, order, grid, axis, blocks, hope, aim, best)
            incumbent.offer(*_swept(best))

        return [(0, functools.partial(search, axis, sweep.no_hope(grid), None)) for axis in axes]

    def _intervals(self, order: Rows, axes: list[int], depth: int, min_leaf: int, path: Path, incumbent: Incumbent[Plan]) -> list[Job]:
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

        return [job for axis in axes for job in between(axis, 0, rows, Found(0), Found(0))]


def _stump_on(axis: int) -> range:
    return LEAF if axis < 0 else range(axis, axis + 1)


def _swept(best: Wholes) -> tuple[int, tuple[int, ...], Plan]:
    loss, axis, cut, left, right = best.tolist()
    if axis < 0:
        return loss, (), LEAF
    return loss, (axis, cut, left, right), (axis, cut, _stump_on(left), _stump_on(right))
