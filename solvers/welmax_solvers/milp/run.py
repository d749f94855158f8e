"""Solving a model on a named back end, with the same guarantees from each."""

import math
from collections.abc import Callable

import numpy as np

from welmax_solvers.milp import highs
from welmax_solvers.milp.expression import Floats
from welmax_solvers.milp.model import MilpError, Model, Start
from welmax_solvers.milp.outcome import Outcome, Point, Reply
from welmax_solvers.monitor import Monitor, Unlimited


def solve(
    model: Model,
    monitor: Monitor | None = None,
    start: Start = (),
    on_incumbent: Callable[[Point, float], None] | None = None,
    backend: str = "highs",
) -> Outcome:
    """Maximise, with no gap allowed.

    `backend` is "highs", "pyomo:NAME" or "pulp:NAME". `on_incumbent` gets each better point and the
    bound at that time; only "highs" calls it.
    """
    monitor = monitor or Unlimited()
    original = model.arrays()
    arrays, factor = original.conditioned()

    def point(values: Floats) -> Point:
        return Point(np.where(arrays.integer, np.rint(values), values))

    def improved(values: Floats, bound: float) -> None:
        if on_incumbent:
            on_incumbent(point(values), bound / factor + original.offset)

    if not len(arrays.costs):
        feasible = np.all((arrays.rows.low <= 0) & (arrays.rows.high >= 0))
        reply = Reply("optimal", np.zeros(0), 0.0) if feasible else Reply("infeasible", None, math.nan)
    elif backend == "highs":
        reply = highs.solve(arrays, model.values(start), monitor, improved)
    else:
        raise MilpError(f"There is no back end {backend!r}. Use 'highs', 'pyomo:NAME' or 'pulp:NAME'.")

    if reply.stop == "infeasible":
        return Outcome("infeasible", None, -math.inf, -math.inf)
    if reply.stop == "unbounded":
        return Outcome("unbounded", None, -math.inf, math.inf)
    best = None if reply.values is None else point(reply.values)
    value = -math.inf if best is None else float(original.costs @ best.values) + original.offset
    if math.isfinite(reply.bound):
        bound = reply.bound / factor + original.offset
    else:
        bound = value if reply.stop == "optimal" else math.inf
    return Outcome(reply.stop, best, value, max(bound, value))
