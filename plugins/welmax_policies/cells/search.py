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


def best_subset(grid: Grid, problem: wm.Problem, solve: Callable[[Subset], wm.Answer]) -> wm.Answer:
    """Bound every subset with the constraints priced in, and solve only those that could win."""
    control, subsets = problem.control, grid.subsets()
    size = min(MAX_BATCH, 1 + BATCH_WORK // (len(problem.X) * (problem.arms + grid.width)))
    best, value, bound = wm.Answer(None, -math.inf), -math.inf, -math.inf
    priced, rent, seen, finished = problem.gains, 0.0, 0, True
    while batch := list(itertools.islice(subsets, size)):
        if seen and control.stopped():
            return wm.Answer(best.rule, problem.ceiling, False, best.notes)
        started = time.perf_counter()
        bounds = rent + subset_values(grid.codes, grid.sizes, np.array(batch), priced, control.threads)
        if seen and (time.perf_counter() - started) * grid.subset_count / size > LONG_SECONDS:
            control.say(
                f"Trying all {grid.subset_count:,} subsets of features will take over ten minutes. "
                "Lower max_features, list fewer features, or set a time limit."
            )
        if not seen and len(problem.limits):
            prices = _prices(grid, batch[bounds.argmax()], problem)
            priced, rent = priced - np.tensordot(prices, problem.loads, 1), float(prices @ problem.limits)
            bounds = rent + subset_values(grid.codes, grid.sizes, np.array(batch), priced, control.threads)
        seen += len(batch)

        for k in np.argsort(-bounds, kind="stable"):
            beaten = bounds[k] <= value + wm.TOLERANCE * problem.scale / 2
            if beaten or (control.stopped() and bound > -math.inf):
                bound, finished = max(bound, bounds[k]), finished and beaten
                break
            answer = solve(batch[k])
            bound, finished = max(bound, min(answer.bound, bounds[k])), finished and answer.finished
            if answer.rule is not None and problem.value(answer.rule) > value:
                best, value = answer, problem.value(answer.rule)
            control.report(best.rule, max(bound, bounds[k]) if seen == grid.subset_count else math.inf)
    return wm.Answer(best.rule, max(bound, value), bool(finished), best.notes)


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
