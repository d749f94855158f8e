"""`welmax bench`."""

import math
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import welmax as wm
from welmax.cli.specs import parse_class, parse_constraint
from welmax.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from welmax.bench.job import Row

QUICK_TOUR = ("strong-signs", "weak-mixed-signs", "weak-discrete(arms=3)", "null-binary(features=20)")
SHOWN = ["solver", "status", "value", "gap", "seconds", "cpu_seconds", "peak_mb"]


def bench(
    families: Annotated[
        list[str] | None,
        typer.Argument(help='Instance families, such as "weak-mixed(rows=5000, arms=3)". Default: a few.'),
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", help='The policy class, such as "tree(depth=3)".')
    ] = None,
    solver: Annotated[
        list[str] | None,
        typer.Option(
            help="A registered name, or FILE.py:CLASS. Repeat it for more. Default: all registered."
        ),
    ] = None,
    data: Annotated[list[Path] | None, typer.Option(help="A file to run on. Repeat it for more.")] = None,
    features: Annotated[str | None, typer.Option(help="The file's feature columns, as a,b,c.")] = None,
    rewards: Annotated[
        str | None, typer.Option(help="Its reward columns, baseline first, or one column of gains.")
    ] = None,
    weights: Annotated[str | None, typer.Option(help="Its column of weights.")] = None,
    constraint: Annotated[
        list[str] | None, typer.Option(help='Such as "budget(share=0.3)". Repeat it for more.')
    ] = None,
    time_limit: Annotated[float, typer.Option(help="Seconds for each run.")] = 60,
    memory_limit: Annotated[float, typer.Option(help="Megabytes for each run.")] = 4000,
    n_jobs: Annotated[int, typer.Option(help="Threads for each run; -1 is all cores.")] = 1,
    trace: Annotated[bool, typer.Option(help="Record incumbents and bounds over time.")] = True,
    out: Annotated[
        Path | None, typer.Option(help="A CSV file to write the table to, and resume from.")
    ] = None,
    plots: Annotated[Path | None, typer.Option(help="A folder for the plots, as PNG files.")] = None,
) -> None:
    """Compare solvers on simulated instances or your own rewards. Exits 1 if a solver's claim is false."""
    from welmax.bench.families import Family

    policy_class = _contested_class() if class_ is None else parse_class(class_)
    constraints = [parse_constraint(text) for text in constraint or ()]
    if not data and (features or rewards or weights):
        raise InputError(
            "--features, --rewards and --weights name the columns of a file. Give it with --data."
        )
    simulated = families or (() if data else QUICK_TOUR)
    instances: dict[str, Any] = {str(Family.parse(name)): name for name in simulated}
    named = [name for each in constraints for name in each.columns]
    instances |= {str(path): _from_file(path, features, rewards, weights, named) for path in data or ()}
    if plots:
        try:
            plots.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {plots}: {error.strerror}. Choose another.") from error

    table = wm.benchmark(
        policy_class,
        instances,
        [_solver(text) for text in solver] if solver else None,
        time_limit,
        constraints=constraints,
        n_jobs=n_jobs,
        memory_limit=memory_limit,
        out=out,
        trace=trace,
        progress=_report,
    )
    typer.echo(_summary(table))
    if plots:
        _save_plots(table, plots)
    if table["refuted"].any() or (table["status"] == "invalid").any():
        raise typer.Exit(1)


def _contested_class() -> "wm.PolicyClass":
    """The first built-in class that has solvers to compare, with its default settings."""
    from welmax.plugins.registry import registry

    return next(kind() for kind in registry().built_in_classes() if len(registry().solvers(kind)) > 1)


def _from_file(
    path: Path, features: str | None, rewards: str | None, weights: str | None, named: list[Any]
) -> tuple[Any, ...]:
    from welmax.data.table import as_frame

    if not (features and rewards):
        raise InputError("--data needs --features and --rewards, to say which columns are which.")
    seen, arms = ([name.strip() for name in names.split(",")] for names in (features, rewards))
    table = as_frame(path, [*seen, *named, *arms, *([weights] if weights else [])])
    X = as_frame(table, [*seen, *named])
    return X, table[arms if len(arms) > 1 else arms[0]], table[weights] if weights else None


def _solver(text: str) -> "str | wm.Solver":
    file, _, name = text.rpartition(":")
    if not file:
        return name
    try:
        found = runpy.run_path(file)
    except Exception as error:
        raise InputError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    kinds = {
        key: kind for key, kind in found.items() if isinstance(kind, type) and issubclass(kind, wm.Solver)
    }
    if name not in kinds:
        raise unknown(f"solver class in {file} named", name, kinds)
    try:
        return kinds[name]()
    except TypeError as error:
        raise InputError(f"Cannot create {name} without arguments: {error}.") from error


def _report(row: "Row") -> None:
    took = "" if math.isnan(row["seconds"]) else f", {row['seconds']:.3g} s"
    typer.echo(f"{row['instance']}: {row['solver']}: {row['status']}{took}", err=True)


def _summary(table: "pd.DataFrame") -> str:
    first = table.iloc[0]
    heading = filter(None, [first["policy_class"], first["constraints"], f"threads: {first['threads']}"])
    lines = [f"{'; '.join(heading)}; {first['machine']}"]
    formats = {"value": "{:.6g}".format, "peak_mb": "{:,.0f}".format}
    for instance, runs in table.groupby("instance", sort=False):
        shown = runs.assign(status=runs["status"].mask(runs["refuted"], runs["status"] + " (REFUTED)"))[SHOWN]
        text = shown.to_string(index=False, na_rep="-", float_format="{:.3g}".format, formatters=formats)
        notes = [f"{run['solver']}: {run['note']}" for _, run in runs[runs["note"] != ""].iterrows()]
        lines += ["", str(instance), *(f"  {line}" for line in [*text.splitlines(), *notes])]
    return "\n".join(lines)


def _save_plots(table: "pd.DataFrame", folder: Path) -> None:
    from welmax.bench.plots import SIZES, plot_gaps, plot_profile, plot_scaling

    figures = {"profile": plot_profile(table), "gaps": plot_gaps(table)}
    figures["scaling"] = plot_scaling(table, max(SIZES, key=lambda size: table[size].nunique()))
    for name, figure in figures.items():
        with wm.atomic_write(folder / f"{name}.png") as temporary:
            figure.savefig(temporary)
