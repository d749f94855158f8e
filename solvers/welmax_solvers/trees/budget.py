"""The best tree under one linear constraint.

A price on the load turns the problem into an unconstrained one. A few prices give a bound and a feasible
tree, but only trees on the convex hull of load and loss. So the search goes on among all trees whose priced
loss is small enough for them to beat the incumbent, pairing the fronts of the two sides of each split.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from welmax_solvers.trees import sweep
from welmax_solvers.trees.agenda import GUESS, Incumbent, Job, work_through
from welmax_solvers.trees.axes import Floats
from welmax_solvers.trees.fronts import LOSS, Front, Ledger, best_pair, joined, stumps
from welmax_solvers.trees.search import Report, Search
from welmax_solvers.trees.stump import take
from welmax_solvers.trees.table import SPAN, Instance, Rows, Wholes, in_units
from welmax_solvers.trees.tree import NEVER, Fork, Node, assign, count_splits

_MOST_PRICES = 12
_HIGHEST_PRICE = 1 - 1e-6


class Tried(NamedTuple):
    load: int
    loss: int
    tree: Node


class Side(NamedTuple):
    """Bounds on the subtrees of one side of a split, which hold as well for any side with more rows."""

    least: int
    """Of the priced loss."""
    axes: Wholes
    """Those that a last split could still use."""
    front: Front | None = None
    floors: Wholes | None = None


class Priced:
    """The problem with the loss (1 - price) × loss + price × load, for a price from 0 to 1."""

    def __init__(self, plain: Search, ledger: Ledger, price: float, blur: int) -> None:
        costs = np.rint((1 - price) * ledger.loss + price * ledger.load).astype(np.int64)
        self.table, floor = plain.table.with_costs(costs)
        self.search = Search(self.table, plain.order, plain.depth, plain.min_leaf, plain.cuts)
        self.ledger, self.price = ledger, price
        self._offset = price * ledger.limit - floor + 2 * blur

    def allowance(self, loss: int) -> int:
        """The most priced loss that a feasible tree with this loss can have."""
        return int((1 - self.price) * loss + self._offset)

    def bound(self, priced: int) -> int:
        """The least loss of a feasible tree with this priced loss."""
        return max(0, min(NEVER, int((priced - self._offset) / (1 - self.price))))

    def front(self, order: Rows, depth: int, allowance: int) -> Front:
        """Of a node's subtrees, among those whose priced loss is within `allowance`."""
        axes = np.arange(len(order) if depth == 1 else 0)
        fronts = [stumps(self.table, self.ledger, order[0], order[axes], axes, self.search.min_leaf, allowance)[0]]
        splits: dict[tuple[int, int], Front] = {}

        def join(axis: int, cut: int, left: Front, right: Front) -> None:
            splits[axis, cut] = joined(axis, cut, left, right, self.table, self.ledger.limit, allowance)

        if depth > 1:
            jobs = self.splits(order, depth, lambda: allowance, lambda priced, *_: priced, join)
            work_through(jobs, lambda: allowance, self.search.stopped)
        return Front.union(fronts + [splits[key] for key in sorted(splits)]) if splits else fronts[0]

    def splits(
        self,
        order: Rows,
        depth: int,
        allowance: Callable[[], int],
        judge: Callable[[int, Front | None, Front | None], int],
        visit: Callable[[int, int, Front, Front], None],
        first: tuple[tuple[int, int], ...] = (),
    ) -> list[Job]:
        """Jobs that `visit` each split within the allowance, starting with the axes and cuts in `first`.

        `judge` gives a run of cuts its bound, from its priced loss and the fronts of the rows outside it.
        """
        table, min_leaf, rows = self.table, self.search.min_leaf, len(self.table.loss)
        unknown = Side(0, np.arange(len(order)))

        def side(members: Rows, known: Side, other: Side, min_leaf: int) -> Side:
            room = allowance() - other.least
            if known.least > room:
                return Side(known.least, known.axes)
            if depth > 2:
                found = self.search.solve(take(order, members, rows), depth - 1, min_leaf, room, 0, known.floors)
                return Side(max(known.least, found.least), known.axes, None, found.floors)
            lines = take(order[known.axes], members, rows)
            front, floors = stumps(table, self.ledger, members, lines, known.axes, min_leaf, room)
            return Side(min(int(floors.min()), room + 1), known.axes[floors[:-1] <= room], front)

        def settle(axis: int, place: int, left: Side, right: Side) -> list[Job]:
            line, fronts = order[axis], []
            for members, own, other in (line[:place], left, right), (line[place:], right, left):
                room = allowance() - other.least
                fronts.append(own.front or self.front(take(order, members, rows), depth - 1, room))
            visit(axis, int(table.codes[axis, line[place - 1]]), *fronts)
            return []

        def bound(axis: int, places: Wholes, left: Side, right: Side, new_left: bool, new_right: bool) -> list[Job]:
            """Bound a run of cuts. A side that is not new has the same rows as in the run that this halves."""
            line, low, high = order[axis], int(places[0]), int(places[-1])
            relaxed = min_leaf if min_leaf == 1 else max(1, min_leaf - int(table.count[line[low:high]].sum()))
            if new_left or min_leaf > 1:
                left = side(line[:low], left, right, relaxed)
            if new_right or min_leaf > 1:
                right = side(line[high:], right, left, relaxed)
            if left.least + right.least > allowance():
                return []
            least, half = judge(left.least + right.least, left.front, right.front), len(places) // 2
            if not half:
                return [(least, lambda: settle(axis, low, left, right))]
            return [
                (least, lambda: bound(axis, places[:half], left, right, False, True)),
                (least, lambda: bound(axis, places[half:], left, right, True, False)),
            ]

        def start(axis: int, places: Wholes, priced: int) -> Job:
            return judge(priced, None, None), lambda: bound(axis, places, unknown, unknown, True, True)

        def survey(axis: int) -> Iterator[Job]:
            codes = table.codes[axis].take(order[axis])
            places = np.flatnonzero(codes[1:] != codes[:-1]) + 1
            if min_leaf > 1:
                people = table.count[order[axis]].cumsum()
                places = places[np.minimum(people, people[-1] - people)[places - 1] >= min_leaf]
            priced = np.zeros(len(places), np.int64)
            if grid and len(places):
                aim = sweep.Aim(allowance(), -NEVER, min_leaf)
                blocks = sweep.first_sweep(table, order, grid, axis, aim, sweep.no_tree(), sweep.no_hope(grid))
                priced = np.append(blocks[:, 2], NEVER)[np.searchsorted(blocks[:, 1], places)]
            ends = np.flatnonzero(np.diff(priced <= allowance(), prepend=False, append=False))
            for low, high in ends.reshape(-1, 2).tolist():
                yield start(axis, places[low:high], int(priced[low:high].min()))

        for axis, cut in first:
            place = np.array([np.count_nonzero(table.codes[axis] <= cut)])
            for _, step in bound(axis, place, unknown, unknown, True, True):
                step()
        grid = sweep.first_grid(table, order, min_leaf) if depth == 2 else None
        return [(0, functools.partial(survey, axis)) for axis in range(len(order))]


