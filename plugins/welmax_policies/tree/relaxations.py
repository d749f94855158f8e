"""Easier problems that the branch-and-bound can solve. Each bounds the constrained one, and offers a tree."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.tree.branch_and_bound import BranchAndBound
from welmax_policies.tree.rule import Leaf, TreeRule
from welmax_solvers import milp
from welmax_solvers.arrays import Floats
from welmax_solvers.headcount import tight_limits

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree

MAX_PRICINGS = 30
MAX_BLENDS = 12
MAX_PRICE = 1000
"""In units of `Problem.scale`. It keeps the prices finite until a mix of trees meets the limits."""


class Relaxations:
    def __init__(self, policy_class: "Tree", problem: wm.Problem) -> None:
        self.policy_class, self.problem = policy_class, problem
        self.limits = tight_limits(problem.loads, problem.limits)
        self.prices = np.zeros(len(self.limits))
        # The trees seen so far, with their values and how far they exceed each limit.
        self.rules = [TreeRule(root=Leaf(arm=0))]
        self.values, self.excesses = np.zeros(1), -self.limits[None]

    def priced(self, control: wm.Control) -> Iterator[tuple[wm.Rule | None, float]]:
        """At any prices of 0 or more, no feasible tree beats the best priced tree plus the limits' worth."""
        problem, scale = self.problem, self.problem.scale or 1.0
        for _ in range(MAX_PRICINGS):
            if control.stopped():
                return
            gains = problem.gains - np.tensordot(self.prices, problem.loads, 1)
            answer = self._solve(control.sharing(0.3), gains, problem.loads[:0], self.limits[:0])
            yield answer.rule, answer.bound + float(self.prices @ self.limits)
            worth = self.values - self.excesses @ self.prices
            if worth[-1] <= worth[:-1].max(initial=-np.inf) + wm.TOLERANCE * scale:
                return
            self.prices = scale * _best_prices(self.values / scale, self.excesses)

    def leaders(self) -> list[TreeRule]:
        """The trees that are best at the last prices, which lie on either side of the limits."""
        order = np.argsort(self.excesses @ self.prices - self.values, kind="stable")
        return [self.rules[k] for k in order[: min(len(self.prices), 3) + 2] if k > 0]

    def blended(self, control: wm.Control) -> Iterator[tuple[wm.Rule | None, float]]:
        """A feasible tree also meets any average of the constraints, and that is a single budget.

        Each average shuts out the trees that the earlier ones let through. Where only one constraint binds,
        the first is that constraint, and its best tree is the answer.
        """
        problem, first = self.problem, len(self.rules)
        shares = self.prices / self.prices.sum() if self.prices.any() else None
        for _ in range(MAX_BLENDS):
            if shares is None or control.stopped():
                return
            loads = np.tensordot(shares, problem.loads, 1)[None]
            answer = self._solve(control.sharing(0.6), problem.gains, loads, shares[None] @ problem.limits)
            yield answer.rule, answer.bound
            if answer.rule is None:
                return
            rivals = (np.arange(len(self.rules)) >= first) | (self.values >= self.values[first:].min())
            shares = _excluding_shares(self.excesses[rivals])

    def _solve(self, control: wm.Control, gains: Floats, loads: Floats, limits: Floats) -> wm.Answer:
        problem, quiet = self.problem, replace(control, listener=None)
        easier = replace(problem, gains=gains, loads=loads, limits=limits, control=quiet)
        answer = quiet.supervise(lambda: BranchAndBound().solve(self.policy_class, easier))
        if isinstance(answer.rule, TreeRule):
            taken = problem.loads[:, np.arange(len(gains)), answer.rule.assign(problem.X)].sum(axis=1)
            self.rules.append(answer.rule)
            self.values = np.append(self.values, problem.value(answer.rule))
            self.excesses = np.vstack([self.excesses, taken - self.limits])
        return answer


def _best_prices(values: Floats, excesses: Floats) -> Floats:
    """The prices at which the best of these trees is worth least."""
    model = milp.Model()
    prices, best = model.continuous(excesses.shape[1], 0, MAX_PRICE), model.continuous()
    model.add(best >= values - excesses @ prices)
    model.maximise(-best)
    point = milp.solve(model).point
    assert point is not None
    return np.maximum(point(prices), 0)


def _excluding_shares(excesses: Floats) -> Floats | None:
    """The average of the constraints that all these trees break by most, if there is one."""
    model = milp.Model()
    shares, least = model.continuous(excesses.shape[1], 0, 1), model.continuous()
    model.add(shares.sum() == 1, excesses @ shares >= least)
    model.maximise(least)
    outcome = milp.solve(model)
    return np.maximum(outcome.point(shares), 0) if outcome.point and outcome.value > 1e-7 else None
