"""The best tree for arrays of features and gains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from welmax_solvers.monitor import Monitor
from welmax_solvers.trees.axes import Axes, Floats, prepare
from welmax_solvers.trees.search import Search, few_cuts
from welmax_solvers.trees.table import Instance
from welmax_solvers.trees.tree import Node


@dataclass(frozen=True)
class Outcome:
    axes: Axes
    tree: Node | None
    bound: float
    finished: bool


def solve(
    X: Floats,
    categorical: Sequence[bool],
    gains: Floats,
    monitor: Monitor,
    depth: int,
    min_leaf: int = 1,
    max_bins: int | None = None,
    report: Callable[[Outcome], None] | None = None,
) -> Outcome:
    axes = prepare(X, categorical, gains, max_bins, unordered=min_leaf == 1, stopped=monitor.stopped)
    instance = Instance.of(axes, gains, depth, monitor.flag)
    if not len(axes):
        losses = instance.table.loss.sum(axis=0)
        return Outcome(axes, int(losses.argmin()), instance.bound(int(losses.min())), True)
    cuts = few_cuts(instance.table, instance.order, depth) if depth > 1 and not axes.partial else None
    search = Search(instance.table, instance.order, depth, min_leaf, cuts)
    tree, least = search.run(monitor.threads)
    return Outcome(axes, tree, instance.bound(least), not monitor.stopped())
