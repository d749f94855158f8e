"""What CSV files and workbooks share: cells that a person has laid out and typed."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from welmax.arrays import Bools
from welmax.data.files.base import TableFile
from welmax.data.spelling import ANY_NUMBER, GAPS, are_codes, is_gap, read_numbers
from welmax.errors import InputError

HEADER_ROWS = 100
"""How far down a sheet its header may be."""
ENDING_ROWS = 100
"""A "Total" that recurs among this many last rows is a label like any other."""


class Sheet(TableFile):
    """A table laid out by a person, who may have added a title, empty rows or totals."""

    def read(self, positions: Sequence[int], most_rows: float) -> pd.DataFrame:
        parts, rows = [], 0
        for chunk in self.chunks():
            parts.append(chunk.loc[~self.blank(chunk), list(positions)])
            rows += len(parts[-1])
            self._check_length(rows, most_rows)
        cells = pd.concat(parts, ignore_index=True)
        typed = {position: self.typed(column) for position, column in cells.items()}
        return pd.DataFrame(typed, index=cells.index, copy=False)

    def chunks(self) -> Iterator[pd.DataFrame]:
        ending = pd.DataFrame()
        for chunk in super().chunks():
            ending = pd.concat([ending, chunk.iloc[np.flatnonzero(~self.blank(chunk))[-ENDING_ROWS:]]])
            ending = ending.tail(ENDING_ROWS)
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
        """Only the first filled cell of the last row can mark it."""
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


def typed_text(cells: pd.Series, mark: str | None = None) -> pd.Series:
    """Numbers or booleans where every cell is one or is missing. Otherwise trimmed text."""
    text = cells.str.strip()
    text = text.mask(text == "")
    short = text.str.len().to_numpy(np.float64, na_value=0) <= max(map(len, GAPS))
    gaps = text.isna().to_numpy(copy=True)
    # Among doses or amounts, "None" is as likely to be an arm as a gap, so the column's role decides.
    gaps[short] = is_gap(text[short]) & (text[short].str.lower() != "none")
    filled = text.mask(gaps)
    if gaps.all():
        return text
    first = str(filled.iloc[int(gaps.argmin())])
    if first.lower() in ("true", "false"):
        truth = filled.str.lower().map({"true": True, "false": False})
        return truth.astype("boolean") if (truth.isna() == gaps).all() else text
    if not re.fullmatch(ANY_NUMBER, first):
        return text
    values = read_numbers(filled, mark)
    whole = np.all(values == np.floor(values), where=~gaps)
    if np.isnan(values[~gaps]).any() or (whole and are_codes(filled)):
        return text
    return pd.Series(values, cells.index, name=cells.name)
