"""The tidy table: a row per run, its checks, and the file that it is resumed from."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from welmax.bench.job import Row
from welmax.contract.problem import TOLERANCE, Problem, chosen
from welmax.data.atomic import atomic_write
from welmax.data.files.writing import inert
from welmax.errors import InputError

COLUMNS = {
    **dict.fromkeys(["instance", "solver", "status"], "str"),
    **dict.fromkeys(["value", "bound", "gap"], "float64"),
    **dict.fromkeys(["optimal", "refuted"], "bool"),
    **dict.fromkeys(["seconds", "cpu_seconds", "total_seconds", "peak_mb", "input_mb"], "float64"),
    **dict.fromkeys(["note", "policy_class", "constraints", "family"], "str"),
    **dict.fromkeys(["rows", "features", "arms", "threads"], "int64"),
    **dict.fromkeys(["scale", "time_limit", "memory_limit"], "float64"),
    **dict.fromkeys(["machine", "versions", "trace", "problem", "key"], "str"),
}
TEXTS = [name for name, kind in COLUMNS.items() if kind == "str"]
RETRIED = ("declined", "crashed")
"""Often the fault of the set-up, such as a missing package, so a resumed benchmark tries again."""
TRACE_POINTS = 200
ROUNDING = 1e-12


def as_table(rows: Iterable[Row]) -> pd.DataFrame:
    """Add the verdicts that follow from the rows, alone and side by side."""
    table = pd.DataFrame(list(rows), columns=list(COLUMNS)).astype(COLUMNS).fillna(dict.fromkeys(TEXTS, ""))
    best = table.groupby("problem")["value"].transform("max")
    # An optimum is claimed within the tolerance of its bound, and each value has its own rounding.
    refuted = table["bound"] < best - 2 * TOLERANCE * table["scale"] - ROUNDING * best.abs()
    optimal = table["status"] == "optimal"
    return table.assign(gap=table["bound"] - table["value"], optimal=optimal, refuted=refuted)


def rechecked(row: Row, problem: Problem, baseline: float) -> Row:
    """Value the run's assignment on a copy of the problem that no solver has touched."""
    if "assignment" not in row:
        return row
    assignment = row["assignment"].astype(np.intp)
    value = baseline + float(chosen(problem.gains, assignment).sum())
    rounding = TOLERANCE * problem.scale + ROUNDING * abs(baseline)
    if (chosen(problem.loads, assignment).sum(axis=1) > problem.limits + ROUNDING).any():
        fault, value = "Its rule breaks a constraint", math.nan
    elif abs(value - row["value"]) > rounding:
        fault = f"Its rule is worth {value:.9g}, not {row['value']:.9g}"
    else:
        bound = value if row["status"] == "optimal" else max(value, row["bound"])
        return row | {"value": value, "bound": bound}
    note = f"{fault}. Does the solver write to the problem's arrays?"
    return row | {"status": "invalid", "value": value, "bound": math.nan, "note": note}


def pack_trace(points: Sequence[tuple[float, float, float]]) -> str:
    """JSON `[seconds, value, bound]` triples, null where there is none yet. A long trace is thinned."""
    changes = [point for k, point in enumerate(points) if k == 0 or point[1:] != points[k - 1][1:]]
    if len(changes) > TRACE_POINTS:
        changes = [changes[k] for k in np.linspace(0, len(changes) - 1, TRACE_POINTS, dtype=int)]
    return json.dumps([[x if math.isfinite(x) else None for x in point] for point in changes])


def traces(table: pd.DataFrame) -> pd.DataFrame:
    """A row per report of each run, ending with its final answer. The index is the run's in `table`."""
    points = []
    for index, run in table.iterrows():
        reports = [point for point in json.loads(run["trace"] or "[]") if point[0] < run["seconds"]]
        if not math.isnan(run["value"]):
            reports.append([run["seconds"], run["value"], run["bound"]])
        points += [(index, run["instance"], run["solver"], *report) for report in reports]
    long = pd.DataFrame(points, columns=["run", "instance", "solver", "seconds", "value", "bound"])
    return long.set_index("run").astype(dict.fromkeys(["seconds", "value", "bound"], float))


def read_results(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The table that `benchmark` wrote to `out`."""
    numbers = {name: [""] for name in COLUMNS if name not in TEXTS}
    try:
        table = pd.read_csv(path, dtype=COLUMNS, keep_default_na=False, na_values=numbers)
        return table[list(COLUMNS)]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path} as a benchmark's results. Choose another path.") from error


class Ledger:
    """Finished runs by key, written out after each one. The file keeps other benchmarks' runs too."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = None if path is None else Path(path).expanduser()
        self._rows: dict[str, Row] = {}
        if self._path and self._path.suffix != ".csv":
            raise InputError(f"The results are written as CSV, so {path} must end in .csv.")
        if self._path and self._path.exists():
            self._rows = {run["key"]: dict(run) for _, run in read_results(self._path).iterrows()}
        self._write()

    def finished(self, key: str) -> Row | None:
        row = self._rows.get(key)
        return row if row and row["status"] not in RETRIED else None

    def add(self, row: Row) -> None:
        if self._path:
            self._rows[row["key"]] = row | {name: inert(row[name]) for name in ("instance", "solver", "note")}
            self._write()

    def _write(self) -> None:
        if self._path:
            with atomic_write(self._path) as temporary:
                as_table(self._rows.values()).to_csv(temporary, index=False)
