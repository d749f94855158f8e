"""Rewards with most of their noise regressed away."""

from collections.abc import Callable

import numpy as np

from welmax.arrays import Floats
from welmax.contract.features import Features
from welmax.nuisance.default import fit_means
from welmax.nuisance.matrix import Matrix
from welmax.study.observations import Observations

RAW_SHARE = 0.25
"""How much of the residual is kept, so that sharp edges which the regression blurs still show."""


def fit_gains(
    features: Features, data: Observations, rewards: Floats, noise: Floats
) -> Callable[[Floats], Floats]:
    """Each arm's expected gain over the baseline, given the features. Noisy rows count for less."""
    matrix = Matrix(features.values, features.columns)
    X, weights = matrix(features.values), data.weights / noise
    none = np.zeros(len(X), dtype=np.intp)
    models = [
        fit_means(
            Observations(X, gain, data.treatment, none, None, weights / weights.mean(), data.clusters), 1
        )
        for gain in (rewards[:, 1:] - rewards[:, :1]).T
    ]

    def predict(values: Floats) -> Floats:
        X = matrix(values)
        return np.hstack([np.zeros((len(X), 1)), *(model(X) for model in models)])

    return predict


def smooth(features: Features, data: Observations, rewards: Floats, noise: Floats) -> Floats:
    expected = fit_gains(features, data, rewards, noise)(features.values)
    trust = RAW_SHARE / noise / np.mean(1 / noise)
    return np.asarray(expected + trust[:, None] * (rewards - rewards[:, :1] - expected))
