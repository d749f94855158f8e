"""The CATE network as an outcome model for `welmax.learn`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import welmax as wm
import welmax_amc

Floats = NDArray[np.float64]

TREES = 50
ROWS_PER_TREE = 10_000


class AMCLearner(wm.Learner):
    """Fits each arm against the baseline, then a forest to the residuals, where interactions are left.

    The forest is weighted by how well it predicts them out of bag, so an additive truth switches it off.
    """

    name = "amc"

    def declines(self, design: str) -> str | None:
        if design == "continuous":
            return "it compares arms with a baseline, and a continuous treatment has no arms"
        return None

    def fit(self, X: Floats, y: Floats, treatment: NDArray[np.intp], weights: Floats) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        self.pairs, self.pair_weights = [], []
        for arm in range(1, treatment.max() + 1):
            rows = np.isin(treatment, (0, arm))
            model = welmax_amc.AMCCate().fit(
                X[rows], y[rows], treatment[rows] == arm, sample_weight=weights[rows]
            )
            self.pairs.append(model)
            self.pair_weights.append(weights[rows].sum())

        used = weights > 0
        X, y, treatment, weights = X[used], y[used], treatment[used], weights[used]
        residual = y - self._additive(X)[np.arange(len(y)), treatment]
        # Trees work in single precision, which raw features in any unit might not survive.
        self.centre, self.span = np.median(X, axis=0), np.ptp(X, axis=0) + (np.ptp(X, axis=0) == 0)
        self.forest: Any = ExtraTreesRegressor(
            TREES,
            min_samples_leaf=5,
            bootstrap=True,
            max_samples=min(len(y), ROWS_PER_TREE),
            oob_score=True,
            random_state=0,
        ).fit(self._with_arm(X, treatment), residual)
        guess = self.forest.oob_prediction_
        self.forest_weight = np.clip((weights * guess) @ residual / ((weights * guess) @ guess or 1), 0, 1.5)
        return self

    def predict(self, X: Floats) -> Floats:
        outcomes = self._additive(X)
        if self.forest_weight > 0:
            for arm in range(outcomes.shape[1]):
                outcomes[:, arm] += self.forest_weight * self.forest.predict(
                    self._with_arm(X, np.full(len(X), arm))
                )
        return outcomes

    def _additive(self, X: Floats) -> Floats:
        """Every pair estimates the baseline's outcome, so those estimates are averaged."""
        outcomes = np.array([pair.predict_outcomes(X) for pair in self.pairs])
        return np.column_stack(
            [np.average(outcomes[..., 0], axis=0, weights=self.pair_weights), *outcomes[..., 1]]
        )

    def _with_arm(self, X: Floats, arm: NDArray[np.intp]) -> Floats:
        return np.column_stack(
            [((X - self.centre) / self.span).clip(-1, 1), np.eye(len(self.pairs) + 1)[arm, 1:]]
        )
