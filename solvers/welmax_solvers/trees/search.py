"""The best tree of any depth, without constraints.

Kernels solve the last two levels, or three where cuts are few. Above them, a best-first search halves
intervals of cuts: no cut between two others can lose less than the left subtree of the first plus the right
subtree of the second.

Only a bound strictly above the incumbent rules anything out, and equal trees are ranked by their cuts. So
the tree that is proved best does not depend on the order of the work, or on the number of threads.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from welmax_solvers.trees import pairs, screen, sweep
from welmax_solvers.trees.agenda import GUESS, Incumbent, Job, side_by_side, work_through
from welmax_solvers.trees.axes import UNORDERED
from welmax_solvers.trees.grid import first_grid, next_edge
from welmax_solvers.trees.stump import best_stump, take, totals
from welmax_solvers.trees.table import SPAN, Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Fork, Node

Plan: TypeAlias = tuple[int, int, "Plan", "Plan"] | range
"""A tree with its last level left open: an axis, a cut and two plans, or the axes to find a stump on."""
LEAF = range(0)

Path: TypeAlias = frozenset[tuple[int, int, int]]
"""The axis, cut and side of each split above a node."""

Report: TypeAlias = Callable[[Node | None, int], None]
"""Takes a better tree, if there is one, and a bound on the loss of all trees."""

_MOST_REMEMBERED = 200_000
_WORTH_THREADS, _WORTH_GUESSING = 4_000_000, 100_000_000
"""In rows × axes² × arms."""
_WORK_PER_THREAD = 30_000
"""A kernel call of this size takes about as long as the Python around it, which threads cannot share."""

_NEARLY_PERFECT = SPAN >> 20
"""Below this loss, trees differ by little more than their size, which a bound with slack cannot see."""

_UNFINISHED: Job = (0, list)


class Found(NamedTuple):
    """What is known about a node's best subtree."""

    least: int
    """No subtree loses less."""
    loss: int = NEVER
    plan: Plan = LEAF
    floors: Wholes | None = None
    """At depth 2, `least` for each root axis."""


Reach: TypeAlias = Callable[[int, int, tuple[Rows, Rows], Found, Found], list[Job]]
"""Takes a split's axis and cut, the rows of its sides and their best subtrees. It may return more work."""


