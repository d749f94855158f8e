"""The cheapest side of a hyperplane through the origin, for one set of points.

The search runs in rounds. A round's tasks and their budgets depend only on earlier rounds, and their
results are merged in order, so the outcome is the same on any number of threads.
"""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from welmax_solvers.linear import boxes as kernels
from welmax_solvers.linear.boxes import FLOOR, RANK, Flag
from welmax_solvers.linear.passes import BINS, SPAN, anneal, turn, whiten
from welmax_solvers.linear.separate import separate
from welmax_solvers.linear.terms import COLLINEAR, Bools, Floats

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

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
    boxes: Floats | None = None
    flats: Floats | None = None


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
        self.boxes = _roots(dims, table.shape[1] <= self.few)
        self.flats = self.boxes[:0]
        self.rounds = self.work = 0
        self.unresolved = math.inf
        """The least floor among assignments that need a margin below the tolerance."""
        self._within: dict[bytes, tuple[float, Halfspace]] = {}
        self._refused: set[bytes] = set()

    @property
    def coefficients(self) -> Floats:
        return self.best @ self.transform

    @property
    def finished(self) -> bool:
        return not len(self.boxes) and not len(self.flats)

    @property
    def floor(self) -> float:
        """Nothing that fits the loads' rooms is cheaper."""
        if self.finished:
            return min(float(self.room[0]), self.unresolved)
        least = min(each[:, FLOOR].min(initial=self.room[0]) for each in (self.boxes, self.flats))
        return min(max(float(least), float(np.minimum(self.costs[0], 0).sum())), self.unresolved)

    def screen(self) -> None:
        """With two terms, rule out most lines at a stroke. The first coordinate must be the intercept's."""
        count = self.table.shape[1]
        if self.dims != 3 or count < FEWEST_TO_SCREEN:
            return
        boxes, hint = np.empty((4 * math.isqrt(count) + 32, 9)), np.ones(3)
        boxes[:2] = [[side, 0, 0, 0, 1 / SPAN, 1 / SPAN, -np.inf, 0, 0] for side in (1, -1)]
        for _ in range(4):  # a much better incumbent rules out enough more to be worth another turn
            self.boxes = boxes[: 2 + turn(self.table, self.room, boxes[2:], hint)]
            before, cost = self.room[0], self._price(hint) if len(self.boxes) > 2 else math.inf
            if cost <= self.room[0]:
                self._keep(hint.copy(), cost)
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
        if self.dims > 4 and count > self.few and (self.rounds < 4 or self.dims > 6):
            climbs = max(1, tasks // (2 if self.dims > 8 or self.rounds < 4 else 16))
            jobs += [functools.partial(self._anneal, (self.rounds, k), budget) for k in range(climbs)]
        if self.rounds or not jobs:
            jobs += [
                functools.partial(self._explore, share, effort * budget)
                for share in self._deal(max(1, tasks - len(jobs)))
            ]
        boxes, flats = [self.boxes], [self.flats]
        for progress in list(run(lambda job: job(), jobs)):
            self.work += progress.work
            if progress.coefficients is not None and progress.cost <= self.room[0]:
                self._keep(progress.coefficients, progress.cost)
            if progress.boxes is not None and progress.flats is not None:
                boxes.append(progress.boxes)
                flats.append(progress.flats)
        waiting = []
        for box in np.concatenate(flats):
            if box[FLOOR] <= self.room[0]:
                verdict = "wait" if self.flag[0] else self._solve_flat(box, run)
                if verdict != "closed":
                    (waiting if verdict == "wait" else boxes).append(box[None])
        self.flats = np.concatenate([self.flats[:0], *waiting])
        self.boxes = np.concatenate(boxes)
        self.boxes = self.boxes[self.boxes[:, FLOOR] <= self.room[0]]
        self.rounds += 1

    def seconds_to_prove(self) -> float:
        """A rough forecast: boxes must shrink until their open points weigh less than the best rule's lead."""
        costs, d = self.costs[0], self.dims - 1
        costs = costs[costs < 2]
        lead = min(0.5, max((costs.sum() / 2 - self.room[0]) / np.abs(costs).sum(), 1 / len(costs)))
        sphere = math.log(2) + (d + 1) / 2 * math.log(math.pi) - math.lgamma((d + 1) / 2)
        leaves = sphere + d * math.log(0.16 * d / lead)
        return math.exp(min(leaves, 600)) * (400 + 8 * lead * len(costs)) / SECOND

    def _price(self, w: Floats) -> float:
        scores = w @ self.points
        spent = self.costs @ (scores > 0)
        clear = np.abs(scores).min() > COLLINEAR * np.abs(w).max()
        return float(spent[0]) if clear and np.all(spent[1:] <= self.room[1:]) else math.inf

    def _keep(self, w: Floats, cost: float) -> None:
        self.best, self.cost, self.room[0] = w, cost, cost - self.step

    def _deal(self, tasks: int) -> list[Floats]:
        """Take the most promising boxes, and share them out, each share with its best on top."""
        everything, most = self.boxes, tasks * BOXES_PER_TASK
        if len(everything) <= MOST_BEST_FIRST:
            everything = everything[np.argsort(-everything[:, FLOOR], kind="stable")]
        self.boxes, taken = everything[:-most], everything[-most:][::-1]
        return [taken[k::tasks][::-1] for k in range(min(tasks, len(taken)))]

    def _explore(self, share: Floats, budget: int) -> _Progress:
        stack = np.empty((len(share) + 16 * kernels.MOST_CHILDREN, share.shape[1]))
        stack[: len(share)] = share
        room, best = self.room.copy(), np.zeros(self.dims + 1)
        best[-1] = self.step
        top, flats, work = kernels.explore(
            self.table, stack, len(share), room, best, self.few, budget, self.flag
        )
        found = best[:-1] if room[0] < self.room[0] else None
        return _Progress(
            work, room[0] + self.step, found, stack[:top].copy(), stack[len(stack) - flats :].copy()
        )

    def _anneal(self, seed: tuple[int, int], budget: int) -> _Progress:
        random, count = np.random.default_rng(seed), self.table.shape[1]
        costs = np.where(self.costs[0] < 2, self.costs[0], 0)
        steps = max(budget // (20 * count + 4000), 40 * self.dims)
        # The least-squares direction, or the best so far, and a temperature that is a share of the noise.
        start = self.best if self.cost < math.inf and seed[1] % 2 == 0 else -self.points @ costs
        w = start / (np.abs(start).max() or 1) + random.normal(size=self.dims) * 1e-9
        cooling = np.geomspace(1, 0.03, steps)
        heat = np.sqrt(costs @ costs) * 10 ** random.uniform(-1.5, -0.7) * cooling
        ranges = 10 ** random.uniform(-0.7, 0.4, steps) * cooling
        noise = heat[:, None] * np.log(random.standard_exponential((steps, BINS + 1)) + 1e-300)
        axes = random.integers(self.dims, size=steps, dtype=np.intp)
        anneal(self.table, self.room, w, axes, ranges, noise, self.flag)
        return _Progress(steps * (20 * count + 4000), self._price(w), w)

    def _solve_flat(self, box: Floats, run: Map) -> str:
        """Settle a box whose open points span only a subspace, by solving all that subspace's points apart.

        With the box's other points as they are settled, that bounds the box. The bound is attained if the
        box holds a normal of the subspace, since a slight tilt then moves only the points within it.
        """
        points, costs = self.points, self.costs
        self.work += 60 * self.table.size + SECOND // 10**4
        scores, rank = box[: self.dims] @ points, int(box[RANK])
        is_open = np.abs(scores) <= box[self.dims : FLOOR] @ np.abs(points) + COLLINEAR
        axes = np.linalg.svd(np.linalg.qr(points[:, is_open].T, mode="r"))[2]
        across = axes[rank:] @ points
        inside = is_open | (np.abs(across).max(axis=0) < COLLINEAR)
        treated = (scores > 0) & ~inside
        spent = costs @ treated
        within = self._subspace(inside, axes[:rank], self.room - spent, run)
        if not within.finished:
            return "wait"
        self.unresolved = min(self.unresolved, spent[0] + within.unresolved)
        if spent[0] + within.cost > self.room[0]:
            return "closed"
        box[FLOOR] = max(box[FLOOR], spent[0] + within.floor)
        treated[inside] = within.best @ within.points > 0
        key = np.packbits(treated).tobytes()
        if key not in self._refused:
            sides = np.where(treated, 1.0, -1.0)
            w = separate(points * sides)
            if w is not None:
                self._keep(w, spent[0] + within.cost)
                return "closed"
            if inside.all() or separate((across * sides)[:, ~inside]) is not None:
                self.unresolved = min(self.unresolved, box[FLOOR])
                return "closed"
            self._refused.add(key)
        return "split"

    def _subspace(self, inside: Bools, axes: Floats, room: Floats, run: Map) -> "Halfspace":
        """The search within a subspace, which neighbouring boxes share, taken a round further."""
        key = np.packbits(inside).tobytes() + room[1:].tobytes()
        reach, within = self._within.get(key, (-math.inf, None))
        if within is None or (within.cost == math.inf and reach < room[0]):
            some = self.table[:, inside]
            table = np.ascontiguousarray(np.vstack([axes @ some[: self.dims], some[self.dims :]]))
            reach, within = room[0], Halfspace(table, len(axes), room, self.step, self.flag)
            self._within[key] = reach, within
        if not within.finished:
            before = within.work
            within.advance(run)
            self.work += within.work - before
        return within


def few_points(dims: int) -> int:
    """How many open points are better enumerated than split further."""
    return min(max(2 * dims + 2, dims * dims // 3), 96)


@functools.cache
def _roots(dims: int, whole: bool) -> Floats:
    """The cube of all coefficients as one box, or its faces, on one of which every direction ends."""
    centres = np.zeros((1, dims)) if whole else np.vstack([np.eye(dims), -np.eye(dims)])
    return np.hstack([centres, 1 - np.abs(centres), np.tile([-np.inf, dims, 0], (len(centres), 1))])
