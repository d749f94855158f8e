"""Stata files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from welmax.data.files.base import CHUNK_CELLS, TableFile, reading
from welmax.data.value_labels import with_labels

LARGEST_CODE = 2_147_483_620
"""Larger codes are Stata's own missing values, .a to .z."""


class StataFile(TableFile):
    def __init__(self, path: Path) -> None:
        with pd.read_stata(path, iterator=True) as reader:
            self.path, self.header = path, list(reader.variable_labels())
            # pandas reads the row count and each column's set of labels, but has no public names for them.
            self._rows, sets = vars(reader)["_nobs"], vars(reader)["_lbllist"]
            defined = {
                name: {int(code): text for code, text in labels.items() if code <= LARGEST_CODE}
                for name, labels in reader.value_labels().items()
            }
        self._labels = {column: defined.get(name) for column, name in zip(self.header, sets, strict=True)}

    def read(self, positions: Sequence[int], most_rows: float) -> pd.DataFrame:
        self._check_length(self._rows, most_rows)
        names = [self.header[position] for position in positions]
        with reading(self.path):
            return self._labelled(pd.read_stata(self.path, columns=names, convert_categoricals=False))

    def _chunks(self) -> Iterator[pd.DataFrame]:
        if not self._rows:
            yield pd.DataFrame(columns=self.header)
            return
        rows = max(1, CHUNK_CELLS // len(self.header))
        with pd.read_stata(self.path, chunksize=rows, convert_categoricals=False) as reader:
            yield from map(self._labelled, reader)

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in frame.select_dtypes("number"):
            if labels := self._labels[str(name)]:
                frame[name] = with_labels(frame[name], labels)
        return frame
