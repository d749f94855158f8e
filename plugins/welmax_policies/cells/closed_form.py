"""Each cell takes its best arm. One constraint makes that a knapsack, which is solved exactly too."""

from typing import TYPE_CHECKING

import welmax as wm
from welmax_policies.cells.grid import Grid, Subset
from welmax_policies.cells.search import best_subset
from welmax_policies.milp import group_sums
from welmax_solvers.cells.knapsack import Packing, best_arms, pack
from welmax_solvers.headcount import in_whole_units

if TYPE_CHECKING:
    from welmax_policies.cells import Cells

TOO_CLOSE = "Too many cells are almost equal in gain per cost for a proof. solver='milp' may find one."


class ClosedForm(wm.Solver):
    name = "closed-form"
    max_constraints = 1
    categories = True
    missing = True

    def solve(self, policy_class: "Cells", problem: wm.Problem) -> wm.Answer:
        grid = Grid(policy_class, problem)
        tolerance = wm.TOLERANCE * problem.scale / 1000
        budget = in_whole_units(problem.loads[0], problem.limits[0]) if len(problem.limits) else None

        def solve_one(subset: Subset) -> wm.Answer:
            cells, groups = grid.cells(subset)
            gains = group_sums(problem.gains, groups, len(cells))
            if budget is None:
                found = Packing(best_arms(gains, tolerance), gains.max(axis=1).sum())
            else:
                loads = group_sums(budget[0], groups, len(cells))
                found = pack(gains, loads, budget[1], tolerance, problem.control)
            rule = None if found.arms is None else grid.rule(subset, cells, found.arms)
            gave_up = not (found.finished or problem.control.stopped())
            return wm.Answer(rule, found.bound, found.finished, (TOO_CLOSE,) if gave_up else ())

        return best_subset(grid, problem, solve_one)
