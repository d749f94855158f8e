"""Markdown tables of means with their standard errors."""

import argparse
from collections.abc import Iterable, Sequence

import numpy as np


def count_option(description: str | None, name: str, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(f"--{name}", type=int, default=default)
    return getattr(parser.parse_args(), name)


def standard_error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def mean_and_error(values: Sequence[float], digits: int = 3) -> str:
    return f"{np.mean(values):.{digits}f} ± {standard_error(values):.{digits}f}"


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(names)
    row(["---"] * len(names))
