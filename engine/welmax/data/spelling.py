"""How people write numbers, truth values and gaps as text."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from welmax.arrays import Bools, Floats

GAPS = frozenset(
    ["", ".", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat",
     "null", "\\n", "missing", "none"]
)  # fmt: skip
"""In lower case. They mean "missing" among numbers, dates and yes/no values; among words they are words."""

SPACERS = " '’\u00a0\u202f"
OTHER_MARK = {".": ",", ",": "."}


def _grammar(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{OTHER_MARK[mark]}]\d{{3}})+|(?:[{SPACERS}]\d{{3}})+)"
    return rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


NUMBER = {mark: _grammar(mark) for mark in OTHER_MARK}
"""A number, by its decimal mark."""
ANY_NUMBER = "|".join(f"(?:{grammar})" for grammar in NUMBER.values())
EITHER_WAY = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
"""Such as 1,234, whose mark may be a decimal one or part the thousands."""
AMOUNT = rf"[-+(<>~]?[$€£¥]? ?(?:{ANY_NUMBER}) ?[^\d]{{0,8}}"
"""A number, perhaps with a currency, a unit or an accountant's sign."""


def matches(text: pd.Series, pattern: str) -> Bools:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(np.bool_, na_value=False)


def is_gap(text: pd.Series) -> Bools:
    return (text.isna() | text.str.lower().isin(GAPS)).to_numpy(np.bool_)


def are_codes(text: pd.Series) -> bool:
    """Whether reading these whole numbers as numbers would lose something: leading zeros, or digits."""
    return bool(matches(text, r"0\d+|\d{16,}").any())


def decimal_marks(text: pd.Series) -> dict[str, int]:
    """For each decimal mark, how many of the cells are numbers with that mark and not with the other."""
    fits = {mark: matches(text, grammar) for mark, grammar in NUMBER.items()}
    counts = {mark: int((fits[mark] & ~fits[other]).sum()) for mark, other in OTHER_MARK.items()}
    return {mark: count for mark, count in counts.items() if count}


def read_numbers(text: pd.Series, mark: str | None = None) -> Floats:
    """NaN for a cell that is not a number. `mark` is the decimal mark where the cells do not show it.

    Without either, 1.234 is read as Python reads it, and 1,234 is not read.
    """
    if mark != ",":
        with suppress(pa.ArrowInvalid):
            return _cast(text)
    shown = decimal_marks(text)
    mark = max(shown, key=shown.__getitem__) if shown else mark
    if mark is None:
        text, mark = text.mask(text.str.contains(",", regex=False)), "."
    plain = text.where(matches(text, NUMBER[mark])).str.replace(
        f"[{OTHER_MARK[mark]}{SPACERS}]", "", regex=True
    )
    return _cast(plain.str.replace(mark, ".").str.replace("−", "-"))


def either_way(cell: str) -> str:
    """The end of a message about a cell that matches `EITHER_WAY`."""
    return (
        f"{cell}, which may mean {cell.replace(',', '').replace('.', '')} or a number with three decimals. "
        "Save the file without thousands separators, or as Excel or Parquet."
    )


def _cast(text: pd.Series) -> Floats:
    return np.array(pa.array(text).cast(pa.float64()), dtype=np.float64)
