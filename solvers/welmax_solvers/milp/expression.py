"""Arrays of affine expressions, which index, broadcast and sum as numpy arrays do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from welmax_solvers.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """`low <= matrix @ variables <= high`: what comparing expressions gives, and `Model.add` takes."""

    matrix: sparse.csr_array
    low: Floats
    high: Floats

    def __bool__(self) -> bool:
        raise TypeError("Write a <= x <= b as two comparisons, and pass both to Model.add.")


class Expression:
    """Entry k, in C order, is `matrix[k] @ variables + constant.flat[k]`."""

    # These make numpy and scipy defer to the reflected operators below.
    __array_ufunc__ = None
    __array_priority__ = 100

    def __init__(self, matrix: sparse.csr_array, constant: ArrayLike) -> None:
        self.matrix = matrix
        self.constant: Floats = np.asarray(constant, dtype=np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.constant.shape

    def __getitem__(self, key: Any) -> "Expression":
        return self._take(self._places()[key])

    def reshape(self, *shape: int) -> "Expression":
        return Expression(self.matrix, self.constant.reshape(shape))

    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Expression":
        kept = self.constant.sum(axis, keepdims=True)
        target = np.broadcast_to(np.arange(kept.size).reshape(kept.shape), self.shape).ravel()
        size = len(target)
        adder = sparse.csr_array((np.ones(size), (target, np.arange(size))), shape=(kept.size, size))
        return Expression(adder @ self.matrix, self.constant.sum(axis))

    def __add__(self, other: "Expression | ArrayLike") -> "Expression":
        if not isinstance(other, Expression):
            constant = self.constant + np.asarray(other, dtype=np.float64)
            return Expression(self._spread(constant.shape), constant)
        constant = self.constant + other.constant
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        one, two = (widened(each._spread(constant.shape), width) for each in (self, other))
        return Expression(one + two, constant)

    def __mul__(self, factor: ArrayLike) -> "Expression":
        if isinstance(factor, Expression):
            raise TypeError("A product of two expressions is not linear.")
        factors = np.asarray(factor, dtype=np.float64)
        constant = self.constant * factors
        matrix = self._spread(constant.shape).copy()
        matrix.data *= np.repeat(np.broadcast_to(factors, constant.shape).ravel(), np.diff(matrix.indptr))
        return Expression(matrix, constant)

    def __rmatmul__(self, left: Any) -> "Expression":
        """A dense or sparse vector or matrix times the expression's first axis."""
        left = left if sparse.issparse(left) else np.asarray(left, dtype=np.float64)
        rest = int(np.prod(self.shape[1:]))
        flat = sparse.csr_array(left.reshape(1, -1) if left.ndim == 1 else left, dtype=np.float64)
        constant = flat @ self.constant.reshape(self.shape[0], rest)
        spread = flat if rest == 1 else sparse.kron(flat, sparse.eye_array(rest), format="csr")
        return Expression(spread @ self.matrix, constant.reshape(left.shape[:-1] + self.shape[1:]))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expression":
        return self * -1.0

    def __sub__(self, other: "Expression | ArrayLike") -> "Expression":
        return self + (-other if isinstance(other, Expression) else -np.asarray(other, dtype=np.float64))

    def __rsub__(self, other: ArrayLike) -> "Expression":
        return -self + other

    def __le__(self, other: "Expression | ArrayLike") -> Rows:
        return (self - other)._within(-np.inf, 0.0)

    def __ge__(self, other: "Expression | ArrayLike") -> Rows:
        return (self - other)._within(0.0, np.inf)

    def __eq__(self, other: "Expression | ArrayLike") -> Rows:  # type: ignore[override]
        return (self - other)._within(0.0, 0.0)

    def _within(self, low: float, high: float) -> Rows:
        constant = self.constant.ravel()
        return Rows(self.matrix, low - constant, high - constant)

    def _places(self) -> Ints:
        return np.arange(self.constant.size).reshape(self.shape)

    def _take(self, places: Ints) -> "Expression":
        return Expression(self.matrix[np.ravel(places)], self.constant.ravel()[places])

    def _spread(self, shape: tuple[int, ...]) -> sparse.csr_array:
        if shape == self.shape:
            return self.matrix
        return self._take(np.broadcast_to(self._places(), shape)).matrix


def widened(matrix: sparse.csr_array, width: int) -> sparse.csr_array:
    """The same rows, with columns for the variables that were added since."""
    if matrix.shape[1] == width:
        return matrix
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))
