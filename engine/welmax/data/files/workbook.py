"""Excel workbooks."""

import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from welmax.arrays import Name
from welmax.data.files.sheet import HEADER_ROWS, Sheet, typed_text
from welmax.data.headers import fit_as_header
from welmax.errors import InputError, listing


class Workbook(Sheet):
    """The table is on the first sheet that has the named columns. A sheet is small enough to hold whole."""

    def __init__(self, path: Path, names: Sequence[Name]) -> None:
        import openpyxl

        self.path = path
        # openpyxl warns of styles and extensions that it drops, none of which is data.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet, line = _find_header(book.worksheets, names, path)
            columns = itertools.zip_longest(*itertools.islice(sheet.values, line, None))
            table = pd.DataFrame(dict(enumerate(columns)), dtype=object).dropna(axis="columns", how="all")
        self.header = ["" if pd.isna(cell) else str(cell) for cell in table.iloc[0]]
        self._cells = table.iloc[1:]

    def typed(self, cells: pd.Series) -> pd.Series:
        inferred = cells.infer_objects()
        return typed_text(inferred.fillna("")) if isinstance(inferred.dtype, pd.StringDtype) else inferred

    def _chunks(self) -> Iterator[pd.DataFrame]:
        filled = self._cells.notna().any(axis="columns")
        yield self._cells[filled[::-1].cummax()[::-1]]  # Formatting alone can add thousands of empty rows.


def _find_header(sheets: Sequence[Any], names: Sequence[Name], path: Path) -> tuple[Any, int]:
    """The sheet and the line of the header.

    Named columns count first, then that the sheet is visible, then its place in the book, then a full row.
    """
    ranks, complete = {}, set()
    for place, sheet in enumerate(sheets):
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
        visible = sheet.sheet_state == "visible"
        for line, row in enumerate(itertools.islice(sheet.values, HEADER_ROWS)):
            fit = fit_as_header(row, names)
            if fit.filled:
                ranks[sheet, line] = (fit.named, visible, -place if fit.named else 0, fit.filled)
            if names and fit.named == len(names):
                complete.add(sheet.title)
    if not ranks:
        raise InputError(f"{path} is empty. Export it again.")
    sheet, line = max(ranks, key=ranks.__getitem__)
    if rivals := complete - {sheet.title}:
        logging.getLogger("welmax").warning(
            "Reading the sheet %r of %s, and not %s, with the same columns.",
            sheet.title,
            path,
            listing(sorted(rivals)),
        )
    return sheet, line
