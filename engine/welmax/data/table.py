"""Any table that the user may hand over, as a pandas frame of the columns that are needed."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from welmax.arrays import Name
from welmax.data.files import open_table
from welmax.data.files.base import from_arrow
from welmax.data.headers import positions
from welmax.errors import InputError
from welmax.limits import MOST


def as_frame(
    data: Any, columns: Iterable[Name] | None = None, encoding: str | None = None, any_length: bool = False
) -> pd.DataFrame:
    """The wanted columns (None: all), under the caller's spellings, in the data's row order.

    `encoding` is that of a text file, where it is not UTF-8. A file past the limit on rows is refused
    before it is read whole, unless `any_length` is set.
    """
    wanted = None if columns is None else list(dict.fromkeys(columns))

    def choose(header: list[Any]) -> list[int]:
        return list(range(len(header))) if wanted is None else positions(header, wanted)

    if isinstance(data, str | os.PathLike):
        file = open_table(data, wanted or (), encoding)
        header, frame = file.header, file.read(choose(file.header), math.inf if any_length else MOST["rows"])
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series):
        table = _arrow_table(data)
        header, frame = table.column_names, from_arrow(table, choose(table.column_names))
    else:
        frame = _in_memory(data)
        header = list(frame.columns)
        if wanted is None or (wanted == header and frame.columns.is_unique):
            return frame
        frame = frame.iloc[:, choose(header)]
    return frame.set_axis(header if wanted is None else wanted, axis="columns")


def is_bare_array(data: Any) -> bool:
    """Whether the columns are known by position alone."""
    return isinstance(data, np.ndarray | list | tuple)


def _arrow_table(data: Any) -> pa.Table:
    try:
        return pa.table(data)
    except pa.ArrowException as error:
        raise _not_a_table(data) from error


def _in_memory(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
        return pd.DataFrame([dict(data)])
    try:
        if isinstance(data, Mapping) or (is_bare_array(data) and np.ndim(data) == 2):
            return pd.DataFrame(data, copy=False)
    except ValueError as error:
        raise InputError(f"The data is not a table: {error}") from None
    raise _not_a_table(data)


def _not_a_table(data: Any) -> InputError:
    shape = f" of shape {data.shape}" if hasattr(data, "shape") else ""
    return InputError(
        "The data must be a pandas, polars or Arrow table, a 2-D array or the path of a file, "
        f"not a {type(data).__name__}{shape}."
    )
