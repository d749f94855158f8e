"""One sparse mixed-integer model, solved by HiGHS or by any solver that Pyomo or PuLP reaches."""

from welmax_solvers.milp.expression import Expression, Rows
from welmax_solvers.milp.highs import export
from welmax_solvers.milp.model import MilpError, Model, Start
from welmax_solvers.milp.outcome import Outcome, Point
from welmax_solvers.milp.run import check_backend, solve

__all__ = [
    "Expression",
    "MilpError",
    "Model",
    "Outcome",
    "Point",
    "Rows",
    "Start",
    "check_backend",
    "export",
    "solve",
]
