"""Names for the types that run through the whole engine."""

import numpy as np
from numpy.typing import NDArray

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
