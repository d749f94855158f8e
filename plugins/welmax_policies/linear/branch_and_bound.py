"""The default solver: one score, two arms."""

from typing import TYPE_CHECKING

import numpy as np

import welmax as wm
from welmax_policies.linear.rule import LinearRule
from welmax_policies.linear.scores import STEP, design_for, tidy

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
        from welmax_solvers.linear.subsets import ADVICE, Best, SubsetSearch

        def report(best: Best) -> None:
            control.report(LinearRule.of([(1, [best.score])]) if best.score else None, best.bound)

        design, control = design_for(policy_class, problem), problem.control
        gains, loads = problem.gains[:, 1], problem.loads[:, :, 1]
        search = SubsetSearch(
            design,
            gains,
            loads,
            problem.limits,
            tolerance=STEP,
            monitor=control,
            report=report if control.listener else None,
        )
        best = search.solve(policy_class.max_features)
        notes = () if best.finished or control.stopped() else (f"This is too large to prove. {ADVICE}",)
        if best.score is None:
            return wm.Answer(None, best.bound, best.finished, notes)
        rule = LinearRule.of([(1, [tidy(best.score, design, best.subset, np.vstack([gains, loads]))])])
        # Rounding errors can defeat a score whose margin is near the tolerance.
        feasible = next(filter(problem.feasible, (rule, LinearRule())), None)
        return wm.Answer(feasible, best.bound, best.finished and feasible is not None, notes)
