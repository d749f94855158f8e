"""Formats whose columns have types: Parquet and Stata."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from welmax.data.files.base import CHUNK_CELLS, TableFile, reading


class ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        self.path, self._schema = path, pq.read_schema(path)
        self.header = self._schema.names

    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        with reading(self.path), pq.ParquetFile(self.path) as file:
            names = [self.header[position] for position in positions]
            table = file.read(names)
            return from_arrow(table, [table.column_names.index(name) for name in names])

    def typed(self, cells: pd.Series) -> pd.Series:
        return from_arrow(pa.table({"cells": cells}), [0])["cells"].set_axis(cells.index)

    def _chunks(self) -> Iterator[pd.DataFrame]:
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            batches = file.iter_batches(max(1, CHUNK_CELLS // len(self.header)))
            for batch in batches if file.metadata.num_rows else [self._schema.empty_table()]:
                yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


class StataFile(TableFile):
    """Value labels stand for their codes, and keep the codes' order."""

    def __init__(self, path: Path) -> None:
        with pd.read_stata(path, iterator=True) as reader:
            self.path, self.header = path, list(reader.variable_labels())

    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        with reading(self.path):
            frame = pd.read_stata(self.path, columns=[self.header[position] for position in positions])
        return pd.DataFrame({name: self.typed(cells) for name, cells in frame.items()}, index=frame.index)

    def typed(self, cells: pd.Series) -> pd.Series:
        # A measurement with a label on one code, such as 99 for "refused", is not a category.
        partly = (
            isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.inferred_type != "string"
        )
        return cells.astype(object) if partly else cells

    def _chunks(self) -> Iterator[pd.DataFrame]:
        with pd.read_stata(self.path, chunksize=max(1, CHUNK_CELLS // len(self.header))) as reader:
            chunk = self._next(reader)
            yield pd.DataFrame(columns=self.header) if chunk is None else chunk
            while (chunk := self._next(reader)) is not None:
                yield chunk

    @staticmethod
    def _next(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
        # The warning is that chunks may number their categories differently; we match them by label.
        with warnings.catch_warnings(action="ignore", category=pd.errors.CategoricalConversionWarning):
            return next(reader, None)


def from_arrow(table: pa.Table, positions: Sequence[int]) -> pd.DataFrame:
    frame: pd.DataFrame = table.select(positions).to_pandas(ignore_metadata=True, date_as_object=False)
    return frame if positions else pd.DataFrame(index=range(table.num_rows))
