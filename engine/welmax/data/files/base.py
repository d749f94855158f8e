"""What every format offers."""

import csv
import lzma
import re
import struct
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from welmax.arrays import Bools
from welmax.errors import InputError

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
CHUNK_CELLS = 1_000_000
HEADER_ROWS = 100
"""How far down a sheet its header may be."""

DAMAGE = (
    *(OSError, ValueError, LookupError, EOFError, SyntaxError),
    *(csv.Error, lzma.LZMAError, pa.ArrowException, struct.error, zipfile.BadZipFile, zlib.error),
)


class TableFile(ABC):
    path: Path
    header: list[str]

    def chunks(self) -> Iterator[pd.DataFrame]:
        """At least one frame of the cells as stored. Rows and columns are labelled by their positions."""
        start = 0
        with reading(self.path):
            for chunk in self._chunks():
                chunk.index, chunk.columns = (
                    pd.RangeIndex(start, start + len(chunk)),
                    pd.RangeIndex(chunk.shape[1]),
                )
                start += len(chunk)
                yield chunk

    @abstractmethod
    def _chunks(self) -> Iterator[pd.DataFrame]: ...

    @abstractmethod
    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        """These columns whole, with numbers as numbers."""

    def typed(self, cells: pd.Series) -> pd.Series:
        """A column of a chunk, as `read` would give it."""
        return cells

    def worded(self, cells: pd.Series) -> pd.Series:
        """The same for a column that is known to hold words."""
        return self.typed(cells)

    def blank(self, chunk: pd.DataFrame) -> Bools:
        """The rows that are spacing or ruled lines, and stand for no one."""
        return np.zeros(len(chunk), dtype=np.bool_)


class Sheet(TableFile):
    """A table laid out by a person, who may have added a title, empty rows or totals."""

    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        cells = pd.concat([chunk.loc[~self.blank(chunk), list(positions)] for chunk in self.chunks()])
        cells = cells.reset_index(drop=True)
        typed = {position: self.typed(column) for position, column in cells.items()}
        return pd.DataFrame(typed, index=cells.index, copy=False)

    def chunks(self) -> Iterator[pd.DataFrame]:
        ending = pd.DataFrame()
        for chunk in super().chunks():
            ending = pd.concat([ending, chunk.iloc[np.flatnonzero(~self.blank(chunk))[-HEADER_ROWS:]]])
            ending = ending.tail(HEADER_ROWS)
            yield chunk
        self._refuse_totals(ending)

    def worded(self, cells: pd.Series) -> pd.Series:
        return cells.astype(str).str.strip()

    def blank(self, chunk: pd.DataFrame) -> Bools:
        # In a table of one column, an empty cell is a person with a missing value.
        blank = np.full(len(chunk), chunk.shape[1] > 1)
        for _, cells in chunk.items():
            if not blank.any():
                break
            blank &= (self.worded(cells).fillna("").str.strip("-") == "").to_numpy(np.bool_)
        return blank

    def _refuse_totals(self, ending: pd.DataFrame) -> None:
        for _, cells in ending.items():
            last = str(cells.iloc[-1]).strip() if len(cells) and pd.notna(cells.iloc[-1]) else ""
            if (
                re.fullmatch(r"(grand )?totals?:?", last, re.IGNORECASE)
                and (cells == cells.iloc[-1]).sum() == 1
            ):
                raise InputError(
                    f"The last row of {self.path} is marked {last!r}, and is not a person. Delete it."
                )
            if last:
                return


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a reader raises about a file into one message."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not in the expected text encoding. Save it as UTF-8, or name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16."
            ) from None
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}. Check its format, or export it again.") from None
