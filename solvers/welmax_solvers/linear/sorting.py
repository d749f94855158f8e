"""Subsets of the features that sorting can solve or bound."""

import math
from dataclasses import dataclass

import numpy as np

from welmax_solvers.linear.passes import sweep
from welmax_solvers.linear.points import Points, group
from welmax_solvers.linear.separate import separate
from welmax_solvers.linear.terms import Design, Floats, Product, Score

Subset = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Visit:
    """The best that a subset gave, and a floor on its costs if more may be had from it."""

    subset: Subset
    cost: float = math.inf
    score: Score | None = None
    floor: float = math.inf


def shortcut(design: Design, subset: Subset, costs: Floats, room: Floats, step: float) -> Visit:
    """Bound a subset by sorting, and solve it if the bound's assignment is one that a score can make.

    Whatever the score, those alike in all features but one are split by a threshold on that one, and
    always in the same direction. Letting each such group choose its own threshold gives a bound.
    """
    (swept, others), people = design.finest(subset), costs.shape[1]
    straight = swept.variable is not None and (design.degree == 1 or (swept.distinct == 2 and not others))
    if straight and not others and not swept.gaps:
        return _one_number(design, subset, costs, room, step)
    if math.prod(each.distinct + each.gaps for each in others) > people // 4:
        return Visit(subset, floor=-math.inf)
    extra = [swept.x] if not straight else [np.isnan(swept.x) * 1.0] if swept.gaps else []
    groups, first = group([feature.x for feature in others] + extra, people)
    floor, treated = math.inf, np.empty(people, np.bool_)
    for sign in (swept.sign,) if swept.sign else (1, -1):
        chosen = np.empty(people, np.bool_)
        cost = sweep(swept.order, swept.x, groups, len(first), costs[0], float(sign), chosen)
        floor, treated = (cost, chosen) if cost < floor - step else (floor, treated)
    if floor - step <= room[0] and np.all(costs[1:] @ treated <= room[1:]):
        points = Points(design, subset, costs)
        w = separate(points.table[: points.dims] * points.sides(treated)) if points.count else None
        if w is not None:
            return Visit(subset, floor, points.score(w))
    return Visit(subset, floor=floor - step)


def _one_number(design: Design, subset: Subset, costs: Floats, room: Floats, step: float) -> Visit:
    """Try every threshold, however close the values."""
    feature = design.features[subset[0]]
    assert feature.variable
    x, below = feature.x[feature.order] - feature.variable.origin, costs[:, feature.order].cumsum(axis=1)
    best = Visit(subset)
    for sign in (feature.sign,) if feature.sign else (1, -1):
        spent = below[:, -1:] - below[:, :-1] if sign > 0 else below[:, :-1]
        fits = (x[:-1] < x[1:]) & np.all(spent[1:] <= room[1:, None], axis=0)
        cost = np.where(fits, spent[0], np.inf)
        if cost.min() < best.cost - step:
            cut = np.flatnonzero(cost <= cost.min() + step / 4)[-1 if sign > 0 else 0]
            threshold = float(x[cut] if sign > 0 else -x[cut + 1])
            score = Score((Product((feature.variable,)),), (float(sign),), threshold)
            best = Visit(subset, cost[cut], score)
    return best
