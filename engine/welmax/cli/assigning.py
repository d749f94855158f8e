"""Running a rule over a file, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from welmax.arrays import Ints, Name
from welmax.data.encoding import unseen
from welmax.data.files import open_table
from welmax.data.files.writing import inert
from welmax.data.headers import fold, positions
from welmax.data.values import label
from welmax.errors import InputError
from welmax.policy.policy import Policy

NO_ONE = -1
"""The arm of an empty row."""


class Assigner:
    """Its counts are complete once `chunks` has run out."""

    def __init__(self, policy: Policy, path: Path, column: str, encoding: str | None) -> None:
        self.policy = policy
        known = [*(feature.name for feature in policy.columns), *policy.inputs]
        self.source = open_table(path, known if policy.width is None else (), encoding)
        headings = self.source.header
        if fold(column) in map(fold, headings):
            raise InputError(f"{path} already has a column {column!r}. Name the new one with --column.")
        self.header = [*headings, column]
        self._places: dict[Name, int] = (
            dict(zip(policy.inputs, positions(headings, policy.inputs), strict=True))
            if policy.width is None
            else {place: place for place in range(len(headings))}
        )
        self._levels = {c.name: c.levels for c in policy.columns if c.categorical and c.name in policy.inputs}
        self._counts = np.zeros(len(policy.arms), dtype=np.int64)
        self._unseen: Counter[Name] = Counter()
        self._examples: dict[Name, object] = {}

    def chunks(self, as_text: bool, progress: Callable[[str, int, int], None]) -> Iterator[pd.DataFrame]:
        """The file's cells as they are stored, and the arms in one more column."""
        arms: list[Any] = list(self.policy.arms)
        if as_text or any(isinstance(arm, str) for arm in arms):
            arms = [inert(arm) if as_text and isinstance(arm, str) else str(arm) for arm in arms]
        written = pd.array(arms)
        for chunk in self.source.chunks():
            assignment = self._assign(chunk)
            self._counts += np.bincount(assignment[assignment != NO_ONE], minlength=len(arms))
            chunk[chunk.shape[1]] = written.take(assignment, allow_fill=True)
            yield chunk
            progress("Assigning rows", int(self._counts.sum()), 0)

    def summary(self) -> dict[str, Any]:
        return {
            "rows": self._counts.sum(),
            "counts": dict(zip(map(str, self.policy.arms), self._counts, strict=True)),
            "unseen": dict(self._unseen),
        }

    def notes(self) -> list[str]:
        return [
            f"In {count:,} of the rows, {name!r} has a value that is new to the rule, such as "
            f"{self._examples[name]!r}. They are assigned as if it were missing."
            for name, count in self._unseen.items()
        ]

    def __str__(self) -> str:
        rows = self._counts.sum()
        named = zip(self.policy.arm_names, self._counts, strict=True)
        shares = ", ".join(f"{count:,} ({count / max(rows, 1):.1%}) get {name}" for name, count in named)
        return f"{rows:,} rows: {shares}"

    def _assign(self, chunk: pd.DataFrame) -> Ints:
        table, blank = pd.DataFrame(index=chunk.index), self.source.blank(chunk)
        for name, place in self._places.items():
            cells = chunk[place].mask(blank) if blank.any() else chunk[place]  # Ruled lines are not values.
            # A chunk may happen to hold only those of a column's words that look like numbers.
            words = any(isinstance(level, str) for level in self._levels.get(name, ()))
            table[name] = (self.source.worded if words else self.source.typed)(cells)
        self._count_unseen(table)
        return np.where(blank, NO_ONE, self.policy.assign(table))

    def _count_unseen(self, table: pd.DataFrame) -> None:
        for name, levels in self._levels.items():
            if (new := unseen(table[name], levels)).any():
                self._unseen[name] += int(new.sum())
                self._examples.setdefault(name, label(table[name].iloc[new.argmax()]))
