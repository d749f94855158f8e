"""The conditional average treatment effect by a trained network."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

import welmax as wm
from welmax_amc.estimators.bridge import fit_model, open_network, outcome_range
from welmax_amc.estimators.inputs import Floats, per_row, query_data, training_data
from welmax_amc.estimators.products import Products
from welmax_amc.estimators.propensity import estimated_propensity, known_propensity
from welmax_amc.networks import Network
from welmax_amc.networks.storage import FilePath


class AMCCate(BaseEstimator):  # type: ignore[misc]
    """How the effect of a 0/1 treatment varies with the features, which must hold every confounder.

    `network` is a weights file or a trained network, and by default the shipped one. With `interactions`,
    products of two features that the residuals clearly call for are added as features.

    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(400, 3)), rng.random(400) < 0.5
    >>> model = AMCCate().fit(X, X[:, 1] + treated * (1 + X[:, 0]), treatment=treated)
    >>> model.predict([[1, 0, 0]]).round(1)
    array([2.])
    """

    def __init__(self, network: Network | FilePath | None = None, interactions: bool = True) -> None:
        self.network = network
        self.interactions = interactions

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        treatment: ArrayLike,
        propensity: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`propensity` is P(treated), for all rows or for each. If it is None, it is estimated."""
        X, y = training_data(self, X, y)
        network = open_network(self.network, "cate")
        weights = per_row(1 if sample_weight is None else sample_weight, "sample_weight", len(y))
        if (weights < 0).any() or not weights.any():
            raise wm.InputError("sample_weight must not be negative, nor zero for every row.")
        used = weights > 0
        treated = per_row(treatment, "treatment", len(y))[used]
        if set(np.unique(treated)) != {0, 1}:
            raise wm.InputError(
                "treatment must be 0 or 1 (or False or True), with both among the rows that have weight. "
                'For labelled arms pass, say, treatment=(arm == "offered").'
            )
        known = None if propensity is None else per_row(propensity, "propensity", len(y))[used]
        if known is not None and not ((known > 0) & (known < 1)).all():
            raise wm.InputError(
                "propensity must lie strictly between 0 and 1. Drop rows that had no chance of an arm."
            )
        X, y, weights = X[used], y[used], weights[used] / weights.max()

        if known is None:
            self.propensity_ = estimated_propensity(X, treated, weights, search=self.interactions)
        else:
            self.propensity_ = known_propensity(X, known, weights, search=self.interactions)
        # A product that drives the treatment may be a confounder, so the outcome's fit starts with it.
        products = self.propensity_.model.products if self.propensity_.model else Products.none(X)
        self.model_ = fit_model(
            network,
            X,
            y,
            products,
            search=self.interactions,
            treatment=treated,
            propensity=self.propensity_.fitted,
            weights=weights,
        )
        self.range_ = outcome_range(y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The expected outcome with the treatment, less that without."""
        X = query_data(self, X)
        low, high = self.range_
        return np.clip(self.model_.predict(X), low - high, high - low)

    def predict_outcomes(self, X: ArrayLike) -> Floats:
        """The expected outcome without the treatment and with it, as two columns."""
        X = query_data(self, X)
        mean, effect = self.model_.parts(X)
        untreated = mean - self.propensity_.predict(X) * effect
        # Move both means into the outcome's range together, so that they still differ by the effect.
        low, high = self.range_
        effect = effect.clip(low - high, high - low)
        untreated = untreated.clip(low - np.minimum(effect, 0), high - np.maximum(effect, 0))
        return np.column_stack([untreated, untreated + effect]).clip(low, high)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
