"""The best tree of depth 2 or more under one linear constraint.

A price on the load turns the problem into an unconstrained one. A few prices give a bound and a feasible
tree, but only trees on the convex hull of load and loss. So the search goes on among all trees whose priced
loss is small enough for them to beat the incumbent. At depth 2 the sweep does that. Deeper, each root split
that is left gets the fronts of its two sides, and their best feasible pair.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from welmax_solvers.trees import shallow
from welmax_solvers.trees.agenda import GUESS, Incumbent, Job, work_through
from welmax_solvers.trees.axes import Axes
from welmax_solvers.trees.fronts import Front, best_pair, joined, stumps
from welmax_solvers.trees.plans import LEAF, Found, Plan, Subproblem
from welmax_solvers.trees.search import Report, Search
from welmax_solvers.trees.stump import take
from welmax_solvers.trees.table import Ledger, Rows, Table
from welmax_solvers.trees.tree import NEVER, Fork, Node, count_splits

_MOST_PRICES = 12
_MOST_ROUNDING = 10**8
"""In units of loss. A price near 1 magnifies rounding, and this keeps that well within the tolerance."""

Visit: TypeAlias = Callable[[int, int, Front, Front], None]
"""Takes a split's axis and cut, and the fronts of its sides."""


class Tried(NamedTuple):
    load: int
    loss: int
    tree: Node


class Priced:
    """The problem with the loss (1 - price) × loss + price × load, for a price from 0 to 1."""

    def __init__(self, plain: Search, ledger: Ledger, price: float, rounding: int) -> None:
        costs = np.rint((1 - price) * ledger.loss + price * ledger.load).astype(np.int64)
        table, floor = plain.table.with_costs(costs)
        self.table = table._replace(split_cost=max(1, int((1 - price) * table.split_cost)))
        self.search = Search(self.table, plain.order, plain.depth, plain.min_leaf, plain.cuts)
        self.ledger, self.price = ledger, price
        self._offset = price * ledger.limit - floor + rounding

    def allowance(self, loss: int) -> int:
        """The most priced loss that a feasible tree with this loss can have."""
        return int((1 - self.price) * loss + self._offset)

    def bound(self, priced: int) -> int:
        """The least loss of a feasible tree with this priced loss."""
        return max(0, min(NEVER, int((priced - self._offset) / (1 - self.price))))

    def front(self, order: Rows, depth: int, allowance: int) -> Front:
        """Of a node's subtrees, among those whose priced loss is within `allowance`."""
        axes = range(len(order) if depth == 1 else 0)
        small = stumps(
            self.table, self.ledger, order[0], order[: len(axes)], axes, self.search.min_leaf, allowance
        )
        if depth == 1:
            return small
        splits: dict[tuple[int, int], Front] = {}

        def join(axis: int, cut: int, left: Front, right: Front) -> None:
            splits[axis, cut] = joined(axis, cut, left, right, self.table, self.ledger, allowance)

        work_through(
            self.splits(order, depth, lambda: allowance, join), lambda: allowance, self.search.stopped
        )
        return Front.union([small, *(splits[key] for key in sorted(splits))])

    def splits(self, order: Rows, depth: int, allowance: Callable[[], int], visit: Visit) -> list[Job]:
        """Jobs, bounded by priced loss, that `visit` each split whose trees can be within the allowance."""

        def reach(axis: int, cut: int, sides: tuple[Rows, Rows], left: Found, right: Found) -> list[Job]:
            def step() -> list[Job]:
                nodes = (take(order, side, len(self.table.loss)) for side in sides)
                ones = self.front(next(nodes), depth - 1, allowance() - right.least)
                visit(axis, cut, ones, self.front(next(nodes), depth - 1, allowance() - left.least))
                return []

            return [(left.least + right.least + self.table.split_cost, step)]

        search = Search(self.table, order, depth, self.search.min_leaf, self.search.cuts)
        return search.halving(Subproblem(order, depth, search.min_leaf), allowance, reach).jobs(
            range(len(order))
        )


