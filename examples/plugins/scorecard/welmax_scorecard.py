"""A points scorecard, modelled in PuLP: add up small whole points, and treat those who reach a mark.

A number earns its points when above its median, and a category has points for each level. A missing value
earns none.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, PositiveInt

import welmax as wm
from welmax_policies.milp import Formulation, MilpSolver, distinct_rows


class Item(BaseModel):
    feature: int
    above: float | None = None
    level: int | None = None

    @property
    def test(self):
        if self.level is None:
            return wm.Interval(self.feature, low=self.above)
        return wm.OneOf(self.feature, (self.level,))


@dataclass(frozen=True)
class Reaches(wm.Condition):
    """A condition of our own, which gives the rule its prediction, its words and its SQL."""

    points: tuple[tuple[Item, int], ...]
    mark: int

    @property
    def features(self):
        return {item.feature for item, _ in self.points}

    def holds(self, X):
        return (
            sum((item.test.holds(X) * points for item, points in self.points), np.zeros(len(X))) >= self.mark
        )

    def describe(self, columns):
        card = "; ".join(f"{points:+} if {item.test.describe(columns)}" for item, points in self.points)
        return f"the points ({card or 'none'}) reach {self.mark}"

    def sql(self, sql):
        terms = [f"CASE WHEN {item.test.sql(sql)} THEN {points} ELSE 0 END" for item, points in self.points]
        return f"({' + '.join(terms) or 0}) >= {self.mark}"


class ScorecardRule(wm.Rule):
    points: tuple[tuple[Item, int], ...]
    mark: int

    def segments(self):
        return [wm.Segment((Reaches(self.points, self.mark),), 1), wm.Segment((), 0)]


class ScorecardMilp(MilpSolver):
    max_arms = 2
    categories = True
    missing = True

    def formulate(self, scorecard, problem):
        import pulp  # here, so that listing the plugins stays quick

        items = list(candidate_items(problem))
        answers = np.array([item.test.holds(problem.X) for item in items]).reshape(-1, len(problem.X))
        patterns, groups = distinct_rows(answers.T)
        most = scorecard.max_points
        reach = most * int(patterns.sum(axis=1).max()) + 1

        model = pulp.LpProblem("scorecard")
        points = [model.add_variable(f"points{k}", -most, most, "Integer") for k in range(len(items))]
        mark = model.add_variable("mark", -reach, reach, "Integer")
        treated = [model.add_variable(f"treated{g}", 0, 1, "Integer") for g in range(len(patterns))]
        for pattern, gets in zip(patterns, treated, strict=True):
            # Scores are whole, so "below the mark" is exactly "at least 1 below it".
            margin = pulp.lpSum(points[k] for k in np.flatnonzero(pattern)) - mark
            model += margin >= -2 * reach * (1 - gets)
            model += margin <= 2 * reach * gets - 1

        def decode(value):
            card = [(item, int(earned)) for item, earned in zip(items, value(points), strict=True) if earned]
            return ScorecardRule(points=card, mark=int(value(mark)))

        return Formulation(model, treated, decode, groups, start=ScorecardRule(points=(), mark=1))


def candidate_items(problem):
    for j, column in enumerate(problem.columns):
        values = np.sort(problem.X[~np.isnan(problem.X[:, j]), j])
        if column.categorical:
            yield from (Item(feature=j, level=level) for level in range(len(column.levels)))
        elif len(values) and values[0] < values[-1]:
            low = min(values[(len(values) - 1) // 2], values[values < values[-1]][-1])
            yield Item(feature=j, above=column.between(low, values[values > low][0]))


@dataclass(frozen=True)
class Scorecard(wm.PolicyClass):
    """Treat those whose points reach a mark. Each item is worth at most `max_points` either way."""

    max_points: PositiveInt = 3
    features: tuple[str | int, ...] | None = None

    name = "scorecard"
    rule = ScorecardRule
    solvers = (ScorecardMilp(),)


@wm.hookimpl
def welmax_policy_classes():
    return [Scorecard]
