"""The chance of treatment, which the CATE network takes as given."""

import warnings
from dataclasses import dataclass

import numpy as np

from welmax_amc.estimators.bridge import Model, fit_model
from welmax_amc.estimators.inputs import Floats
from welmax_amc.estimators.products import Products
from welmax_amc.networks import shipped_network

OVERLAP = 0.1  # an estimated chance of either arm is at least this times the arm's overall share
FEW_ROWS = 10  # up to this many, the propensity is taken as constant


@dataclass(frozen=True)
class Propensity:
    model: Model | None  # None where it is known to be the same for everyone
    low: float
    high: float
    fitted: Floats  # at the training rows

    def predict(self, X: Floats) -> Floats:
        if self.model is None:
            return np.full(len(X), self.low)
        return self.model.predict(X).clip(self.low, self.high)


def known_propensity(X: Floats, known: Floats, weights: Floats, *, search: bool) -> Propensity:
    """One that varies is fitted all the same, because the arms' means need it at new points."""
    low, high = known.min(), known.max()
    return Propensity(_regress(X, known, weights, search) if low < high else None, low, high, known)


def estimated_propensity(X: Floats, treated: Floats, weights: Floats, *, search: bool) -> Propensity:
    model = _regress(X, treated, weights, search)
    estimate, share = model.predict(X), np.average(treated, weights=weights)
    if np.mean((estimate < OVERLAP * share) | (1 - estimate < OVERLAP * (1 - share))) > 0.5:
        warnings.warn(
            "The features all but decide the treatment, so the data says little about its effect.",
            stacklevel=3,
        )
    # Few rows are easily separated by chance, which would leave nothing to estimate the effect from,
    # so with few the bounds close in on the treated share.
    overlap = min(1, max(OVERLAP, FEW_ROWS / len(X)))
    low, high = overlap * share, 1 - overlap * (1 - share)
    return Propensity(model, low, high, estimate.clip(low, high))


def _regress(X: Floats, target: Floats, weights: Floats, search: bool) -> Model:
    network = shipped_network("regression")
    return fit_model(network, X, target, Products.none(X), search=search, weights=weights)