class Search:
    def __init__(self, table: Table, order: Rows, depth: int, min_leaf: int, cuts: pairs.Cuts | None) -> None:
        self.table, self.order, self.depth, self.min_leaf, self.cuts = table, order, depth, min_leaf, cuts
        self._roots: list[int] = np.flatnonzero(table.role != UNORDERED).tolist()
        self._remembered: dict[tuple[Path, int], Found] = {}

    def stopped(self) -> bool:
        return bool(self.table.stop[0])

    def run(
        self, threads: int, report: Report | None = None, roots: list[int] | None = None
    ) -> tuple[Node, int]:
        """The best tree found, and a bound on the loss of all, or of those whose first axis is in `roots`."""
        order, depth = self.order, self.depth
        if depth == 0:
            losses = self.table.loss.sum(axis=0)
            return int(losses.argmin()), int(losses.min())
        work = order.size * len(order) * self.table.loss.shape[1]
        if depth == 1 or (depth == 2 and work < _WORTH_THREADS):
            found = self._solve(order, depth, self.min_leaf)
            return self._build(found.plan), found.least

        incumbent, build = Incumbent[Plan](self._leaf(order), LEAF), functools.lru_cache(1)(self._build)

        def tell(plan: Plan | None, least: int) -> None:
            if report:
                report(None if plan is None else build(plan), least)

        progress = incumbent.reporter(tell)
        by_pairs = self.cuts if depth <= 3 else None
        for sight, worthwhile in (1, work >= _WORTH_GUESSING), (2, depth > 2 and not by_pairs):
            if worthwhile:
                loss, plan = self._look_ahead(order, depth, sight)
                incumbent.offer(loss, GUESS, plan)
                progress(0)
        axes = self._roots if roots is None else sorted(set(self._roots) & set(roots))
        if by_pairs:
            runs = [range(axis, axis + 1) for axis in axes]
            jobs = self._by_pairs(by_pairs, order, depth, self.min_leaf, incumbent, runs, threads)
        elif depth == 2:
            jobs = self.sweeps(axes, incumbent)
        else:
            jobs = self.intervals(order, axes, depth, self.min_leaf, incumbent.bar, self._offer_to(incumbent))
            threads = min(threads, 1 + round(work / 2 ** (depth - 2) / _WORK_PER_THREAD))
        least = work_through(jobs, incumbent.bar, self.stopped, threads, progress)
        loss, rank, plan = incumbent.state
        # A guess outlasts a whole search only if its first axis is not in `roots`.
        return build(LEAF if rank == GUESS and least == NEVER else plan), min(least, loss)

    def guess(self) -> Node:
        """A good tree, at the cost of a few searches of depth 2."""
        return self._build(self._look_ahead(self.order, self.depth, 2)[1])

    def sweeps(self, axes: Iterable[int], incumbent: Incumbent[Plan]) -> list[Job]:
        """The search of depth 2 on all rows, as a job for each root axis."""
        table, order = self.table, self.order
        grid = first_grid(table, order, self.min_leaf)

        def aim() -> sweep.Aim:
            return sweep.Aim(incumbent.bar(), 0, self.min_leaf, sweep.no_tree())

        def zoom(axis: int, swept: sweep.Swept) -> list[Job]:
            sweep.zoom(table, order, grid, axis, swept, target := aim())
            incumbent.offer(*_swept(target.best))
            return []

        def search(axis: int) -> list[Job]:
            least, swept = sweep.first_sweep(table, order, grid, axis, target := aim())
            incumbent.offer(*_swept(target.best))
            return [(least, functools.partial(zoom, axis, swept))]

        return [(0, functools.partial(search, axis)) for axis in axes]

    def intervals(
        self,
        order: Rows,
        axes: Iterable[int],
        depth: int,
        min_leaf: int,
        bar: Callable[[], int],
        reach: Reach,
        path: Path = frozenset(),
    ) -> list[Job]:
        """Jobs that halve each axis, and `reach` every split whose best tree is within the `bar`."""
        table, rows, split_cost = self.table, order.shape[1], self.table.split_cost

        def between(axis: int, low: int, high: int, left: Found, right: Found) -> list[Job]:
            """The job for the cuts strictly between two places, given bounds for the rows outside them."""
            return [(left.least + right.least + split_cost, lambda: halve(axis, low, high, left, right))]

        def subtree(
            split: tuple[int, int, int], members: Rows, beyond: Rows, known: Found, cutoff: int
        ) -> Found:
            """Bound one side of a split, also for the cuts that add some of the rows `beyond` to it."""
            if known.least > cutoff:
                return known._replace(loss=NEVER)
            # A leaf that is too small here may be large enough with those rows. Beside many, ignore its size.
            extra = 0 if min_leaf == 1 else int(table.people[beyond].sum())
            relaxed = 1 if min_leaf <= 3 * extra else min_leaf - extra
            below = path | {split}
            found = self._remembered.get((below, relaxed)) if path else None
            if found is None or (found.least < found.loss and found.least <= cutoff):
                # Leaving out the rows beyond loosens the bound by far more than this.
                slack = int(min(len(beyond), 1.5 * rows**0.5) * bar() / (10 * rows))
                slack *= bar() > _NEARLY_PERFECT
                node = take(order, members, len(table.loss))
                found = self._solve(node, depth - 1, relaxed, cutoff, slack, known.floors, below)
                if path and len(self._remembered) < _MOST_REMEMBERED:
                    self._remembered[below, relaxed] = found._replace(floors=None)
            exact = relaxed == min_leaf and found.least == found.loss
            return Found(
                max(found.least, known.least), found.loss if exact else NEVER, found.plan, found.floors
            )

        def halve(axis: int, low: int, high: int, before: Found, after: Found) -> list[Job]:
            line, codes = order[axis], table.codes[axis]
            if codes[line[low]] == codes[line[high - 1]]:
                return []
            middle = next_edge(codes, line, low, (high - low) // 2, high)
            cut, ones, twos = int(codes[line[middle - 1]]), line[:middle], line[middle:]
            if min_leaf > 1 and table.people[ones].sum() < min_leaf:
                return between(axis, middle, high, before, after)
            if min_leaf > 1 and table.people[twos].sum() < min_leaf:
                return between(axis, low, middle, before, after)
            lower = line[low : middle if codes[line[low]] < cut else low]
            upper = line[middle : high if codes[line[middle]] < codes[line[high - 1]] else middle]
            room = bar() - split_cost
            left = subtree((axis, cut, 0), ones, upper, before, room - after.least)
            right = subtree((axis, cut, 1), twos, lower, after, room - (before if len(lower) else left).least)
            jobs = between(axis, low, middle, before, right) if len(lower) else []
            jobs += between(axis, middle, high, left, after) if len(upper) else []
            if left.least + right.least > room:
                return jobs
            if left.least < left.loss:
                left = subtree((axis, cut, 0), ones, line[:0], left, room - right.least)
            if right.least < right.loss:
                right = subtree((axis, cut, 1), twos, line[:0], right, room - left.least)
            return jobs + reach(axis, cut, (ones, twos), left, right)

        return [job for axis in axes for job in between(axis, 0, rows, Found(0), Found(0))]

    def _solve(
        self,
        order: Rows,
        depth: int,
        min_leaf: int,
        cutoff: int = NEVER,
        slack: int = 0,
        floors: Wholes | None = None,
        path: Path = frozenset(),
    ) -> Found:
        """A node's best subtree, unless all lose more than `cutoff`. With `slack`, a bound that close will do."""
        table = self.table
        if depth == 1:
            loss, stump = best_stump(table, order[0], order, range(len(order)), min_leaf)
            found = Found(loss, loss, _stump_on(stump.axis) if isinstance(stump, Fork) else LEAF)
        elif self.cuts and depth <= 3:
            incumbent = Incumbent[Plan](self._leaf(order), LEAF)
            for _, step in self._by_pairs(self.cuts, order, depth, min_leaf, incumbent, [range(len(order))]):
                step()
            loss, _, plan = incumbent.state
            found = Found(loss, loss, plan)
        elif depth == 2:
            floors = np.zeros(len(order), np.int64) if floors is None else floors.copy()
            if slack and min_leaf == 1 and len(self._roots) == len(order) and screen.suits(table, order):
                found = Found(screen.screen(table, order, cutoff, slack, floors), floors=floors)
            else:
                aim = sweep.Aim(cutoff, slack, min_leaf, sweep.no_tree())
                sweep.two_levels(table, order, aim, floors)
                loss, _, plan = _swept(aim.best)
                found = Found(min(loss - slack, cutoff + 1), loss, plan, floors)
        else:
            incumbent = Incumbent[Plan](self._leaf(order), LEAF, cutoff)
            jobs = self.intervals(
                order, self._roots, depth, min_leaf, incumbent.bar, self._offer_to(incumbent), path
            )
            work_through(jobs, incumbent.bar, self.stopped)
            loss, _, plan = incumbent.state
            found = Found(min(loss, cutoff + 1), loss, plan)
        return found._replace(least=0) if table.stop[0] else found

    def _offer_to(self, incumbent: Incumbent[Plan]) -> Reach:
        def offer(axis: int, cut: int, _: tuple[Rows, Rows], left: Found, right: Found) -> list[Job]:
            loss = left.loss + right.loss + self.table.split_cost
            incumbent.offer(loss, (axis, cut), (axis, cut, left.plan, right.plan))
            return []

        return offer

    def _by_pairs(
        self,
        cuts: pairs.Cuts,
        order: Rows,
        depth: int,
        min_leaf: int,
        incumbent: Incumbent[Plan],
        runs: list[range],
        threads: int = 1,
    ) -> list[Job]:
        """Solve depth 2 at once. For depth 3, also return a job for each run of root axes."""
        table, rows, share, stump = self.table, order[0], -(-order.shape[1] // threads), range(len(order))
        parts = side_by_side(
            lambda start: pairs.pair_sums(table, cuts, rows[start : start + share], min_leaf),
            range(0, len(rows), share),
            threads,
        )
        sums, baseline = functools.reduce(np.add, parts), int(totals(table.loss, rows)[0])
        if self.stopped():
            return [_UNFINISHED]

        def fork(cut: int, left: Plan = stump, right: Plan = stump) -> Plan:
            return LEAF if cut < 0 else (int(cuts.axis[cut]), int(cuts.code[cut]), left, right)

        def search(axes: range) -> list[Job]:
            loss, root, left, right = pairs.three_levels(
                table, cuts, order, sums, axes.start, axes.stop, min_leaf
            )
            if loss < NEVER:
                incumbent.offer(baseline + loss, (root,), fork(root, fork(left), fork(right)))
            return []

        loss, root = pairs.two_levels(table, sums, min_leaf)
        incumbent.offer(baseline + loss, (root,) if depth == 2 else GUESS, fork(root))
        return [(0, functools.partial(search, axes)) for axes in runs if depth == 3]

    def _look_ahead(self, order: Rows, depth: int, sight: int) -> tuple[int, Plan]:
        """A quick tree, each of whose splits is the best for `sight` levels: 1 is the greedy tree."""
        if min(depth, sight) == 2:
            _, loss, plan, _ = self._solve(order, 2, self.min_leaf)
            if depth == 2 or isinstance(plan, range) or self.stopped():
                return loss, plan
            axis, cut = plan[:2]
        else:
            loss, stump = best_stump(self.table, order[0], order, range(len(order)), self.min_leaf)
            if not isinstance(stump, Fork):
                return loss, LEAF
            if depth == 1 or isinstance(stump.cut, tuple) or self.stopped():
                return loss, _stump_on(stump.axis)
            axis, cut, plan = stump.axis, stump.cut, _stump_on(stump.axis)
        goes_left, rows = self.table.codes[axis].take(order[0]) <= cut, len(self.table.loss)
        left, right = (
            self._look_ahead(take(order, order[0].compress(side), rows), depth - 1, sight)
            for side in (goes_left, ~goes_left)
        )
        deeper = left[0] + right[0] + self.table.split_cost
        return (deeper, (axis, cut, left[1], right[1])) if deeper < loss else (loss, plan)

    def _build(self, plan: Plan) -> Node:
        """Fill in a plan's last level. This is quick, and goes on after a stop."""
        return self._fill(self.table.unstoppable(), plan, self.order[0])

    def _fill(self, table: Table, plan: Plan, rows: Rows) -> Node:
        if isinstance(plan, range):
            lines = take(self.order[plan.start : plan.stop], rows, len(table.loss))
            return best_stump(table, rows, lines, plan, self.min_leaf)[1]
        axis, cut, left, right = plan
        goes_left = table.codes[axis].take(rows) <= cut
        sides = (
            self._fill(table, left, rows.compress(goes_left)),
            self._fill(table, right, rows.compress(~goes_left)),
        )
        return Fork(axis, cut, *sides)

    def _leaf(self, order: Rows) -> int:
        return int(totals(self.table.loss, order[0]).min())


def _stump_on(axis: int) -> range:
    return LEAF if axis < 0 else range(axis, axis + 1)


def _swept(best: Wholes) -> tuple[int, tuple[int, ...], Plan]:
    loss, axis, cut, left, right = best.tolist()
    if axis < 0:
        return loss, (), LEAF
    return loss, (axis, cut, left, right), (axis, cut, _stump_on(left), _stump_on(right))
