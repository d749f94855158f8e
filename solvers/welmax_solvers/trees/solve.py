"""The best tree for arrays of features and gains."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from welmax_solvers.arrays import Floats
from welmax_solvers.monitor import Monitor
from welmax_solvers.trees import shallow
from welmax_solvers.trees.axes import EXACT_LEVELS, Axes, prepare
from welmax_solvers.trees.budget import BudgetSearch
from welmax_solvers.trees.cuts import Cuts
from welmax_solvers.trees.effort import Effort
from welmax_solvers.trees.search import Search
from welmax_solvers.trees.table import Instance
from welmax_solvers.trees.tree import NEVER, Node

_EXACT_LEVELS_BY_DEPTH = {1: 3, 2: 12}
"""With unordered axes, depth 1 needs no ordered ones, and depth 2 can afford more since only its root does."""

_QUICK, _WORTH_THREADS = 0.1, 0.01
"""In seconds. A quick search needs no early tree and no reports."""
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

    `budget` is a load of the same form, and the most that it may total. `root_features` lets an
    unconstrained search keep to the trees that first split one of those, and its bound with it.
    """
    # Giving each level its better arm finds the best subset only if nothing ties the levels together.
    unordered = min_leaf == 1 and budget is None
    levels = _EXACT_LEVELS_BY_DEPTH.get(depth, EXACT_LEVELS) if unordered else EXACT_LEVELS
    seen = X if depth else X[:, :0]
    axes = prepare(seen, categorical, gains, max_bins, levels, unordered, monitor.stopped, monitor.threads)
    skipped = () if unordered and depth == 1 else axes.partial
    all_features = depth == 0 or not monitor.stopped()
    depth = max(0, min(depth, len(X) // min_leaf - 1)) if len(axes) else 0

    def outcome(tree: Node | None, least: int, finished: bool = False) -> Outcome:
        bound = -np.inf if least >= NEVER else instance.bound(least)
        return Outcome(axes, tree, bound if all_features and not skipped else np.inf, finished, skipped)

    def tell(tree: Node | None, least: int) -> None:
        if report:
            report(outcome(tree, least))

    effort = Effort(axes, gains.shape[1], depth, not (unordered and skipped), budget is not None)
    cost = effort.on(axes.rows)
    quick = depth == 2 and cost.by_pairs and cost.seconds < _QUICK
    instance = Instance.of(axes, gains, depth, monitor.flag, merge=depth > 1 and not quick)
    ledger = instance.ledger(*budget) if budget else None
    if quick:
        threads = monitor.threads if cost.seconds > _WORTH_THREADS else 1
        tree, least = shallow.two_levels(instance.uncoded, Cuts.of(axes), min_leaf, ledger, threads)
    elif ledger and depth <= 1:
        tree, least = shallow.one_level(instance.uncoded, axes, min_leaf, ledger)
    else:
        cost = effort.on(instance.axes.rows)
        cuts = Cuts.of(instance.axes) if cost.by_pairs else None
        search = Search(instance.table, instance.order, depth, min_leaf, cuts)
        roots = np.flatnonzero(np.isin(axes.feature, root_features)).tolist() if root_features else None
        with _warning_if_long(cost.seconds, monitor, _advice(axes, depth, max_bins)):
            if ledger:
                tree, least = BudgetSearch(search, instance.axes, ledger).run(monitor.threads, tell)
            else:
                tree, least = search.run(monitor.threads, tell, roots)
    return outcome(tree, least, all_features and (depth == 0 or not monitor.stopped()))


@contextlib.contextmanager
def _warning_if_long(seconds: float, monitor: Monitor, advice: str) -> Iterator[None]:
    """The estimate is rough, so wait a little before saying anything."""
    warning = threading.Timer(_PATIENCE, monitor.say, [advice])
    if min(seconds / monitor.threads, monitor.remaining()) > _HOUR:
        warning.start()
    try:
        yield
    finally:
        warning.cancel()


def _advice(axes: Axes, depth: int, max_bins: int | None) -> str:
    bins = "" if axes.sizes.max(initial=0) <= 8 else "lower max_bins, " if max_bins else "set max_bins=16, "
    return (
        f"Proving the best tree of depth {depth} may take hours. Lower depth, {bins}list fewer features, "
        "or set time_limit. Ctrl-C stops with the best tree so far."
    )
