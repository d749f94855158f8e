"""Building a model, and the flat arrays that back ends read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from welmax_solvers.arrays import Bools, Floats
from welmax_solvers.milp.expression import Expression, Rows, widened

Shape = int | tuple[int, ...]

Start = Iterable[tuple[Expression, ArrayLike]]
"""Variables, or slices of them, each with its values. It need not cover every variable."""


class MilpError(Exception):
    """The model is malformed, or the back end is absent or failed."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """Maximise `costs @ x + offset` over `low <= x <= high` and `rows`, with `x[integer]` whole."""

    costs: Floats
    offset: float
    low: Floats
    high: Floats
    integer: Bools
    rows: Rows

    def conditioned(self) -> "tuple[Arrays, float]":
        """The same problem in units that suit solvers' absolute tolerances, and its objective's factor.

        Those tolerances, 1e-5 and below, become less than 1e-9 of the objective's range. Powers of two
        leave every digit as it was.
        """
        factor = float(np.ldexp(1.0, 17 - np.frexp(np.abs(self.costs).sum())[1]))
        matrix = self.rows.matrix.copy()
        row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        largest = np.zeros(matrix.shape[0])
        np.maximum.at(largest, row, np.abs(matrix.data))
        lift = np.ldexp(1.0, np.maximum(0, 1 - np.frexp(largest)[1]))
        matrix.data *= lift[row]
        rows = Rows(matrix, self.rows.low * lift, self.rows.high * lift)
        return replace(self, costs=self.costs * factor, offset=0.0, rows=rows), factor

    def each_row(self) -> Iterator[tuple[float, list[int], list[float], float]]:
        """The lower bound, columns, coefficients and upper bound of each row that limits anything."""
        matrix = self.rows.matrix
        for k, (low, high) in enumerate(zip(self.rows.low.tolist(), self.rows.high.tolist(), strict=True)):
            span = slice(matrix.indptr[k], matrix.indptr[k + 1])
            if span.stop > span.start and (low > -np.inf or high < np.inf):
                yield low, matrix.indices[span].tolist(), matrix.data[span].tolist(), high

    def admits(self, x: Floats, tolerance: float = 1e-5) -> bool:
        activity, slack = self.rows.matrix @ x, tolerance * (1 + abs(self.rows.matrix) @ np.abs(x))
        return bool(
            np.all(np.abs(x - np.rint(x))[self.integer] <= tolerance)
            and np.all((self.low - tolerance <= x) & (x <= self.high + tolerance))
            and np.all((self.rows.low - slack <= activity) & (activity <= self.rows.high + slack))
        )


class Model:
    """A mixed-integer linear programme, always a maximisation. It may grow between solves."""

    def __init__(self) -> None:
        self._low, self._high, self._integer = np.zeros(0), np.zeros(0), np.zeros(0, np.bool_)
        self._rows = [Rows(sparse.csr_array((0, 0)), np.zeros(0), np.zeros(0))]
        self._objective = Expression(sparse.csr_array((1, 0)), 0.0)

    def continuous(self, shape: Shape = (), low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> Expression:
        return self.variables(shape, low, high, False)

    def integer(self, shape: Shape, low: ArrayLike, high: ArrayLike) -> Expression:
        return self.variables(shape, low, high, True)

    def binary(self, shape: Shape = ()) -> Expression:
        return self.variables(shape, 0, 1, True)

    def variables(self, shape: Shape, low: ArrayLike, high: ArrayLike, integer: ArrayLike) -> Expression:
        zeros, first = np.zeros(shape), len(self._low)
        self._low = np.append(self._low, zeros + np.asarray(low))
        self._high = np.append(self._high, zeros + np.asarray(high))
        self._integer = np.append(self._integer, np.broadcast_to(np.asarray(integer, np.bool_), zeros.shape))
        steps = np.arange(zeros.size + 1)
        entries = np.ones(zeros.size), first + steps[:-1], steps
        return Expression(sparse.csr_array(entries, shape=(zeros.size, len(self._low))), zeros)

    def add(self, *comparisons: Rows) -> None:
        self._rows.extend(comparisons)

    def maximise(self, objective: Expression) -> None:
        """Replace the objective with the sum of these entries."""
        self._objective = objective.sum()

    def arrays(self) -> Arrays:
        width = len(self._low)
        matrix = sparse.csr_array(sparse.vstack([widened(rows.matrix, width) for rows in self._rows]))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        low = np.concatenate([rows.low for rows in self._rows])
        high = np.concatenate([rows.high for rows in self._rows])
        costs = widened(self._objective.matrix, width).toarray().ravel()
        # HiGHS takes NaN without a word, and then calls the result optimal.
        finite = np.isfinite(costs).all() and np.isfinite(matrix.data).all()
        if not finite or any(np.isnan(ends).any() for ends in (low, high, self._low, self._high)):
            raise MilpError("The model has a coefficient that is NaN or infinite, or a bound that is NaN.")
        offset = float(self._objective.constant)
        return Arrays(costs, offset, self._low, self._high, self._integer, Rows(matrix, low, high))

    def values(self, start: Start) -> Floats:
        """A start as one number for each variable, NaN where it gives none."""
        values = np.full(len(self._low), np.nan)
        for variables, given in start:
            matrix = variables.matrix
            if np.any(np.diff(matrix.indptr) != 1) or np.any(matrix.data != 1) or variables.constant.any():
                raise MilpError("A start gives values to plain variables, not to expressions of them.")
            values[matrix.indices] = np.broadcast_to(np.asarray(given, np.float64), variables.shape).ravel()
        return values
