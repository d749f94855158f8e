"""The compiled search, as a solver."""

from typing import TYPE_CHECKING

import welmax as wm
from welmax_policies.tree.translate import to_rule
from welmax_solvers.trees.axes import prepare

if TYPE_CHECKING:
    from welmax_policies.tree.policy_class import Tree


class BranchAndBound(wm.Solver):
    name = "branch-and-bound"
    categories = True
    missing = True

    def solve(self, policy_class: "Tree", problem: wm.Problem) -> wm.Answer:
        from welmax_solvers.trees.search import search

        categorical = [column.categorical for column in problem.columns]
        axes = prepare(problem.X, categorical, problem.gains, policy_class.max_bins)
        value, tree = search(axes, problem.gains, policy_class.depth, policy_class.min_leaf)
        return wm.Answer(to_rule(tree, axes, policy_class, problem), value)
