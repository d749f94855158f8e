"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from welmax.data.files.base import CHUNK_CELLS, TableFile, from_arrow, reading


class ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        self.path, self._schema = path, pq.read_schema(path)
        self.header = self._schema.names

    def read(self, positions: Sequence[int], most_rows: float) -> pd.DataFrame:
        with reading(self.path), pq.ParquetFile(self.path) as file:
            self._check_length(file.metadata.num_rows, most_rows)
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
