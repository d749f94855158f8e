"""Stata files."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from welmax.data.files.base import CHUNK_CELLS, TableFile, reading


class StataFile(TableFile):
    """Value labels stand for their codes, and keep the codes' order."""

    def __init__(self, path: Path) -> None:
        with pd.read_stata(path, iterator=True) as reader:
            self.path, self.header = path, list(reader.variable_labels())
            self._rows = getattr(reader, "_nobs", 0)  # pandas reads the count, but has no public name for it.

    def read(self, positions: Sequence[int], most_rows: float) -> pd.DataFrame:
        self._check_length(self._rows, most_rows)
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
