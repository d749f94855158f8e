"""Kitagawa and Tetenov's quadrant rules, modelled in Pyomo.

A person is treated when each of two features is on a chosen side of its threshold.
"""

import itertools
from dataclasses import dataclass

import numpy as np

import welmax as wm
from welmax_policies.milp import Formulation, MilpSolver, distinct_rows

SIDES = ("above", "below")


class QuadrantRule(wm.Rule):
    above: dict[int, float]
    below: dict[int, float]
    """Thresholds by feature. A feature in neither is not looked at."""
    arm: int

    def segments(self):
        tests = [wm.Interval(j, low=threshold) for j, threshold in self.above.items()]
        tests += [wm.Interval(j, high=threshold) for j, threshold in self.below.items()]
        inside = wm.Segment(tuple(tests), self.arm)
        return [inside, wm.Segment((), 0)] if tests else [inside]


NO_ONE = QuadrantRule(above={}, below={}, arm=0)


class QuadrantMilp(MilpSolver):
    max_arms = 2

    def declines(self, quadrant, problem):
        if len(problem.columns) != 2:
            return f"it takes exactly two features, and there are {len(problem.columns)}"
        return super().declines(quadrant, problem)

    def formulate(self, quadrant, problem):
        import pyomo.environ as pyo  # here, so that listing the plugins stays quick

        points, groups = distinct_rows(problem.X)
        values, ranks = zip(*(np.unique(x, return_inverse=True) for x in points.T), strict=True)
        coarse, fine = sorted((0, 1), key=lambda j: len(values[j]))
        model = pyo.ConcreteModel()
        model.rows = pyo.ConstraintList()

        # passes[j, side, k]: feature j tests that side, and its k-th value passes.
        places = [(j, side, k) for j in (0, 1) for side in SIDES for k in range(len(values[j]))]
        passes = model.passes = pyo.Var(places, domain=pyo.Binary)
        for j in (0, 1):
            for k in range(1, len(values[j])):
                model.rows.add(passes[j, "above", k - 1] <= passes[j, "above", k])
                model.rows.add(passes[j, "below", k] <= passes[j, "below", k - 1])
            model.rows.add(passes[j, "above", len(values[j]) - 1] + passes[j, "below", 0] <= 1)

        def passed(j, k):
            return passes[j, "above", k] + passes[j, "below", k]

        # inside[side, g]: point g passes both tests, that of the finer feature on that side.
        inside = model.inside = pyo.Var(SIDES, range(len(points)), bounds=(0, 1))
        treated = [inside["above", g] + inside["below", g] for g in range(len(points))]
        for g, (row, step) in enumerate(zip(ranks[coarse], ranks[fine], strict=True)):
            model.rows.add(treated[g] <= passed(coarse, row))
            model.rows.add(treated[g] >= passed(coarse, row) + passed(fine, step) - 1)
            for side in SIDES:
                model.rows.add(inside[side, g] <= passes[fine, side, step])

        # Neighbours on one coarse value differ only if the threshold lies between them. Whole solutions
        # obey this anyway, but it tightens the relaxation enough to prove thousands of points.
        for g, h in itertools.pairwise(np.lexsort((ranks[fine], ranks[coarse]))):
            if ranks[coarse][g] == ranks[coarse][h]:
                for side, inner, outer in (("above", h, g), ("below", g, h)):
                    between = passes[fine, side, ranks[fine][inner]] - passes[fine, side, ranks[fine][outer]]
                    model.rows.add(inside[side, inner] >= inside[side, outer])
                    model.rows.add(inside[side, inner] <= inside[side, outer] + between)

        def decode(value):
            thresholds = {side: {} for side in SIDES}
            for j, column in enumerate(problem.columns):
                passing = value([passed(j, k) for k in range(len(values[j]))])
                if not passing.any():
                    return NO_ONE
                for k in np.flatnonzero(np.diff(passing)):
                    thresholds["below" if passing[k] else "above"][j] = column.between(*values[j][k : k + 2])
            return QuadrantRule(**thresholds, arm=1)

        return Formulation(model, treated, decode, groups, start=NO_ONE)


@dataclass(frozen=True)
class Quadrant(wm.PolicyClass):
    """Treat those on a chosen side of a threshold in each of two features."""

    features: tuple[str | int, ...] | None = None

    name = "quadrant"
    rule = QuadrantRule
    solvers = (QuadrantMilp(),)

    def vc_dimension(self, columns, rows):
        return 4  # as for rectangles, which include the quadrants


@wm.hookimpl
def welmax_policy_classes():
    return [Quadrant]