class BudgetSearch:
    def __init__(self, plain: Search, axes: Axes, ledger: Ledger) -> None:
        """`plain` is the search without the constraint."""
        self._plain, self._axes, self._ledger = plain, axes, ledger
        self._rounding = len(ledger.load) + 8192
        self._incumbent: Incumbent[Node | None] = Incumbent(NEVER, None)
        self._least = 0

    def run(self, threads: int, report: Report | None = None) -> tuple[Node | None, int]:
        """The best feasible tree found, and a bound on the loss of all: NEVER if there is none."""
        progress = self._incumbent.reporter(report)
        least = self._search(threads, lambda least: progress(max(least, self._least)))
        loss, _, tree = self._incumbent.state
        return tree, min(max(self._least, least), loss)

    def _search(self, threads: int, progress: Callable[[int], None]) -> int:
        """Returns a bound on the trees that could still beat the incumbent."""
        plain, limit = self._plain, self._ledger.limit
        leaves = [self._try(arm) for arm in range(plain.table.loss.shape[1])]
        if limit < 0:
            return NEVER
        within = min(leaves, key=lambda leaf: (leaf.load > limit, leaf.loss))
        self._guess(within, threads, progress)
        progress(0)
        if plain.depth == 2 and plain.cuts:
            found, least = shallow.two_levels(plain.table, plain.cuts, plain.min_leaf, self._ledger, threads)
            if found is not None:
                self._try(found)
            return least
        tree, least = plain.run(threads)
        over, self._least = self._try(tree), max(self._least, least)
        if over.load <= limit:
            return 0
        if within.load > limit:
            within = self._try(Priced(plain, self._ledger, 1, self._rounding).search.run(threads)[0])
        if within.load > limit or plain.stopped():
            return 0 if plain.stopped() else NEVER
        priced = self._best_price(within, over, lambda search: search.run(threads), progress)
        if self._incumbent.bar() - self._least <= min(plain.table.split_cost << plain.depth, _MOST_ROUNDING):
            return 0  # the prices have proved it, and only ties are left
        if plain.depth == 2:
            return self._sweep(priced, threads, progress)

        def allowance() -> int:
            return priced.allowance(self._incumbent.bar())

        jobs = priced.splits(plain.order, plain.depth, allowance, self._pair)
        least = work_through(jobs, allowance, plain.stopped, threads, lambda at: progress(priced.bound(at)))
        return priced.bound(least) if least < NEVER else NEVER

    def _guess(self, leaf: Tried, threads: int, progress: Callable[[int], None]) -> None:
        """Get a good tree early: the best shallower one, then quick deep ones at several prices."""
        plain = self._plain
        if plain.depth == 2:
            tree, _ = shallow.one_level(plain.table, self._axes, plain.min_leaf, self._ledger)
        else:
            two_levels = Search(plain.table, plain.order, 2, plain.min_leaf, plain.cuts)
            tree, _ = BudgetSearch(two_levels, self._axes, self._ledger).run(threads)
        if tree is not None:
            self._try(tree)
        if plain.depth > 2 and leaf.load <= self._ledger.limit < (over := self._try(plain.guess())).load:
            self._best_price(leaf, over, lambda search: (search.guess(), 0), progress)

    def _try(self, tree: Node) -> Tried:
        """Value a tree, and keep it if it is the best feasible one so far."""
        table, ledger = self._plain.table, self._ledger
        chosen = np.arange(0, ledger.loss.size, ledger.loss.shape[1]) + self._axes.assign(tree)
        load = int(ledger.load.take(chosen).sum())
        loss = int(ledger.loss.take(chosen).sum()) + count_splits(tree) * table.split_cost
        if load <= ledger.limit:
            self._incumbent.offer(loss, GUESS, tree)
        return Tried(load, loss, tree)

    def _pair(self, axis: int, cut: int, left: Front, right: Front) -> None:
        loss, one, other = best_pair(left, right, self._ledger.limit)
        if (loss := loss + self._plain.table.split_cost) <= self._incumbent.bar():
            self._incumbent.offer(loss, (axis, cut), Fork(axis, cut, left.at(one), right.at(other)))

    def _best_price(
        self,
        within: Tried,
        over: Tried,
        solve: Callable[[Search], tuple[Node, int]],
        progress: Callable[[int], None],
    ) -> Priced:
        """Walk the convex hull towards the edge that crosses the limit, and try the roots at its ends."""
        limit, highest = self._ledger.limit, 1 / (1 + 2 * self._rounding / _MOST_ROUNDING)
        best, reached = None, -1
        for _ in range(_MOST_PRICES):
            rise, run = max(0, within.loss - over.loss), over.load - within.load
            priced = Priced(self._plain, self._ledger, min(rise / (rise + run), highest), self._rounding)
            tree, least = solve(priced.search)
            if priced.bound(least) > reached:
                best, reached = priced, priced.bound(least)
            self._least = max(self._least, reached)
            # No price bounds better than the chord between the two trees.
            chord = over.loss + rise * (over.load - limit) / run
            tried = self._try(tree)
            known = tried[:2] in (within[:2], over[:2])
            within, over = (tried, over) if tried.load <= limit else (within, tried)
            progress(0)
            if known or self._plain.stopped() or chord - reached <= (self._incumbent.bar() - chord) / 10:
                break
        assert best
        every = range(len(self._plain.order))
        for end in within.tree, over.tree:
            if self._plain.depth == 2 and isinstance(end, Fork) and isinstance(end.cut, int):
                self._complete(
                    best.table, end.axis, end.cut, (every, every), best.allowance(self._incumbent.bar())
                )
        return best

    def _complete(self, priced: Table, axis: int, cut: int, below: Iterable[range], allowance: int) -> None:
        """Offer the best feasible tree of depth 2 with this root, whose sides split on the axes `below`."""
        order, fronts = self._plain.order, []
        goes_left = priced.codes[axis].take(order[0]) <= cut
        for side, axes in zip((goes_left, ~goes_left), below, strict=True):
            rows = order[0].compress(side)
            lines = take(order[axes.start : axes.stop], rows, len(priced.loss))
            fronts.append(stumps(priced, self._ledger, rows, lines, axes, self._plain.min_leaf, allowance))
        self._pair(axis, cut, *fronts)

    def _sweep(self, priced: Priced, threads: int, progress: Callable[[int], None]) -> int:
        plain, ledger, order = self._plain, self._ledger, self._plain.order
        table = priced.table._replace(load=ledger.load, limit=ledger.limit, price=priced.price)
        scores: Incumbent[Plan] = Incumbent(NEVER, LEAF, priced.allowance(self._incumbent.bar()))
        jobs = Search(table, order, 2, plain.min_leaf, None).sweeps(range(len(order)), scores)
        least = work_through(
            jobs, scores.bar, plain.stopped, threads, lambda at: progress(priced.bound(min(at, scores.bar())))
        )
        # The sweep names the root and the axes below it. Their fronts give the rest, even after a stop.
        if isinstance(plan := scores.state[2], tuple):
            axis, cut, *below = plan
            self._complete(priced.table.unstoppable(), axis, cut, cast(list[range], below), scores.bar())
        return priced.bound(min(least, scores.bar()))
