"""Any table that the user may hand over, as a pandas frame of the columns that are needed."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from welmax.arrays import Name
from welmax.errors import InputError, unknown


def as_frame(data: Any, columns: Iterable[Name] | None = None) -> pd.DataFrame:
    """The wanted columns (None: all), under the caller's spellings, in the data's row order."""
    if isinstance(data, str | os.PathLike):
        frame = pd.read_stata(data) if str(data).endswith(".dta") else pd.read_csv(data)
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif hasattr(data, "__arrow_c_stream__"):
        frame = pd.DataFrame.from_arrow(data)
    elif np.ndim(data) == 2:
        frame = pd.DataFrame(data, copy=False)
    else:
        raise InputError("The data must be a table, a 2-D array or the path of a file.")
    if columns is None:
        return frame
    wanted = list(dict.fromkeys(columns))
    for name in wanted:
        if name not in frame.columns:
            raise unknown("column", name, frame.columns)
    return frame if wanted == list(frame.columns) else frame[wanted]


def is_bare_array(data: Any) -> bool:
    """Whether the columns are known by position alone."""
    return isinstance(data, np.ndarray | list | tuple)
