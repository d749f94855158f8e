"""The best subset of features, given a way to solve one."""

import itertools
import math
import time
from collections.abc import Callable

import numpy as np

import welmax as wm
from welmax_policies.cells.grid import Grid, Subset
from welmax_policies.milp import group_sums
from welmax_solvers.arrays import Floats, Ints
from welmax_solvers.cells.knapsack import best_price

BATCH_WORK = 200_000_000
"""Roughly how many additions to make between looks at the clock."""
MAX_BATCH = 50_000
LONG_SECONDS = 600

MAX_PRICE = 1000
"""In units of the problem's scale. It keeps prices finite where a subset is infeasible, and bounds accurate."""
MARKUPS = (0.0, 1.0, 0.5, 0.75, 0.25, 1.5)
"""Multiples of the leading subset's prices. Each gives a bound, and other subsets' best prices differ."""


def best_subset(grid: Grid, problem: wm.Problem, solve: Callable[[Subset], wm.Answer]) -> wm.Answer:
    """Bound every subset with the constraints priced in, and solve only those that could win."""
    if grid.subset_count == 1:
        return solve(next(grid.subsets()))
    search, subsets, control = _Search(grid, problem, solve), grid.subsets(), problem.control
    size = min(MAX_BATCH, 1 + BATCH_WORK // (len(problem.X) * (problem.arms + grid.width)))
    started = time.perf_counter()
    for done in range(0, grid.subset_count, size):
        if done and control.stopped():
            return wm.Answer(search.rule, problem.ceiling, False, search.notes)
        elapsed = time.perf_counter() - started
        slow = elapsed > 2 and done / grid.subset_count < elapsed / LONG_SECONDS
        if slow and control.remaining() > LONG_SECONDS:
            control.say(
                f"Trying all {grid.subset_count:,} subsets of features will take over ten minutes. "
                "Lower max_features, list fewer features, or set a time limit."
            )
        search.settle(list(itertools.islice(subsets, size)))
    return wm.Answer(search.rule, max(search.bound, search.value), search.finished, search.notes)


class _Search:
    def __init__(self, grid: Grid, problem: wm.Problem, solve: Callable[[Subset], wm.Answer]) -> None:
        self.grid, self.problem, self.solve = grid, problem, solve
        self.rule: wm.Rule | None = None
        self.value, self.bound, self.finished = -math.inf, -math.inf, True
        self.notes: tuple[str, ...] = ()
        self.prices: Floats | None = None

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
            could_win = bounds[hopeful] > self.value + wm.TOLERANCE * problem.scale / 2
            hopeful = hopeful[could_win & (hopeful != k)]
            if len(hopeful) and problem.control.stopped():
                self.finished = False
                break
            if len(hopeful) and self.prices is None and len(problem.limits):
                self.prices = _prices(self.grid, batch[k], problem)
        self.bound = max(self.bound, bounds.max())

    def _priced(self, subsets: Ints, markup: float) -> Floats:
        """Bounds: each subset's best value when loads are charged for, plus what the limits would fetch."""
        from welmax_solvers.cells.subsets import subset_values

        problem, gains, rent = self.problem, self.problem.gains, 0.0
        if markup and self.prices is not None:
            gains = gains - np.tensordot(markup * self.prices, problem.loads, 1)
            rent = markup * float(self.prices @ problem.limits)
        return rent + subset_values(self.grid.codes, self.grid.sizes, subsets, gains, problem.control.threads)

    def _try(self, subset: Subset) -> float:
        answer = self.solve(subset)
        self.finished &= answer.finished
        self.notes = self.notes or answer.notes
        if answer.rule is not None and (value := self.problem.value(answer.rule)) > self.value:
            self.rule, self.value = answer.rule, value
            self.problem.control.report(answer.rule)
        return answer.bound


def _prices(grid: Grid, subset: Subset, problem: wm.Problem) -> Floats:
    """The constraints' prices in one subset's linear relaxation. Any prices of 0 or more give true bounds."""
    cells, groups = grid.cells(subset)
    scale = problem.scale or 1.0
    gains = group_sums(problem.gains, groups, len(cells)) / scale
    loads = group_sums(problem.loads, groups, len(cells))
    if len(loads) == 1:
        prices: Floats = np.array([best_price(gains, loads[0], problem.limits[0], wm.TOLERANCE)[0]])
    else:
        prices = _by_lp(gains, loads, problem)
    return scale * np.clip(prices, 0, MAX_PRICE)


def _by_lp(gains: Floats, loads: Floats, problem: wm.Problem) -> Floats:
    from welmax_solvers import milp

    model = milp.Model()
    prices, surplus = model.continuous(len(loads), 0, MAX_PRICE), model.continuous((len(gains), 1))
    model.add(surplus + (loads.reshape(len(loads), -1).T @ prices).reshape(*gains.shape) >= gains)
    model.maximise(-surplus.sum() - problem.limits @ prices)
    point = milp.solve(model, problem.control).point
    return np.zeros(len(loads)) if point is None else point(prices)
