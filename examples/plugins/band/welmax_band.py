import itertools
from dataclasses import dataclass

import numpy as np

import welmax as wm


class BandRule(wm.Rule):
    feature: int
    low: float | None
    high: float | None
    arm: int

    def segments(self):
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return [wm.Segment((wm.Interval(self.feature, low, high),), self.arm), wm.Segment((), 0)]


class TryAll(wm.Solver):
    name = "try-all"
    max_constraints = None  # any number

    def solve(self, band, problem):
        best, value = None, -np.inf
        for j, x in enumerate(problem.X.T):
            edges = np.unique(np.quantile(x, np.arange(1, band.steps) / band.steps, method="lower"))
            ends = itertools.combinations([None, *edges, None], 2)
            for (low, high), arm in itertools.product(ends, range(problem.arms)):
                rule = BandRule(feature=j, low=low, high=high, arm=arm)
                if problem.feasible(rule) and problem.value(rule) > value:
                    best, value = rule, problem.value(rule)
                if problem.control.stopped():
                    return wm.Answer(best, bound=np.inf, finished=False)
        return wm.Answer(best, bound=value)


@dataclass(frozen=True)
class Band(wm.PolicyClass):
    """One arm for those whose value of one feature lies between two quantiles."""

    steps: int = 10
    features: tuple[str | int, ...] | None = None
    name, rule, solvers = "band", BandRule, (TryAll(),)


@wm.hookimpl
def welmax_policy_classes():
    return [Band]
