"""The network, stacked with three classical regressions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import welmax as wm
from welmax_amc.estimators.fused_lasso import FusedLassoAdditive
from welmax_amc.estimators.inputs import Floats, query_data, shuffled_folds, training_data
from welmax_amc.estimators.regressor import AMCRegressor
from welmax_amc.networks import Network
from welmax_amc.networks.storage import FilePath

MIN_ROWS = 10  # each training fold must bear the members' own five folds


class AMCStack(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The average of AMC, OLS, the lasso and the fused lasso that predicts best out of fold.

    After a fit, `weights_` holds each member's weight by name. They are non-negative and sum to one.
    """

    def __init__(
        self, network: Network | FilePath | None = None, folds: int = 10, random_state: int | None = 0
    ) -> None:
        self.network = network
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = training_data(self, X, y)
        if len(y) < MIN_ROWS:
            raise wm.InputError(f"Stacking needs {MIN_ROWS} rows, not {len(y)} sample(s). Use AMCRegressor.")
        folds = list(shuffled_folds(self.folds, len(y), self.random_state).split(X))
        members = self._members()
        errors = np.column_stack(
            [cross_val_predict(member, X, y, cv=folds) - y for member in members.values()]
        )
        self.weights_ = dict(zip(members, convex_weights(errors).tolist(), strict=True))
        self.members_ = {
            name: member.fit(X, y) for name, member in members.items() if self.weights_[name] > 0
        }
        return self

    def predict(self, X: ArrayLike) -> Floats:
        X = query_data(self, X)
        parts = (self.weights_[name] * member.predict(X) for name, member in self.members_.items())
        return sum(parts, np.zeros(len(X)))

    def _members(self) -> dict[str, Any]:
        lasso = LassoCV(alphas=30, cv=shuffled_folds(5, MIN_ROWS, self.random_state), max_iter=10_000)
        return {
            "amc": AMCRegressor(self.network),
            "ols": make_pipeline(StandardScaler(), LinearRegression()),
            "lasso": make_pipeline(StandardScaler(), lasso),
            "fused_lasso": FusedLassoAdditive(random_state=self.random_state),
        }


def convex_weights(errors: Floats) -> Floats:
    """The w ≥ 0 with Σw = 1 that minimises ‖errors @ w‖.

    Asking least squares for Σw ≈ 1 gets the length of w wrong but its direction right.
    """
    system = np.vstack([errors / (np.linalg.norm(errors) or 1), np.ones(errors.shape[1])])
    weights: Floats = nnls(system, np.append(np.zeros(len(errors)), 1))[0]
    return weights / float(weights.sum())
