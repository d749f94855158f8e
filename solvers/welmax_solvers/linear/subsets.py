"""The best score over every subset of the features. The subsets share one incumbent."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from welmax_solvers.arrays import Floats
from welmax_solvers.linear.design import Design
from welmax_solvers.linear.halfspace.flats import Map
from welmax_solvers.linear.halfspace.search import MOST_TASKS, SECOND, Halfspace
from welmax_solvers.linear.points import ANY_COST, Points
from welmax_solvers.linear.sorting import Subset, Visit, shortcut
from welmax_solvers.linear.terms import EVERYONE, NO_ONE, Score
from welmax_solvers.monitor import Monitor

LONG_SECONDS = 600
"""A proof that is forecast to take longer is announced."""
HOPELESS_SECONDS = 20_000
"""With no time limit, a proof that is forecast to take longer is given up, after PATIENCE of work."""
PATIENCE = 5 * SECOND

ADVICE = "Set max_features, list fewer features, lower the degree, or give a time_limit."


@dataclass(frozen=True, eq=False)
class Best:
    """`score` is None if nothing feasible was found. No score on these features is worth more than `bound`."""

    score: Score | None
    subset: Subset
    value: float
    bound: float
    finished: bool


class SubsetSearch:
    """Maximises the gains summed over the treated, keeping each row of `loads` summed over them to its limit.

    A proof leaves a slack of `tolerance` times the sum of the gains' sizes. Rules with fewer features come
    first, and give way only to one that is better by more than that.
    """

    def __init__(
        self,
        design: Design,
        gains: Floats,
        loads: Floats,
        limits: Floats,
        *,
        tolerance: float,
        monitor: Monitor,
        report: Callable[[Best], None] | None,
    ) -> None:
        self.design, self.step, self.monitor, self.report = design, tolerance, monitor, report
        self.scale = float(np.abs(gains).sum()) or 1.0
        self.costs = np.vstack([gains / -self.scale, loads])
        self.room = np.concatenate([[ANY_COST], limits])
        self.floor = self.lowest = float(np.minimum(self.costs[0], 0).sum())
        self.best, self.work, self.given_up = Visit(()), 0, False

    def solve(self, max_features: int | None) -> Best:
        size = min(max_features or len(self.design.useful), len(self.design.useful))
        if self.monitor.threads == 1:
            return self._solve(size, map)
        with ThreadPoolExecutor(self.monitor.threads) as pool:
            return self._solve(size, pool.map)

    def _solve(self, size: int, run: Map) -> Best:
        for score, spent in ((NO_ONE, np.zeros(len(self.room))), (EVERYONE, self.costs.sum(axis=1))):
            if np.all(spent <= self.room):
                self._take(Visit((), spent[0], score))
        if self.room[0] < self.lowest or not size:
            return self._result(finished=True)
        ranked, hard = self.design.useful, []
        # Single features, and perhaps pairs, give an incumbent cheaply before the subsets of full size.
        for stage in sorted({1, 2 if 2 < size < len(ranked) else 1, size}):
            if stage == len(ranked) > 1:
                hard = [Visit(tuple(ranked), floor=self.lowest)]
                break
            # With no incumbent to beat, each single feature shows its own best, which tells which to try first.
            visits = self._survey(ranked, stage, stage == 1 < size and self.design.degree == 1, run)
            if visits is None:
                return self._result(finished=False)
            hard = [visit for visit in visits if visit.floor <= self.room[0]]
            if stage == 1:
                ranked = [visit.subset[0] for visit in sorted(visits, key=lambda visit: visit.cost)]
        return self._prove(sorted(hard, key=lambda visit: visit.cost), run)

    def _survey(self, ranked: Sequence[int], size: int, in_full: bool, run: Map) -> list[Visit] | None:
        """Visit every subset of a size. Keeps those still in doubt, and all single features. None if stopped."""
        kept, done, began = [], 0, time.monotonic()
        for batch in _batches(_best_first(ranked, size)):
            if self._stopped():
                return None
            room = np.append(ANY_COST if in_full else self.room[0], self.room[1:])
            for visit in list(run(partial(self._visit, room=room), batch)):
                self._take(visit)
                if size == 1 or visit.floor <= self.room[0]:
                    kept.append(visit)
            done, elapsed = done + len(batch), time.monotonic() - began
            if elapsed > 5:
                self._forecast(elapsed * min(math.comb(len(ranked), size), 10**18) / done)
        return kept

    def _prove(self, hard: list[Visit], run: Map) -> Best:
        """Search to the end, one at a time and on all threads, the subsets that a visit did not settle."""
        later = np.minimum.accumulate([math.inf] + [visit.floor for visit in reversed(hard)])[::-1]
        left = math.inf
        for place, visit in enumerate(hard):
            if self._stopped():
                left = min(left, later[place])
                break
            sorted_out = shortcut(self.design, visit.subset, self.costs, self.room, self.step)
            self._take(sorted_out)
            if max(sorted_out.floor, visit.floor) > self.room[0]:
                continue
            points, start = Points(self.design, visit.subset, self.costs, chained=True), self.work
            search = Halfspace(points.table, points.dims, self.room, self.step, self.monitor.flag)
            search.screen()
            while not search.finished and not self._stopped():
                search.advance(run)
                self.work = start + search.work
                self.floor = max(self.floor, min(left, later[place + 1], search.floor))
                self._take(Visit(visit.subset, search.cost, points.score(search.coefficients)), tell=True)
                if search.work > SECOND:
                    self._weigh(search.seconds_to_prove() * (len(hard) - place))
            left = min(left, max(search.floor, sorted_out.floor, visit.floor))
        self.floor = max(self.floor, left)
        return self._result(finished=left >= self.room[0])

    def _forecast(self, seconds: float) -> None:
        """With no time limit, warn of a long search."""
        if seconds > LONG_SECONDS and self.monitor.remaining() == math.inf:
            self.monitor.say(
                f"Proving the best linear rule may take hours. {ADVICE} Ctrl-C keeps the best so far."
            )

    def _weigh(self, seconds: float) -> None:
        """Give up a hopeless proof, unless the caller has said how long to try."""
        if seconds <= HOPELESS_SECONDS:
            self._forecast(max(seconds, 10 * self.work / SECOND))
        elif self.work > PATIENCE and self.monitor.remaining() == math.inf:
            self.given_up = True

    def _visit(self, subset: Subset, room: Floats) -> Visit:
        """Spend on a subset what is enough for most."""
        sorted_out = shortcut(self.design, subset, self.costs, room, self.step)
        if sorted_out.floor > min(room[0], sorted_out.cost - self.step):
            return Visit(subset, sorted_out.cost, sorted_out.score)
        points = Points(self.design, subset, self.costs, chained=True)
        search = Halfspace(points.table, points.dims, room, self.step, self.monitor.flag)
        search.screen()
        while not search.finished and search.rounds < 3 and not self.monitor.flag[0]:
            search.advance(effort=12)
        score = points.score(search.coefficients) if search.cost < math.inf else None
        settled = search.floor >= search.room[0]
        return Visit(subset, search.cost, score, math.inf if settled else max(search.floor, sorted_out.floor))

    def _take(self, visit: Visit, tell: bool = False) -> None:
        better = visit.cost <= self.room[0]
        if better:
            self.best, self.room[0] = visit, visit.cost - self.step
        if self.report and (better or tell):
            self.report(self._result(finished=False))

    def _stopped(self) -> bool:
        return bool(self.monitor.flag[0]) or self.monitor.stopped() or self.given_up

    def _result(self, finished: bool) -> Best:
        best, floor = self.best, self.room[0] if finished else min(self.floor, self.room[0])
        bound = -math.inf if finished and best.score is None else (self.step - floor) * self.scale
        return Best(best.score, best.subset, -best.cost * self.scale, bound, finished)


def _best_first(ranked: Sequence[int], size: int) -> Iterator[Subset]:
    """All the subsets of a size, those among the first features before any that has a later one."""
    for last in range(size - 1, len(ranked)):
        for rest in itertools.combinations(ranked[:last], size - 1):
            yield tuple(sorted((*rest, ranked[last])))


def _batches(subsets: Iterator[Subset]) -> Iterator[list[Subset]]:
    """Small at first, while the incumbent is still improving fast."""
    size = 1
    while batch := list(itertools.islice(subsets, size)):
        yield batch
        size = min(2 * size, MOST_TASKS)
