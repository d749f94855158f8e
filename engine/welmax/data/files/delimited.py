"""CSV and TSV files."""

import bz2
import codecs
import csv
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from welmax.arrays import Name
from welmax.data.files.sheet import HEADER_ROWS, Sheet, typed_text
from welmax.data.headers import fit_as_header
from welmax.data.spelling import (
    EITHER_WAY,
    decimal_marks,
    either_way,
    matches,
)
from welmax.errors import InputError

SEPARATORS = ",;\t|"
BLOCK_BYTES = 2**20
"""Arrow reads up to 32 blocks ahead. Wide files get larger ones, since each chunk has a cost per column."""
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


class DelimitedFile(Sheet):
    """The header is the line that holds the named columns, and the separator is what stands between them."""

    def __init__(self, path: Path, names: Sequence[Name], encoding: str) -> None:
        self.path, self.encoding = path, codecs.lookup(encoding).name.removesuffix("-sig")
        with io.TextIOWrapper(_open(path), self.encoding, newline="") as text:
            top = list(itertools.islice(text, HEADER_ROWS))
        if not "".join(top).strip():
            raise InputError(f"{path} is empty. Export it again.")
        if "\0" in top[0]:  # UTF-16 without a byte-order mark decodes as UTF-8, with zeros between letters.
            raise UnicodeError
        self.has_bom = top[0].startswith("\ufeff")
        top[0] = top[0].removeprefix("\ufeff")
        self._skip, self.separator, self.header = _find_header(top, names)

    def typed(self, cells: pd.Series) -> pd.Series:
        mark = self._decimal_mark
        if mark is None and self.separator == ";":
            text = cells.str.strip()
            doubtful = text[matches(text, EITHER_WAY)]
            if len(doubtful) and not decimal_marks(text):
                heading = self.header[int(str(cells.name))]
                raise InputError(f"The column {heading!r} has {either_way(doubtful.iloc[0])}")
        return typed_text(cells, mark)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """What the top of the file shows, for columns such as 1,234 that do not show it themselves."""
        shown = set(decimal_marks(self._sample.str.strip()))
        if self.separator == ",":
            shown.add(".")
        return shown.pop() if len(shown) == 1 else None

    def _chunks(self) -> Iterator[pd.DataFrame]:
        names = [str(position) for position in range(len(self.header))]
        last = None
        for batch in self._batches(names):
            if last is None:
                self._sample = pa.chunked_array(batch.slice(0, 1000).columns).to_pandas()
            last = batch[-1][-1].as_py() if len(batch) else last or ""
            yield batch.to_pandas()
        # Arrow lets an open quote run on to the end of the file, last line break included.
        if last and last.endswith(("\n", "\r")):
            raise InputError(
                f'{self.path} has a quote (") that never closes, at {last[:40]!r}. Close or remove it.'
            )

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f" \t\x1a{self.separator}"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            with _open(self.path) as stream:
                # The header is read again as a row, so that a file without data is not an empty file.
                batches = pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=BLOCK_BYTES * min(1 + len(names) // 16, 16),
                        skip_rows=self._skip,
                        column_names=names,
                        encoding=self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
                )
                yield next(batches).slice(1)
                yield from batches
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"{self.path} has {len(names)} columns, but this line has {ragged[0].actual_columns}: "
                f"{ragged[0].text[:80]!r}. Delete it if it is not data, and put quotes round any value "
                f"that holds {self.separator!r}."
            ) from None


def _find_header(top: list[str], names: Sequence[Name]) -> Header:
    """The line that fits best. Of equals, the first, and then the one that its separator parts most."""
    candidates = []
    for separator in SEPARATORS:
        rows, line = csv.reader(top, delimiter=separator, skipinitialspace=True), 0
        with suppress(csv.Error):  # Under the wrong separator, a quote may never close.
            for row in rows:
                candidates.append(Header(line, separator, row))
                line = rows.line_num
    if not candidates:
        raise csv.Error("its first line is not a header")
    return max(candidates, key=lambda each: (fit_as_header(each.cells, names), -each.line, len(each.cells)))


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        stream: IO[bytes] = COMPRESSED.get(path.suffix.lower(), open)(path, "rb")
        return stream
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files. Unzip it, and name the one to read.")
        return archive.open(members[0])
