"""The terms that a table's features give."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from welmax_solvers.arrays import Floats, Ints
from welmax_solvers.linear.terms import MISSING, Indicator, Product, Term, Variable

FAR = 1e4
"""A number is measured from an origin of its own if its terms would be this many times their range."""


@dataclass(frozen=True, eq=False)
class Standardised:
    """`values` is (term − centre) / scale, in units that an outlier does not set."""

    values: Floats
    centre: float
    scale: float

    @classmethod
    def of(cls, term: Floats) -> "Standardised":
        sample = np.sort(term[:: len(term) // 256 + 1])
        centre = float(sample[len(sample) // 2])
        shifted, distances = term - centre, np.sort(np.abs(sample[sample != centre] - centre))
        scale = float(distances[len(distances) * 2 // 3] if len(distances) else np.abs(shifted).max()) or 1.0
        scale = max(scale, 1e-100 * float(np.abs(shifted).max()))
        shifted /= scale
        return cls(shifted, centre, scale)


class Feature:
    """One column's distinct values, and its terms of the first degree."""

    def __init__(self, X: Floats, index: int, kind: str, degree: int, sign: int) -> None:
        x = np.ascontiguousarray(X[:, index])
        ordered = np.sort(x)
        known = ordered[: np.searchsorted(ordered, np.nan)]
        self.x, self.kind, self.sign, self.gaps = x, kind, sign, len(known) < len(x)
        self.distinct = int(np.count_nonzero(known[1:] != known[:-1])) + bool(len(known))
        self.variable: Variable | None = None
        codes = [MISSING] if self.gaps and len(known) else []
        if kind == "category" and len(known):
            counts = np.bincount(known.astype(np.intp))
            codes = [int(code) for code in np.flatnonzero(counts) if code != counts.argmax()] + codes
        elif self.distinct > 1:
            median, width = float(known[(len(known) - 1) // 2]), float(known[-1]) - float(known[0])
            # A new origin would change what the sign of the first power means.
            far = (kind == "date" or abs(median) > width * FAR ** (1 / degree)) and not (sign and degree > 1)
            origin = _roundest(median, median - width / 2, median + width / 2) if far else 0.0
            low, high = known[(len(known) - 1) * 9 // 20], known[(len(known) - 1) * 11 // 20]
            self.variable = Variable(index, _roundest(median, low, high), origin)
        self.indicators = [Indicator(index, code) for code in codes]

    @cached_property
    def order(self) -> Ints:
        """The rows from the least value to the greatest, and then those where it is missing."""
        return np.argsort(self.x)


class Design:
    """The terms that each subset of the features gives rise to.

    Each of the `kinds` is "number", "date" or "category". Numbers and dates give their products up to
    `degree`. A category gives an indicator for each level but the most common, and a feature with gaps gives
    one for being missing. `signs` holds 1, -1 or 0 (free) for the coefficient of each number's first power.
    """

    def __init__(self, X: Floats, kinds: Sequence[str], degree: int, signs: Sequence[int]) -> None:
        self.X, self.degree = X, degree
        self.features = [Feature(X, j, kind, degree, signs[j]) for j, kind in enumerate(kinds)]
        self.useful = [j for j, each in enumerate(self.features) if each.variable or each.indicators]
        self._standardised: dict[Term, Standardised] = {}

    def terms(self, subset: Sequence[int]) -> list[Term]:
        features = [self.features[j] for j in sorted(subset)]
        variables = [feature.variable for feature in features if feature.variable]
        terms: list[Term] = [Product((variable,)) for variable in variables]
        for degree in range(2, self.degree + 1):
            for factors in itertools.combinations_with_replacement(variables, degree):
                # Over k distinct values, powers from the k-th on repeat the lower ones.
                if all(power < self.features[v.feature].distinct for v, power in Counter(factors).items()):
                    terms.append(Product(factors))
        return terms + [indicator for feature in features for indicator in feature.indicators]

    def finest(self, subset: Sequence[int]) -> tuple[Feature, list[Feature]]:
        """The number with the most distinct values (or failing any, a category), and the other features."""
        features = [self.features[j] for j in subset]
        finest = max(features, key=lambda feature: feature.distinct if feature.variable else 0)
        return finest, [feature for feature in features if feature is not finest]

    def most_terms(self, size: int) -> int:
        """An upper bound on the number of terms that `size` features give."""
        numbers = min(size, sum(feature.variable is not None for feature in self.features))
        indicators = sorted((len(feature.indicators) for feature in self.features), reverse=True)
        return math.comb(numbers + self.degree, self.degree) - 1 + sum(indicators[:size])

    def signs(self, terms: Sequence[Term]) -> list[int]:
        return [
            self.features[term.factors[0].feature].sign
            if isinstance(term, Product) and len(term.factors) == 1
            else 0
            for term in terms
        ]

    def standardised(self, term: Term) -> Standardised:
        known = self._standardised.get(term)
        if known is None:
            known = Standardised.of(term.values(self.X))
            # The others are too many to keep, and none recurs often.
            if isinstance(term, Product) and term.factors[0] == term.factors[-1]:
                self._standardised[term] = known
        return known


def _roundest(value: float, low: float, high: float) -> float:
    roundings = (float(f"{value:.{digits}e}") for digits in range(17))
    return 0.0 if low <= 0 <= high else next(each for each in roundings if low <= each <= high)
