"""The default solver: one score, two arms."""

from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.linear.rule import LinearRule
from welmax_policies.linear.scores import design_for, tidy
from welmax_solvers.linear.terms import NO_ONE

if TYPE_CHECKING:
    from welmax_policies.linear import Linear


class BranchAndBound(wm.Solver):
    name = "branch-and-bound"
    max_arms = 2
    max_constraints = 32
    categories = True
    missing = True

    def declines(self, policy_class: "Linear", problem: wm.Problem) -> str | None:  # type: ignore[override]
        if policy_class.rules > 1:
            return f"it takes one score, and rules={policy_class.rules}"
        return super().declines(policy_class, problem)

    def solve(self, policy_class: "Linear", problem: wm.Problem) -> wm.Answer:
        from welmax_solvers.linear.search import ADVICE, Best, best_score

        def report(best: Best) -> None:
            control.report(LinearRule.of([(1, [best.score])]) if best.score else None, best.bound)

        design, control = design_for(policy_class, problem), problem.control
        gains, loads = problem.gains[:, 1], problem.loads[:, :, 1]
        best = best_score(
            design,
            gains,
            loads,
            problem.limits,
            policy_class.max_features,
            wm.TOLERANCE / 8,
            control,
            report if control.listener else None,
        )
        notes = () if best.finished or control.stopped() else (f"This is too large to prove. {ADVICE}",)
        if best.score is None:
            return wm.Answer(None, best.bound, best.finished, notes)
        rule = LinearRule.of([(1, [tidy(best.score, design, best.subset, np.vstack([gains, loads]))])])
        # Rounding errors can defeat a score whose margin is near the tolerance.
        rules = [each for each in (rule, LinearRule.of([(1, [NO_ONE])])) if problem.feasible(each)]
        return wm.Answer(rules[0] if rules else None, best.bound, best.finished and bool(rules), notes)
