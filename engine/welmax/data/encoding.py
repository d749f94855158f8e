"""From a table to `Features`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from welmax.contract.features import Column, Features
from welmax.data.values import labels, numbers


def encode(frame: pd.DataFrame) -> Features:
    """Work out each column's kind, and encode it. A frame over one float array is not copied."""
    columns = tuple(_column(frame[name]) for name in frame.columns)
    return encode_as(frame, columns)


def encode_as(frame: pd.DataFrame, columns: Sequence[Column]) -> Features:
    """Encode new data as the training data was. A column that the frame lacks is left as NaN."""
    plain = all(column.kind == "number" for column in columns) and (frame.dtypes == np.float64).all()
    if plain and list(frame.columns) == [column.name for column in columns]:
        return Features(frame.to_numpy(), tuple(columns))
    values = np.full((len(frame), len(columns)), np.nan, order="F")
    for j, column in enumerate(columns):
        if column.name not in frame.columns:
            continue
        if column.categorical:
            codes = pd.Index(column.levels).get_indexer(pd.Index(frame[column.name]))
            values[:, j] = np.where(codes < 0, np.nan, codes)
        elif column.kind == "date":
            values[:, j] = (pd.to_datetime(frame[column.name]) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        else:
            values[:, j] = numbers(frame[column.name], "feature")
    return Features(values, tuple(columns))


def _column(column: pd.Series) -> Column:
    name = column.name if isinstance(column.name, int) else str(column.name)
    if pd.api.types.is_datetime64_any_dtype(column):
        return Column(name, "date")
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return Column(name)
    return Column(name, "category", labels(column)[1])
