"""Names for the types that run through the whole engine, and quick ways through their rows."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

Label = bool | int | float | str
"""An arm or a category, as the user wrote it."""

Name = str | int
"""A column's name. The columns of a bare array are named by position."""


def blocks(rows: int, size: int = 2_048) -> list[slice]:
    """Runs of rows whose temporary arrays stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, rows, size)]


def take_rows(array: NDArray[T], rows: Ints) -> NDArray[T]:
    """`array[rows]`, but a table that is stored by column stays so: binning and sorting read it that way."""
    return array.T.take(rows, axis=-1).T if array.flags.f_contiguous else array[rows]
