"""What every format offers."""

import csv
import lzma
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
from welmax.limits import REMEDY

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
CHUNK_CELLS = 1_000_000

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
                chunk.index = pd.RangeIndex(start, start + len(chunk))
                chunk.columns = pd.RangeIndex(chunk.shape[1])
                start += len(chunk)
                yield chunk

    @abstractmethod
    def _chunks(self) -> Iterator[pd.DataFrame]: ...

    @abstractmethod
    def read(self, positions: Sequence[int], most_rows: float) -> pd.DataFrame:
        """These columns whole, with numbers as numbers. A longer file is refused as soon as that shows."""

    def typed(self, cells: pd.Series) -> pd.Series:
        """A column of a chunk, as `read` would give it."""
        return cells

    def worded(self, cells: pd.Series) -> pd.Series:
        """The same for a column that is known to hold words."""
        return self.typed(cells)

    def blank(self, chunk: pd.DataFrame) -> Bools:
        """The rows that are spacing or ruled lines, and stand for no one."""
        return np.zeros(len(chunk), dtype=np.bool_)

    def _check_length(self, rows: int, most_rows: float) -> None:
        if rows > most_rows:
            raise InputError(f"{self.path} has more than the limit of {most_rows:,} rows. {REMEDY['rows']}")


def from_arrow(table: pa.Table, positions: Sequence[int]) -> pd.DataFrame:
    frame: pd.DataFrame = table.select(positions).to_pandas(ignore_metadata=True, date_as_object=False)
    return frame if positions else pd.DataFrame(index=range(table.num_rows))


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
