"""Tables on disk. The name of a file says its format."""

import os
from collections.abc import Sequence
from pathlib import Path

from welmax.arrays import Name
from welmax.data.files.base import EXCEL, PARQUET, TableFile, reading
from welmax.data.files.delimited import DelimitedFile
from welmax.data.files.stata import StataFile
from welmax.data.files.workbook import Workbook
from welmax.errors import InputError

UNREAD = {".xls", ".xlsb", ".ods", ".sav", ".sas7bdat", ".rds", ".rda", ".rdata", ".json", ".feather", ".pkl"}


def open_table(path: str | os.PathLike[str], names: Sequence[Name], encoding: str | None = None) -> TableFile:
    """`names` are columns to expect. They show where the header is, and the file need not have them all."""
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix in UNREAD:
        raise InputError(f"Cannot read {suffix} files. Save {file} as CSV, Parquet, .xlsx or .dta.")
    with reading(file):
        if not file.stat().st_size and file.is_file():
            raise InputError(f"{file} is empty. Export it again.")
        if not file.is_file():
            raise InputError(f"{file} is a folder or a pipe. Give the path of one file.")
        if suffix in PARQUET:
            from welmax.data.files.parquet import ParquetFile  # Slow to import.

            return ParquetFile(file)
        if suffix == ".dta":
            return StataFile(file)
        if suffix in EXCEL:
            return Workbook(file, names)
        return DelimitedFile(file, names, encoding or "utf-8")
