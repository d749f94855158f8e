"""Reading a model written in another library into a `Model`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from welmax_solvers.arrays import Floats
from welmax_solvers.milp.expression import Expression, Rows
from welmax_solvers.milp.model import MilpError, Model
from welmax_solvers.milp.outcome import Point

Bound = float | None
Terms = tuple[Iterable[tuple[Any, float]], float]
"""Variables with their coefficients, and a constant."""


class Reader(ABC):
    """Keeps `model` in step with the variables and linear constraints of `source`. Its objective is not read."""

    def __init__(self, source: Any) -> None:
        self.source, self.model = source, Model()
        self._columns: dict[Hashable, int] = {}
        self._resting: list[float] = []
        self._read: set[Hashable] = set()
        self.refresh()

    @abstractmethod
    def constraints(self) -> Iterable[tuple[Hashable, Bound, Any, Bound]]:
        """Each constraint's identity, and its lower bound, expression and upper bound."""

    @abstractmethod
    def terms(self, expression: Any) -> Terms: ...

    @abstractmethod
    def identity(self, variable: Any) -> Hashable: ...

    @abstractmethod
    def domain(self, variable: Any) -> tuple[Bound, Bound, bool]:
        """Its bounds, and whether it is an integer."""

    def members(self, item: Any) -> Sequence[Any] | None:
        """What a collection of expressions holds, or None for a single expression."""
        return list(item) if isinstance(item, list | tuple | np.ndarray) else None

    def refresh(self) -> None:
        """Read the constraints that were added since the last call."""
        fresh = [row for row in self.constraints() if row[0] not in self._read]
        if fresh:
            identities, low, bodies, high = zip(*fresh, strict=True)
            self._read.update(identities)
            body = self.expression(bodies)
            ends = _filled(low, -math.inf) - body.constant, _filled(high, math.inf) - body.constant
            self.model.add(Rows(body.matrix, *ends))

    def expression(self, item: Any) -> Expression:
        """One of the source's expressions, or nested lists of them, in terms of `model`."""
        shape, flat = [], [item]
        while flat and (first := self.members(flat[0])) is not None:
            shape.append(len(first))
            rows = [self.members(each) or () for each in flat]
            if any(len(row) != len(first) for row in rows):
                raise MilpError("Nested lists of variables must make an array, with rows of one length.")
            flat = [member for row in rows for member in row]
        coefficients, columns, ends, constants, domains = [], [], [0], [], []
        for terms, constant in map(self.terms, flat):
            for variable, coefficient in terms:
                if (identity := self.identity(variable)) not in self._columns:
                    self._columns[identity] = len(self._columns)
                    domains.append(self.domain(variable))
                columns.append(self._columns[identity])
                coefficients.append(coefficient)
            ends.append(len(columns))
            constants.append(constant)
        if domains:
            lows, highs, integer = zip(*domains, strict=True)
            low, high = _filled(lows, -math.inf), _filled(highs, math.inf)
            self.model.variables(len(domains), low, high, integer)
            self._resting += np.clip(0, low, high).tolist()
        entries = np.array(coefficients, np.float64), np.array(columns, np.intp), np.array(ends)
        matrix = sparse.csr_array(entries, shape=(len(flat), len(self._columns)))
        return Expression(matrix, np.reshape(constants, shape))

    def value(self, point: Point, item: Any) -> Floats:
        """A variable that nothing constrains was not solved for, and is as near to 0 as it may be."""
        expression = self.expression(item)
        return Point(np.append(point.values, self._resting[len(point.values) :]))(expression)


def _filled(bounds: Sequence[Bound], absent: float) -> Floats:
    return np.array([absent if bound is None else bound for bound in bounds], dtype=np.float64)
