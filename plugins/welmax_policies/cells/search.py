"""The best subset of features, given a way to solve one."""

import itertools
import math
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import welmax as wm
from welmax_policies.cells.grid import Grid, Subset
from welmax_policies.milp import group_sums
from welmax_solvers.cells.subsets import subset_values

BATCH_WORK = 200_000_000
"""Roughly how many additions to make between looks at the clock."""
MAX_BATCH = 50_000
LONG_SECONDS = 600

MARKUPS = (0.0, 1.0, 0.5, 0.75, 0.25, 1.5)
"""Multiples of the leading subset's prices. Each gives a bound, and other subsets' best prices differ."""


def best_subset(grid: Grid, problem: wm.Problem, solve: Callable[[Subset], wm.Answer]) -> wm.Answer:
    """Bound every subset with the constraints priced in, and solve only those that could win."""
    search, subsets, control = _Search(grid, problem, solve), grid.subsets(), problem.control
    size = min(MAX_BATCH, 1 + BATCH_WORK // (len(problem.X) * (problem.arms + grid.width)))
    started = time.perf_counter()
    for done in range(0, grid.subset_count, size):
        if done and control.stopped():
            return wm.Answer(search.best.rule, problem.ceiling, False, search.best.notes)
        elapsed = time.perf_counter() - started
        slow = elapsed > 2 and done / grid.subset_count < elapsed / LONG_SECONDS
        if slow and control.remaining() > LONG_SECONDS:
            control.say(
                f"Trying all {grid.subset_count:,} subsets of features will take over ten minutes. "
                "Lower max_features, list fewer features, or set a time limit."
            )
        search.settle(list(itertools.islice(subsets, size)))
    return wm.Answer(search.best.rule, max(search.bound, search.value), search.finished, search.best.notes)


class _Search:
    def __init__(self, grid: Grid, problem: wm.Problem, solve: Callable[[Subset], wm.Answer]) -> None:
        self.grid, self.problem, self.solve = grid, problem, solve
        self.best, self.value = wm.Answer(None, -math.inf), -math.inf
        self.bound, self.finished = -math.inf, True
        self.prices: NDArray[np.float64] | None = None

    def settle(self, batch: list[Subset]) -> None:
        problem, subsets = self.problem, np.array(batch)
        markups = iter(MARKUPS if len(problem.limits) else MARKUPS[:1])
        bounds = np.full(len(batch), problem.ceiling)
        hopeful = np.arange(len(batch))
        while len(hopeful):
            if (markup := next(markups, None)) is not None:
                bounds[hopeful] = np.minimum(bounds[hopeful], self._priced(subsets[hopeful], markup))
            k = hopeful[bounds[hopeful].argmax()]
            if bounds[k] > self.value:
                bounds[k] = min(bounds[k], self._try(batch[k]))
            if self.prices is None and len(problem.limits):
                self.prices = _prices(self.grid, batch[k], problem)
            could_win = bounds[hopeful] > self.value + wm.TOLERANCE * problem.scale / 2
            hopeful = hopeful[could_win & (hopeful != k)]
            if len(hopeful) and problem.control.stopped():
                self.finished = False
                break
        self.bound = max(self.bound, bounds.max())

    def _priced(self, subsets: NDArray[np.intp], markup: float) -> NDArray[np.float64]:
        problem, gains, rent = self.problem, self.problem.gains, 0.0
        if markup and self.prices is not None:
            gains = gains - np.tensordot(markup * self.prices, problem.loads, 1)
            rent = markup * float(self.prices @ problem.limits)
        return rent + subset_values(self.grid.codes, self.grid.sizes, subsets, gains, problem.control.threads)

    def _try(self, subset: Subset) -> float:
        answer = self.solve(subset)
        self.finished &= answer.finished
        if answer.rule is not None and (value := self.problem.value(answer.rule)) > self.value:
            self.best, self.value = answer, value
            self.problem.control.report(answer.rule)
        return answer.bound


def _prices(grid: Grid, subset: Subset, problem: wm.Problem) -> NDArray[np.float64]:
    """The constraints' prices in one subset's linear relaxation. Any prices of 0 or more give true bounds."""
    from welmax_solvers import milp

    cells, groups = grid.cells(subset)
    scale = problem.scale or 1.0
    gains = group_sums(problem.gains, groups, len(cells)) / scale
    loads = group_sums(problem.loads, groups, len(cells)).reshape(len(problem.limits), -1)
    model = milp.Model()
    # The cap keeps the prices finite where this subset is infeasible, and the bounds accurate.
    prices, surplus = model.continuous(len(loads), 0, 1000), model.continuous((len(cells), 1))
    model.add(surplus + (loads.T @ prices).reshape(*gains.shape) >= gains)
    model.maximise(-surplus.sum() - problem.limits @ prices)
    point = milp.solve(model, problem.control).point
    return np.zeros(len(loads)) if point is None else scale * np.maximum(point(prices), 0)
