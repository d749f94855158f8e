"""The base of every `milp` solver, built in or a plugin's: the author models the rule, and this does the rest."""

from welmax_policies.milp.formulation import Formulation, distinct_rows, group_sums
from welmax_policies.milp.solver import Milp, MilpSolver

__all__ = ["Formulation", "Milp", "MilpSolver", "distinct_rows", "group_sums"]
