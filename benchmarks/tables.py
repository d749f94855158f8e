"""What the solver benchmarks share: speed ratios from `wm.benchmark` tables, and Markdown."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

import welmax as wm

OUT_OF_TIME = ("time limit", "killed: time")


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


@dataclass(frozen=True)
class Speedup:
    ratio: float
    instances: int
    unfinished: int
    """How often the peer ran out of time, which makes `ratio` a lower bound."""

    def __str__(self) -> str:
        return f"{'over ' if self.unfinished else ''}{cell(self.ratio)}×"


def speedup(table: pd.DataFrame, ours: str, peer: str, clock: str = "seconds") -> Speedup:
    """The geometric mean of the peer's time over ours, on the instances that the peer accepted.

    It raises unless we proved every one of them, with a value no lower than the peer's.
    """
    mine, theirs = (table[table["solver"] == name].set_index("problem") for name in (ours, peer))
    theirs = theirs[theirs["status"] != "declined"]
    mine = mine.loc[theirs.index]
    late = theirs["status"].isin(OUT_OF_TIME)
    faults = {
        f"{ours} has no proof": ~mine["optimal"] | mine["refuted"],
        f"{ours} is below {peer}": mine["value"] < theirs["value"] - 2 * wm.TOLERANCE * mine["scale"],
        f"{peer} failed": theirs["value"].isna() & ~late,
    }
    for fault, where in faults.items():
        if where.any():
            raise ValueError(f"{fault} on {', '.join(mine['instance'][where])}")
    # A peer that ran out of time is charged no more than the limit.
    times = theirs[clock].mask(late, theirs[[clock, "time_limit"]].min(axis=1))
    return Speedup(geometric_mean(times / mine[clock]), len(mine), int(late.sum()))


def seconds_by_solver(table: pd.DataFrame) -> list[dict[str, object]]:
    """A row for each instance and a column for each solver, for `markdown`."""

    def shown(run: pd.Series) -> str:
        if math.isnan(run["seconds"]):
            return str(run["status"])
        verdict = "refuted" if run["refuted"] else run["status"]
        return f"{cell(run['seconds'])} s" + ("" if verdict == "optimal" else f" ({verdict})")

    return [
        {"class": kind, "instance": instance} | {run["solver"]: shown(run) for _, run in runs.iterrows()}
        for (kind, instance), runs in table.groupby(["policy_class", "instance"], sort=False)
    ]


def markdown(rows: Iterable[Mapping[str, object]]) -> str:
    """A table with a column for every key that any row has."""
    rows = list(rows)
    header = list(dict.fromkeys(key for row in rows for key in row))
    lines = [header, ["---"] * len(header), *([cell(row.get(key, "")) for key in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value: object) -> str:
    """Three significant digits for a float. Format it yourself where more matter."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value).replace("|", "\\|")
