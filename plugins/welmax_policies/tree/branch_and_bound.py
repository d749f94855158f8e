"""The compiled search, as a solver."""

from typing import TYPE_CHECKING

import welmax as wm
from welmax_policies.tree.translate import to_rule

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree


class BranchAndBound(wm.Solver):
    name = "branch-and-bound"
    categories = True
    missing = True

    def solve(self, policy_class: "Tree", problem: wm.Problem) -> wm.Answer:
        from welmax_solvers.trees.solve import solve

        categorical = [column.categorical for column in problem.columns]
        settings = policy_class.depth, policy_class.min_leaf, policy_class.max_bins
        outcome = solve(problem.X, categorical, problem.gains, problem.control, *settings)
        return wm.Answer(to_rule(outcome.tree, outcome.axes, policy_class, problem), outcome.bound, outcome.finished)
