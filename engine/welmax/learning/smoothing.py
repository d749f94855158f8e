"""Rewards with most of their noise regressed away."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from welmax.arrays import Floats
from welmax.contract.control import Control
from welmax.contract.features import Features
from welmax.nuisance.matrix import Matrix
from welmax.nuisance.models import Models
from welmax.study.observations import Observations

RAW_SHARE = 0.25
"""How much of the residual is kept, so that sharp edges which the regression blurs still show."""


def expected_gains(
    features: Features, data: Observations, rewards: Floats, noise: Floats, models: Models, at: Features
) -> Iterator[Floats]:
    """Arm by arm, the expected gain over the baseline for the people `at`. Noisy rows count for less."""
    matrix = Matrix(features.values, features.columns)
    data = replace(data, X=matrix(features.values), weights=data.weights / noise)
    X = data.X if at is features else matrix(at.values)
    yield np.zeros(len(X))
    for gain in (rewards[:, 1:] - rewards[:, :1]).T:
        yield models.defaults().regression(data, gain)(X)


def smooth(
    features: Features, data: Observations, rewards: Floats, noise: Floats, models: Models, control: Control
) -> Floats:
    """The arms that time does not allow for stay raw."""
    gains = rewards - rewards[:, :1]
    trust = RAW_SHARE / noise / np.mean(1 / noise)
    for arm, expected in enumerate(expected_gains(features, data, rewards, noise, models, features)):
        gains[:, arm] = expected + trust * (gains[:, arm] - expected)
        if control.stopped():
            break
    return gains