class BudgetSearch:
    def __init__(self, instance: Instance, plain: Search, load: Floats, limit: float) -> None:
        loads, unit = in_units(load)
        table, floor = plain.table.with_costs(instance.merged(loads))
        # Taking off a unit a row keeps rounding from letting an infeasible tree through.
        room = int(np.clip(limit / unit, -2 * SPAN, 2 * SPAN)) - floor - (len(load) if load.any() else 0)
        self.ledger = Ledger(plain.table.loss, table.loss, min(room, 2 * SPAN))
        self.plain, self.blur = plain, instance.blur
        self.incumbent: Incumbent[Node | None] = Incumbent(NEVER, None)
        self.least = 0

    def run(self, threads: int, report: Report | None = None) -> tuple[Node | None, int]:
        """The best feasible tree found, and a bound on the loss of all: NEVER if there is none."""
        plain, incumbent, limit = self.plain, self.incumbent, self.ledger.limit
        progress = incumbent.reporter(report)
        leaves = [self._try(arm) for arm in range(plain.table.loss.shape[1])]
        if plain.depth == 0 or limit < 0:
            return incumbent.state[2], incumbent.bar()
        progress(0)
        tree, self.least = plain.run(threads)
        over = self._try(tree)
        if over.load <= limit:
            return (incumbent.state[2] if plain.stopped() else tree), self.least
        within = min(leaves, key=lambda leaf: (leaf.load > limit, leaf.loss))
        if within.load > limit:
            within = self._try(Priced(plain, self.ledger, 1, self.blur).search.run(threads)[0])
        if within.load > limit or plain.stopped():
            return incumbent.state[2], self.least if plain.stopped() else NEVER
        priced, near = self._best_price(within, over, threads, progress)

        def allowance() -> int:
            return priced.allowance(incumbent.bar())

        def judge(least: int, left: Front | None, right: Front | None) -> int:
            paired = best_pair(left, right, limit)[0] + plain.table.split_cost if left and right else 0
            return max(self.least, priced.bound(least), paired)

        def visit(axis: int, cut: int, left: Front, right: Front) -> None:
            loss, one, other = best_pair(left, right, limit)
            if (loss := loss + plain.table.split_cost) <= incumbent.bar():
                incumbent.offer(loss, (axis, cut), Fork(axis, cut, left.at(one), right.at(other)))

        if plain.depth == 1:
            front = priced.front(plain.order, 1, allowance())
            if len(front.points):
                incumbent.offer(int(front.points[-1, LOSS]), (), front.at(-1))
            unfinished = 0 if plain.stopped() else NEVER
        else:
            first = tuple(dict.fromkeys((t.axis, t.cut) for t in near if isinstance(t, Fork) and isinstance(t.cut, int)))
            jobs = priced.splits(plain.order, plain.depth, allowance, judge, visit, first)
            unfinished = work_through(jobs, incumbent.bar, plain.stopped, threads, progress)
        return incumbent.state[2], min(max(self.least, unfinished), incumbent.bar())

    def _try(self, tree: Node) -> Tried:
        """Value a tree, and keep it if it is the best feasible one so far."""
        table, ledger = self.plain.table, self.ledger
        chosen = np.arange(0, ledger.loss.size, ledger.loss.shape[1]) + assign(table.codes, tree)
        load = int(ledger.load.take(chosen).sum())
        loss = int(ledger.loss.take(chosen).sum()) + count_splits(tree) * table.split_cost
        if load <= ledger.limit:
            self.incumbent.offer(loss, GUESS, tree)
        return Tried(load, loss, tree)

    def _best_price(
        self, within: Tried, over: Tried, threads: int, progress: Callable[[int], None]
    ) -> tuple[Priced, tuple[Node, Node]]:
        """Walk the convex hull to the edge that crosses the limit. Returns its price, and its two trees."""
        best: Priced | None = None
        for _ in range(_MOST_PRICES):
            rise, run = max(0, within.loss - over.loss), over.load - within.load
            priced = Priced(self.plain, self.ledger, min(rise / (rise + run), _HIGHEST_PRICE), self.blur)
            tree, least = priced.search.run(threads)
            if best is None or priced.bound(least) > self.least:
                best, self.least = priced, max(self.least, priced.bound(least))
            # No price bounds better than the chord between the two trees.
            chord = over.loss + rise * (over.load - self.ledger.limit) / run
            tried = self._try(tree)
            known = tried[:2] in (within[:2], over[:2])
            within, over = (tried, over) if tried.load <= self.ledger.limit else (within, tried)
            progress(self.least)
            if known or self.plain.stopped() or chord - self.least <= (self.incumbent.bar() - chord) / 20:
                break
        assert best
        return best, (within.tree, over.tree)
