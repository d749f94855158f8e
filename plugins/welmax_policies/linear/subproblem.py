"""The `milp` solver's problem on one subset of the features, from people to a `Machine` and back to a rule."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

import welmax as wm
from welmax_policies.linear.rule import LinearRule
from welmax_policies.linear.scores import tidy
from welmax_policies.milp import Formulation, Value, group_sums
from welmax_solvers.linear.flats import ANY_COST
from welmax_solvers.linear.machine import Machine, ascend
from welmax_solvers.linear.model import LinearModel
from welmax_solvers.linear.points import group, in_own_units
from welmax_solvers.linear.terms import Bools, Design, Floats, Ints, Score

STEP = wm.TOLERANCE / 8


class Subproblem:
    def __init__(self, design: Design, subset: Sequence[int], rules: int, problem: wm.Problem) -> None:
        self.design, self.subset, self.problem = design, subset, problem
        self.groups, first = group([design.features[j].x for j in subset], len(problem.X))
        self.size, self.terms = len(first), design.terms(subset)
        self.units = [design.standardised(term) for term in self.terms]
        points = np.array([np.ones(self.size), *(unit.values[first] for unit in self.units)])
        signs = np.array([0.0, *design.signs(self.terms)])
        self.kept = _independent(points, signs)
        self.machine = Machine(points[self.kept], signs[self.kept], problem.arms, rules)
        gains = group_sums(problem.gains, self.groups, self.size)
        self.ceiling = float(gains.max(axis=1).sum())
        loads = group_sums(problem.loads, self.groups, self.size)
        self.costs = np.concatenate([gains[None] / -(problem.scale or 1), loads])
        self.room = np.concatenate([[ANY_COST], problem.limits])

    @property
    def provable(self) -> float:
        """Roughly how many distinct rows a MILP with this many free coefficients proves within a minute."""
        free = max(1, (len(self.machine.arm_of) - 1) * len(self.kept) - 1)
        return max(25, 5000 / math.pow(free, 2.8))

    @cached_property
    def start(self) -> LinearRule | None:
        """The best feasible rule that local search finds, or one arm for all if that is as good."""
        scores = ascend(self.machine, self.costs, self.room, STEP, self.problem.control)
        rules = [LinearRule(otherwise=arm) for arm in range(self.problem.arms)]
        best, value = None, -np.inf
        for rule in rules if scores is None else [*rules, self.rule(scores)]:
            if self.problem.feasible(rule) and self.problem.value(rule) > value + STEP * self.problem.scale:
                best, value = rule, self.problem.value(rule)
        return best

    def formulation(self) -> Formulation:
        room = self.room.copy()
        if self.start is not None:
            room[0] = STEP - self.problem.value(self.start) / (self.problem.scale or 1)
        model = LinearModel(self.machine, self.costs, room)

        def labels(value: Value) -> Ints:
            return np.asarray(value(model.labels).argmax(axis=1))

        def decode(value: Value) -> LinearRule | None:
            scores = self.machine.realise(labels(value))
            return None if scores is None else self.rule(scores)

        return Formulation(
            model.model,
            model.assignment,
            decode,
            self.groups,
            self.start,
            cut=lambda value: model.cut(labels(value)),
        )

    def rule(self, scores: Floats) -> LinearRule:
        """A boundary for each pair of labels in use, each tidied on the people whom it parts."""
        machine, full = self.machine, np.zeros((len(scores), 1 + len(self.terms)))
        full[:, self.kept] = scores
        labels = (scores @ machine.points).argmax(axis=0)[self.groups]
        matter = np.abs(self.costs).max(axis=(0, 2))[self.groups] > 0

        def boundary(winner: int, loser: int, parted: Bools) -> Score:
            score = in_own_units(full[winner] - full[loser], self.terms, self.units)
            return tidy(
                score,
                self.design,
                self.subset,
                np.where(matter & parted, 1.0, 0.0)[None],
                signed=0 in (winner, loser),
            )

        if machine.rules == 1:
            used = np.unique(labels[matter] if matter.any() else 0)[::-1].tolist()
            cases = [
                (arm, [boundary(arm, rival, np.isin(labels, (arm, rival))) for rival in used[k + 1 :]])
                for k, arm in enumerate(used[:-1])
            ]
            return LinearRule.of(cases, used[-1])
        passed, found = (scores[1:] @ machine.points < 0)[:, self.groups], []
        for r in range(machine.rules):
            found.append(boundary(0, 1 + r, np.delete(passed, r, axis=0).min(axis=0)))
            passed[r] = found[-1].passes(self.design.X)
        return LinearRule.of([(1, found)])


def _independent(points: Floats, signs: Floats) -> list[int]:
    """The coordinates less those free ones that earlier free ones add up to, which would let w score all 0."""
    unit = points / np.abs(points).sum(axis=0)
    free: list[int] = []
    for k in np.flatnonzero(signs == 0).tolist():
        if np.linalg.matrix_rank(unit[[*free, k]], rtol=1e-13) > len(free):
            free.append(k)
    return sorted(free + np.flatnonzero(signs).tolist())
