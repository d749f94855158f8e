"""The base of every `milp` solver, built in or a plugin's. Its author models the rule; this does the rest."""

from welmax_policies.milp.formulation import Formulation, Value, distinct_rows, group_sums
from welmax_policies.milp.solver import Milp, MilpSolver

__all__ = ["Formulation", "Milp", "MilpSolver", "Value", "distinct_rows", "group_sums"]
