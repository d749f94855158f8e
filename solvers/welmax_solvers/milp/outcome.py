"""What a solve gives back. Why it stopped, what it found and what it proved are three separate facts."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from welmax_solvers.arrays import Floats
from welmax_solvers.milp.expression import Expression, widened

Stop = Literal["optimal", "infeasible", "unbounded", "limit"]
"""A "limit" is anything that cut the search short: the clock, an interrupt, memory."""


@dataclass(frozen=True, eq=False)
class Point:
    """A value for each variable, whole where the variable is. Call it on an expression."""

    values: Floats

    def __call__(self, expression: Expression) -> Floats:
        flat: Floats = widened(expression.matrix, len(self.values)) @ self.values
        return flat.reshape(expression.shape) + expression.constant


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    point: Point | None
    """The best solution found. It meets the rows only to the solver's tolerance, about 1e-6."""
    value: float
    """The objective recomputed at `point`, or -inf without one."""
    bound: float
    """No solution is worth more: inf where the back end proved nothing, -inf where there is none."""


class Reply(NamedTuple):
    """A back end's answer, in the units of the arrays that it was given."""

    stop: Stop
    values: Floats | None
    bound: float
    """NaN if it gives none, and so stands by its `stop`; infinite if it has proved none."""
