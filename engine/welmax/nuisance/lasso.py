"""An adaptive lasso whose penalties come from each term's robust standard error, so it needs no tuning."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import lasso_path

from welmax.arrays import Floats, Ints, blocks

PASSES = 3
RIDGE = 1e-4


@dataclass(frozen=True)
class Line:
    intercept: float
    slopes: Floats


class Lasso:
    """Holds one set of rows, to fit any number of targets on them."""

    def __init__(self, terms: Floats, hurdles: Floats, weights: Floats, clusters: Ints | None) -> None:
        self._shares = weights / weights.sum()
        self._means = self._shares @ terms
        self._terms = terms
        self._gram = np.zeros((terms.shape[1],) * 2)
        self._squares = np.empty(terms.shape, dtype=np.float32, order="F")
        for block in blocks(len(terms)):
            # Single precision within a block errs far less than the ridge below adds.
            scaled = (terms[block] - self._means).astype(np.float32)
            scaled *= np.sqrt(self._shares[block, None], dtype=np.float32)
            self._gram += scaled.T @ scaled
            self._squares[block] = np.square(scaled, out=scaled)
        self._variances = np.diag(self._gram).copy()
        # A trace of ridge keeps duplicate and constant terms harmless.
        self._gram[np.diag_indices_from(self._gram)] += RIDGE * self._variances + 1e-9
        self._hurdles = hurdles
        self._clusters = clusters

    def fit(self, y: Floats) -> Line:
        mean = float(self._shares @ y)
        spread = float(np.sqrt(self._shares @ (y - mean) ** 2))
        slopes = np.zeros(len(self._gram))
        if spread <= 1e-12 * abs(mean) or len(y) < 8:
            return Line(mean, slopes)
        target = (y - mean) / spread
        moments = (self._shares * target) @ self._terms
        residuals = target
        for _ in range(PASSES):
            penalties = self._hurdles * self._errors(residuals, int(np.count_nonzero(slopes)))
            # Terms that proved large are shrunk less in the next pass.
            penalties *= penalties / (penalties + np.abs(slopes) * self._variances)
            slopes = self._solve(moments, penalties, slopes)
            if not slopes.any():
                break
            residuals = target - self._terms @ slopes + self._means @ slopes
        return Line(mean - spread * float(self._means @ slopes), spread * slopes)

    def _errors(self, residuals: Floats, fitted: int) -> Floats:
        """The standard error of each term's covariance with the residuals."""
        n, weighted = len(residuals), self._shares * residuals
        variance = ((weighted * residuals).astype(np.float32) @ self._squares).astype(np.float64)
        if self._clusters is not None:
            summing = sparse.csr_array((weighted, (self._clusters, np.arange(n))))
            by_cluster = summing @ self._terms - np.outer(summing.sum(axis=1), self._means)
            variance = np.maximum(variance, np.square(by_cluster).sum(axis=0))
        # The robust formula is too hopeful for a term that few rows carry.
        variance = np.maximum(variance, 0.5 * (weighted @ weighted) * self._variances)
        return np.asarray(np.sqrt(variance * n / max(1, n - 2 * fitted)) + 1e-7)

    def _solve(self, moments: Floats, penalties: Floats, start: Floats) -> Floats:
        if not start.any() and np.all(np.abs(moments) <= penalties):
            return start
        # Given the Gram matrix, X and y serve only for their shape and for the target's norm, which is 1.
        with config_context(skip_parameter_validation=True):  # it would take longer than the solve
            _, path, _ = lasso_path(
                np.empty((1, len(start))),
                np.ones(1),
                alphas=[1.0],
                precompute=self._gram / np.outer(penalties, penalties),
                Xy=moments / penalties,
                coef_init=start * penalties,
                check_input=False,
                max_iter=100_000,
                tol=1e-4,
            )
        return np.asarray(path[:, 0] / penalties)
