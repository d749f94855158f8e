"""The training rows in their bins."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.cells.rule import MAX_CELLS, Axis, CellsRule
from welmax_solvers.arrays import Floats, Ints

if TYPE_CHECKING:
    from welmax_policies.cells import Cells

Subset = tuple[int, ...]


class Grid:
    """`axes` has the features with more than one bin, and `codes` their bins, axes × people."""

    def __init__(self, policy_class: "Cells", problem: wm.Problem) -> None:
        bins = policy_class.bins_by_column(problem.columns)
        self.axes: list[Axis] = []
        codes = np.empty(problem.X.T.shape, dtype=np.int32)
        for j, column in enumerate(problem.columns):
            x = np.ascontiguousarray(problem.X[:, j])
            if (axis := _axis(j, x, column, bins[j])).size > 1:
                codes[len(self.axes)] = axis.codes(x)
                self.axes.append(axis)
        self.codes = codes[: len(self.axes)]
        self.sizes = np.array([axis.size for axis in self.axes], dtype=np.intp)
        self.width = min(policy_class.max_features or len(self.axes), len(self.axes))
        self.subset_count = math.comb(len(self.axes), self.width)
        largest = sorted(self.axes, key=lambda axis: -axis.size)[: self.width]
        if math.prod(axis.size for axis in largest) > MAX_CELLS:
            raise wm.InputError(
                f"{policy_class} makes more than {MAX_CELLS:,} cells from {self.width} features, of which "
                f"{problem.columns[largest[0].feature].name!r} has the most bins, {largest[0].size:,}. "
                "List fewer features, use fewer bins, or set max_features."
            )

    def subsets(self) -> Iterator[Subset]:
        """Finer cells can copy coarser ones, so only the largest subsets need searching."""
        return itertools.combinations(range(len(self.axes)), self.width)

    def cells(self, subset: Subset) -> tuple[Ints, Ints]:
        """The occupied cells, as rows of bins, and each person's place among them."""
        flat, sizes = np.zeros(self.codes.shape[1], np.intp), self.sizes[list(subset)]
        for k in subset:
            flat *= self.sizes[k]
            flat += self.codes[k]
        occupied = np.bincount(flat) > 0
        strides = sizes.prod() // sizes.cumprod()
        return np.flatnonzero(occupied)[:, None] // strides % sizes, (np.cumsum(occupied) - 1).take(flat)

    def rule(self, subset: Subset, cells: Ints, arms: Ints) -> CellsRule:
        return CellsRule.of([self.axes[k] for k in subset], cells, arms)


def _axis(feature: int, x: Floats, column: wm.Column, bins: int | Sequence[float]) -> Axis:
    missing = bool(np.isnan(x).any())
    if column.categorical:
        return Axis(feature=feature, levels=len(column.levels), missing=missing)
    edges = _quantile_edges(x, column, bins) if isinstance(bins, int) else bins
    return Axis(feature=feature, edges=tuple(edges), missing=missing)


def _quantile_edges(x: Floats, column: wm.Column, bins: int) -> list[float]:
    """An edge just above each quantile; or between all values, where there are no more of them than bins."""
    ordered = np.sort(x)
    ordered = ordered[np.searchsorted(ordered, -np.inf, "right") : np.searchsorted(ordered, np.inf)]
    steps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(steps) >= bins:
        quantiles = -(-np.arange(1, bins) * len(ordered) // bins) - 1
        # Above the largest value an edge would part nothing, so there it goes just below.
        steps = steps[np.unique(np.minimum(np.searchsorted(steps, quantiles), len(steps) - 1))]
    return [column.between(ordered[step], ordered[step + 1]) for step in steps]
