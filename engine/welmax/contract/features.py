"""The features as rules and solvers see them: one float matrix, and what each column means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from welmax.arrays import Floats, Ints, Label, Name, take_rows

EPOCH = datetime(1970, 1, 1)
MICROSECONDS_A_DAY = 86_400_000_000
TRUTH = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
"""The words that count as numbers, in lower case."""


@dataclass(frozen=True)
class Column:
    """A number stands for itself, a date for its days since 1970, a category for its index in `levels`.

    NaN is a missing value, or a category that is not among the levels.
    """

    name: Name
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[Label, ...] = ()

    def __str__(self) -> str:
        return self.name if isinstance(self.name, str) else f"x[{self.name}]"

    @property
    def categorical(self) -> bool:
        return self.kind == "category"

    def show(self, value: float) -> str:
        """A value in the user's terms. Numbers keep every digit, so that a printed rule can be copied."""
        if self.categorical:
            return str(self.levels[int(value)])
        if self.kind == "date":
            return str(EPOCH + timedelta(days=value)).removesuffix(" 00:00:00")
        return repr(float(value)).removesuffix(".0")

    def between(self, low: float, high: float) -> float:
        """The roundest threshold t for which `x <= t` parts two observed values."""
        low, high = float(low), float(high)
        middle = low / 2 + high / 2
        if self.kind == "date" and math.floor(middle) >= low:
            return float(math.floor(middle))
        if low < 0 < high:
            return 0.0
        roundings = (float(f"{middle:.{digits}e}") for digits in range(17))
        return next((t for t in roundings if low < t < high), low)


@dataclass(frozen=True)
class Features:
    """`values` is people × columns. It may be the user's own array, so never write to it."""

    values: Floats
    columns: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> "Features":
        return Features(take_rows(self.values, rows), self.columns)

    def select(self, positions: Sequence[int]) -> "Features":
        if list(positions) == list(range(len(self.columns))):
            return self
        return Features(self.values[:, list(positions)], tuple(self.columns[j] for j in positions))

    @property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.values).any())
