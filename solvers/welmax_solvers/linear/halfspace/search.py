"""The search on one set of points.

It runs in rounds. A round's tasks and their budgets depend only on earlier rounds, and their
results are merged in order, so the outcome is the same on any number of threads.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from welmax_solvers.arrays import Flag, Floats, Ints
from welmax_solvers.linear.halfspace.annealing import anneal
from welmax_solvers.linear.halfspace.bounds import FLOOR, RANK
from welmax_solvers.linear.halfspace.boxes import explore
from welmax_solvers.linear.halfspace.flats import Flats, Map
from welmax_solvers.linear.halfspace.halving import MOST_CHILDREN
from welmax_solvers.linear.halfspace.turning import SPAN, turn
from welmax_solvers.linear.halfspace.whitening import whiten
from welmax_solvers.linear.points import ANY_COST
from welmax_solvers.linear.separate import COLLINEAR

SECOND = 10**10
"""The units of work in roughly a second."""

FEWEST_TO_SCREEN = 200
MOST_TASKS = 32
BOXES_PER_TASK = 128
MOST_BEST_FIRST = 100_000
"""With more open boxes than this, the newest go first, which keeps memory bounded."""


@dataclass(frozen=True, eq=False)
class _Progress:
    """What one task did."""

    work: int
    cost: float = math.inf
    coefficients: Floats | None = None
    boxes: Sequence[Floats] = ()
    aside: Sequence[Floats] = ()


class Halfspace:
    """Seeks coefficients whose costs fit in `room`, and then ever cheaper ones, by at least `step` each time.

    `table` has a column per point: `dims` coordinates, the cost to minimise, and the loads. It is overwritten.
    """

    def __init__(self, table: Floats, dims: int, room: Floats, step: float, flag: Flag) -> None:
        self.table, self.dims, self.room, self.step, self.flag = table, dims, room.copy(), step, flag
        self.points, self.costs, self.transform = table[:dims], table[dims : dims + len(room)], np.eye(dims)
        whiten(table, self.transform)
        self.cost, self.best = math.inf, np.zeros(dims)
        self.few = few_points(dims)
        self.boxes = np.array([[0.0] * dims + [1.0] * dims + [-np.inf, dims, 0.0]])
        self.rounds = self.work = 0
        self.flats = Flats(self, np.arange(table.shape[1]), step / 64, {})

    @property
    def coefficients(self) -> Floats:
        return self.best @ self.transform

    @property
    def finished(self) -> bool:
        return not len(self.boxes) and not self.flats.waiting

    @property
    def floor(self) -> float:
        """Nothing that fits the loads' rooms is cheaper."""
        least = min(float(self.boxes[:, FLOOR].min(initial=self.room[0])), self.flats.floor)
        return max(least, min(self.room[0], float(np.minimum(self.costs[0], 0).sum())))

    def screen(self) -> None:
        """With two terms, rule out most lines at a stroke. The first coordinate must be the intercept's."""
        count = self.table.shape[1]
        if self.dims != 3 or count < FEWEST_TO_SCREEN:
            return
        boxes, hint = np.empty((4 * math.isqrt(count) + 32, 9)), np.ones(3)
        # The first two boxes hold the thresholds beyond the turn's span.
        boxes[:2] = [[side, 0, 0, 0, 1 / SPAN, 1 / SPAN, -np.inf, 0, 0] for side in (1, -1)]
        for _ in range(4):  # a much better incumbent rules out enough more to be worth another turn
            self.boxes = boxes[: 2 + turn(self.table, self.room, boxes[2:], hint)]
            before, cost = self.room[0], self._price(hint) if len(self.boxes) > 2 else math.inf
            if cost <= self.room[0]:
                self.keep(hint.copy(), cost)
            if before - self.room[0] < 0.1 / math.sqrt(count) or len(self.boxes) < 6:
                break
        self.boxes[:, RANK] = 3

    def advance(self, run: Map = map, effort: int = 1) -> None:
        """One round. More `effort` makes fewer, longer tasks, which lose less work when they hand boxes back."""
        count = self.table.shape[1]
        budget = max(SECOND // 200, 600 * count * len(self.table))
        tasks = min(2**self.rounds, MOST_TASKS)
        jobs = []
        # Few terms need no help to find the best rule. With many, annealing is what finds it.
        if count > 3 * self.dims and (self.dims > 7 or (self.dims > 4 and self.rounds in (0, 3))):
            climbs = max(1, tasks // (2 if self.dims > 8 or self.rounds < 4 else 32))
            jobs += [functools.partial(self._anneal, (self.rounds, k), budget) for k in range(climbs)]
        if (self.rounds or not jobs) and not self.flats.crowded:
            jobs += [
                functools.partial(self._explore, share, effort * budget)
                for share in self._deal(max(1, tasks - len(jobs)))
            ]
        boxes, aside = [self.boxes], []
        for progress in list(run(lambda job: job(), jobs)):
            self.work += progress.work
            if progress.coefficients is not None and progress.cost <= self.room[0]:
                self.keep(progress.coefficients, progress.cost)
            boxes += progress.boxes
            aside += progress.aside
        self.boxes = np.vstack(boxes + self.flats.settle(aside, run))
        self.boxes = self.boxes[self.boxes[:, FLOOR] <= self.room[0]]
        self.rounds += 1

    def within(self, table: Floats, dims: int, room: Floats, ids: Ints) -> "Halfspace":
        """A search on some of the points. Its finer step keeps the slack of nested proofs from adding up."""
        search = Halfspace(table, dims, room, self.flats.step, self.flag)
        search.flats = Flats(search, ids, self.flats.step, self.flats.searches)
        return search

    def seconds_to_prove(self) -> float:
        """A forecast, good to a factor of ten or so on continuous features and too high on discrete ones.

        Boxes must shrink until their open points weigh less than the best rule's lead over an average one.
        Near a strong signal's peak the lead is only that of noise, but few boxes are near the peak.
        """
        costs, d = self.costs[0][self.costs[0] < ANY_COST], self.dims - 1
        weight = np.abs(costs).sum() or 1.0
        noise = math.sqrt(1.5 * d * costs @ costs) / weight + 1 / len(costs)
        signal = max((costs.sum() / 2 - self.room[0]) / weight, noise / 2)
        lead = math.sqrt(signal * min(signal, noise))
        sphere = math.log(2) + (d + 1) / 2 * math.log(math.pi) - math.lgamma((d + 1) / 2)
        leaves = math.exp(min(600, sphere + d * math.log(0.16 * d / lead)))
        return leaves * (4000 + 80 * lead * len(costs)) / SECOND

    def _price(self, w: Floats) -> float:
        scores = w @ self.points
        spent = self.costs @ (scores > 0)
        clear = np.abs(scores).min() > COLLINEAR * np.abs(w).max()
        return float(spent[0]) if clear and np.all(spent[1:] <= self.room[1:]) else math.inf

    def keep(self, w: Floats, cost: float) -> None:
        self.best, self.cost, self.room[0] = w, cost, cost - self.step

    def _deal(self, tasks: int) -> list[Floats]:
        """Take the most promising boxes, and share them out, each share with its best on top."""
        everything, most = self.boxes, tasks * BOXES_PER_TASK
        if len(everything) <= MOST_BEST_FIRST:
            everything = everything[np.argsort(-everything[:, FLOOR], kind="stable")]
        self.boxes, taken = everything[:-most], everything[-most:][::-1]
        return [taken[k::tasks][::-1] for k in range(min(tasks, len(taken)))]

    def _explore(self, share: Floats, budget: int) -> _Progress:
        stack = np.empty((len(share) + 16 * MOST_CHILDREN, share.shape[1]))
        stack[: len(share)] = share
        room, best = self.room.copy(), np.zeros(self.dims + 1)
        best[-1] = self.step
        top, aside, work = explore(
            self.table, self.flats.solved, stack, len(share), room, best, self.few, budget, self.flag
        )
        found = best[:-1] if room[0] < self.room[0] else None
        return _Progress(
            work, room[0] + self.step, found, [stack[:top].copy()], list(stack[len(stack) - aside :].copy())
        )

    def _anneal(self, seed: tuple[int, int], budget: int) -> _Progress:
        per_step = 20 * self.table.shape[1] + 4000
        steps = max(budget // per_step, 40 * self.dims)
        start = self.best if self.cost < math.inf and seed[1] % 2 == 0 else None
        w = anneal(self.table, self.dims, self.room, start, seed, steps, self.flag)
        return _Progress(steps * per_step, self._price(w), w)


def few_points(dims: int) -> int:
    """How many open points are better enumerated than split further."""
    return min(max(2 * dims + 2, dims * dims // 3), 96)
