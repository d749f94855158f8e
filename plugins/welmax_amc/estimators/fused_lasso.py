"""The fused lasso additive model of Petersen, Witten and Simon (2016), tuned by cross-validation."""

from typing import Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin

from welmax_amc.estimators.inputs import Floats, query_data, shuffled_folds, training_data

PATH = np.geomspace(1, 1e-3, 30)  # shares of the smallest penalty that gives a constant fit
PATIENCE = 3  # the search stops this many penalties past its best
TOLERANCE = 1e-3  # of the outcome's standard deviation
MAX_SWEEPS = 200


class FusedLassoAdditive(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises half the mean squared error plus `penalty_` times the components' total variation."""

    def __init__(self, folds: int = 5, random_state: int | None = 0) -> None:
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = training_data(self, X, y)
        splits = shuffled_folds(self.folds, len(y), self.random_state).split(X)
        folds = [(Backfit(X[train], y[train]), X[test], y[test]) for train, test in splits]
        self.model_ = Backfit(X, y)
        penalties = PATH * self.model_.largest_penalty()
        errors: list[float] = []
        for penalty in penalties:
            errors.append(
                sum(np.square(fold.solve(penalty).predict(rows) - truth).sum() for fold, rows, truth in folds)
            )
            if len(errors) > np.argmin(errors) + PATIENCE:
                break
        for self.penalty_ in penalties[: np.argmin(errors) + 1]:
            self.model_.solve(self.penalty_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        X = query_data(self, X)
        return self.model_.predict(X)


class Backfit:
    """A level for each distinct value of each feature. Each solve starts from the one before."""

    def __init__(self, X: Floats, y: Floats) -> None:
        self.knots, codes = zip(*(np.unique(column, return_inverse=True) for column in X.T), strict=True)
        self.codes = np.array(codes)
        self.starts = np.cumsum([0, *map(len, self.knots)])
        self.levels = np.zeros(self.starts[-1])
        self.mean, self.spread = float(y.mean()), float(y.std())
        self.residual = y - self.mean

    def largest_penalty(self) -> float:
        largest = max(np.abs(np.bincount(code, self.residual).cumsum()).max() for code in self.codes)
        return float(largest / len(self.residual))

    def solve(self, penalty: float, tolerance: float = TOLERANCE) -> Self:
        rows = len(self.residual)
        _backfit(self.codes, self.starts, self.levels, self.residual, penalty * rows, tolerance * self.spread)
        return self

    def predict(self, X: Floats) -> Floats:
        prediction = np.full(len(X), self.mean)
        for column, knots, start in zip(X.T, self.knots, self.starts, strict=False):
            prediction += np.interp(column, knots, self.levels[start : start + len(knots)])
        return prediction


@njit(nogil=True)  # type: ignore[untyped-decorator]
def _backfit(
    codes: NDArray[np.intp],
    starts: NDArray[np.intp],
    levels: Floats,
    residual: Floats,
    penalty: float,
    tolerance: float,
) -> None:
    """Refit one feature at a time, in place, until a sweep moves the fit by less than `tolerance`."""
    for _ in range(MAX_SWEEPS):
        moved = 0.0
        for feature, code in enumerate(codes):
            own = levels[starts[feature] : starts[feature + 1]]
            counts, sums = np.zeros(len(own)), np.zeros(len(own))
            for row, knot in enumerate(code):
                counts[knot] += 1
                sums[knot] += residual[row] + own[knot]
            fitted = _fuse(sums, counts, penalty)
            for row, knot in enumerate(code):
                change = fitted[knot] - own[knot]
                residual[row] -= change
                moved += change * change
            for knot in range(len(own)):
                own[knot] = fitted[knot]
        if moved <= tolerance**2 * len(residual):
            return


@njit(nogil=True)  # type: ignore[untyped-decorator]
def _fuse(sums: Floats, counts: Floats, penalty: float) -> Floats:
    """The one-dimensional fused lasso of `sums / counts`, by dynamic programming in linear time.

    The best cost so far, as a function of the current level, has a piecewise linear derivative. Its
    bends are kept in a deque, each with the change that it makes to the slope and to the offset.
    """
    size = len(sums)
    bend, slopes, offsets = np.empty(2 * size), np.empty(2 * size), np.empty(2 * size)
    floor, ceiling = np.empty(size), np.empty(size)
    first, last = size, size - 1
    for k in range(size):
        inherited = penalty if k else 0.0
        limit = penalty if k < size - 1 else 0.0
        # Where the derivative passes ±penalty, jumping to the next level is cheaper than following it.
        slope, offset = counts[k], -sums[k] - inherited
        while first <= last and slope * bend[first] + offset < -limit:
            slope, offset, first = slope + slopes[first], offset + offsets[first], first + 1
        floor[k] = (-limit - offset) / slope
        top_slope, top_offset = counts[k], -sums[k] + inherited
        while first <= last and top_slope * bend[last] + top_offset > limit:
            top_slope, top_offset, last = top_slope - slopes[last], top_offset - offsets[last], last - 1
        ceiling[k] = (limit - top_offset) / top_slope
        first, last = first - 1, last + 1
        bend[first], slopes[first], offsets[first] = floor[k], slope, offset + limit
        bend[last], slopes[last], offsets[last] = ceiling[k], -top_slope, limit - top_offset
    for k in range(size - 2, -1, -1):
        floor[k] = min(max(floor[k + 1], floor[k]), ceiling[k])
    return floor
