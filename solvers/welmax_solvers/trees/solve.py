"""The best tree for arrays of features and gains."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from welmax_solvers.monitor import Monitor
from welmax_solvers.trees.axes import EXACT_LEVELS, Axes, Floats, prepare
from welmax_solvers.trees.budget import BudgetSearch
from welmax_solvers.trees.effort import Effort
from welmax_solvers.trees.search import Search
from welmax_solvers.trees.table import Instance
from welmax_solvers.trees.tree import NEVER, Node

SHALLOW_EXACT_LEVELS = 12
"""Where only the root needs ordered axes, a category can have this many levels and all its subsets."""

_HOUR, _PATIENCE = 3600, 3


@dataclass(frozen=True)
class Outcome:
    axes: Axes
    tree: Node | None
    bound: float
    """No feasible tree gains more."""
    finished: bool = False
    skipped: tuple[int, ...] = ()
    """The categories whose subsets were not all searched. The bound holds for those too."""


def solve(
    X: Floats,
    categorical: Sequence[bool],
    gains: Floats,
    monitor: Monitor,
    *,
    depth: int,
    min_leaf: int = 1,
    max_bins: int | None = None,
    budget: tuple[Floats, float] | None = None,
    root_features: range | None = None,
    report: Callable[[Outcome], None] | None = None,
) -> Outcome:
    """Maximise the total of `gains`, rows × arms and zero for arm 0, over the arms that a tree assigns.

    `budget` is a load of the same form, and the most that it may total. `root_features` narrows an
    unconstrained search to a part of the class, and its bound with it.
    """
    unordered = min_leaf == 1 and budget is None
    levels = EXACT_LEVELS if depth > 2 or not unordered else SHALLOW_EXACT_LEVELS if depth == 2 else 3
    axes = prepare(
        X if depth else X[:, :0],
        categorical,
        gains,
        max_bins,
        levels,
        unordered,
        monitor.stopped,
        monitor.threads,
    )
    skipped = () if unordered and depth == 1 else axes.partial
    covered = not skipped and not (depth and monitor.stopped())
    depth = min(depth, len(X) // min_leaf - 1) if len(axes) and len(X) >= min_leaf else 0
    instance = Instance.of(axes, gains, depth, monitor.flag)
    effort = Effort(instance, axes.sizes.tolist(), depth, not (unordered and skipped))
    search = Search(instance.table, instance.order, depth, min_leaf, effort.cuts())

    def outcome(tree: Node | None, least: int, finished: bool = False) -> Outcome:
        bound = np.inf if not covered else -np.inf if least >= NEVER else instance.bound(least)
        return Outcome(axes, tree, bound, finished, skipped)

    tell = report and (lambda tree, least: report(outcome(tree, least)))
    warning = threading.Timer(_PATIENCE, monitor.say, [_advice(axes, depth, max_bins)])
    if min(effort.seconds / monitor.threads, monitor.remaining()) > _HOUR:
        warning.start()
    try:
        if budget:
            tree, least = BudgetSearch(instance, search, *budget).run(monitor.threads, tell)
        else:
            roots = (
                None
                if root_features is None
                else np.flatnonzero(np.isin(axes.feature, root_features)).tolist()
            )
            tree, least = search.run(monitor.threads, tell, roots)
    finally:
        warning.cancel()
    return outcome(tree, least, (depth == 0 and covered) or not monitor.stopped())


def _advice(axes: Axes, depth: int, max_bins: int | None) -> str:
    bins = "" if axes.sizes.max(initial=0) <= 8 else "lower max_bins, " if max_bins else "set max_bins=16, "
    return (
        f"Proving the best tree of depth {depth} may take hours. Lower depth, {bins}list fewer features, "
        "or set time_limit. Ctrl-C stops with the best tree so far."
    )
