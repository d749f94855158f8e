"""What both solvers do before and after a search: lay out the terms, and tidy the score that was found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_solvers.arrays import Bools, Floats
from welmax_solvers.linear.design import Design
from welmax_solvers.linear.terms import Score

if TYPE_CHECKING:
    from welmax_policies.linear import Linear

STEP = wm.TOLERANCE / 8
"""The least improvement that counts, as a share of the problem's scale."""

MAX_TERMS = 100
MAX_SIZE = 1e140
"""The largest term. Its square must be a number."""


def design_for(policy_class: "Linear", problem: wm.Problem) -> Design:
    degree, columns = policy_class.degree, problem.columns
    design = Design(problem.X, [column.kind for column in columns], degree, _signs(policy_class, columns))
    terms = design.most_terms(policy_class.max_features or len(columns))
    if terms > MAX_TERMS:
        raise wm.InputError(
            f"{policy_class} would have up to {terms:,} terms in a score, and the limit is {MAX_TERMS}. Lower the "
            "degree, set max_features, or leave out features (a category is a term for each level)."
        )
    for column, feature in zip(columns, design.features, strict=True):
        if feature.variable and np.nanmax(np.abs(feature.x)) > MAX_SIZE ** (1 / degree):
            raise wm.InputError(f"{column.name!r} holds numbers too large for {policy_class}. Rescale it.")
    return design


def _signs(policy_class: "Linear", columns: Sequence[wm.Column]) -> list[int]:
    given, names = policy_class.signs or (), [column.name for column in columns]
    if given and not isinstance(given, Mapping) and len(given) != len(names):
        raise wm.InputError(
            f"{policy_class} has {len(given)} signs for {len(names)} features. Give one for each, or a dict by name."
        )
    signs = dict(given) if isinstance(given, Mapping) else dict(zip(names, given, strict=False))
    for name, sign in signs.items():
        if name not in names:
            raise wm.InputError(f"signs names {name!r}, which is not a feature. Choose from {names}.")
        if sign and columns[names.index(name)].categorical:
            raise wm.InputError(f"{name!r} holds categories, which have no direction. Take it out of signs.")
    return [signs.get(name, 0) for name in names]


def tidy(score: Score, design: Design, subset: Sequence[int], costs: Floats, signed: bool = True) -> Score:
    """The shortest and roundest score that passes the same people, of those whose `costs` do not cancel out."""
    from welmax_solvers.linear.points import Points
    from welmax_solvers.linear.rounding import roundings

    if not score.terms:
        return score
    passed, points = score.passes(design.X), Points(design, subset, costs, signed=signed)
    matters = np.zeros(len(passed), np.bool_)
    matters[points.rows] = True
    inside, outside = matters & passed, matters & ~passed
    if not inside.any() or not outside.any():
        return Score((), (), -1.0 if inside.any() else 1.0)
    candidates = (_with_threshold(each, design, inside, outside) for each in roundings(score, points, passed))
    return next(filter(None, candidates), score)


def _with_threshold(score: Score, design: Design, inside: Bools, outside: Bools) -> Score | None:
    """The roundest threshold just below those inside, clear of what rounding errors could change."""
    values, noise = np.zeros(len(inside)), np.zeros(len(inside))
    for term, coefficient in zip(score.terms, score.coefficients, strict=True):
        part = coefficient * term.values(design.X)
        values += part
        noise += np.abs(part)
    noise *= 4e-16 * (len(score.terms) - 1)
    high, reached = (values - noise)[inside].min(), values + noise
    if reached[outside].max() >= high:
        return None
    lone = score.lone_variable
    units = wm.Column(0, "date" if lone and design.features[lone.feature].kind == "date" else "number")
    return replace(score, threshold=units.between(reached[reached < high].max(), high))
