"""Markdown tables, printed whole or a row at a time, and means with their standard errors."""

import argparse
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np


def count_option(description: str | None, name: str, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(f"--{name}", type=int, default=default)
    return getattr(parser.parse_args(), name)


def standard_error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def mean_and_error(values: Sequence[float], digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ± {standard_error(values):.{digits}f}"


def header(*names: str) -> None:
    print(f"\n{_heading(names)}")


def row(values: Iterable[object]) -> None:
    print(_line(values), flush=True)


def markdown(rows: Iterable[Mapping[str, object]]) -> str:
    """A table with a column for every key that any row has."""
    rows = list(rows)
    names = list(dict.fromkeys(key for each in rows for key in each))
    return "\n".join([_heading(names), *(_line(each.get(name, "") for name in names) for each in rows)])


def cell(value: object) -> str:
    """Three significant digits for a float. Format it yourself where more matter."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value).replace("|", "\\|")


def _heading(names: Sequence[str]) -> str:
    return f"{_line(names)}\n{_line(['---'] * len(names))}"


def _line(values: Iterable[object]) -> str:
    return f"| {' | '.join(map(cell, values))} |"
