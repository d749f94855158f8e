"""`welmax amc`. Torch is imported only once a command runs."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from welmax_amc.choices import Architecture, Method, Task, require_torch

if TYPE_CHECKING:
    from welmax_amc.networks import Network

app = typer.Typer(name="amc", help="Train and inspect the AMC networks.", no_args_is_help=True)


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="A new file for the weights. Its checkpoint goes beside it.")],
    task: Annotated[Task, typer.Option(help="What the network estimates.")] = "regression",
    minutes: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    steps: Annotated[int | None, typer.Option(help="Stop after this many steps.")] = None,
    architecture: Annotated[Architecture, typer.Option(help="reference is the published one.")] = "shrinkage",
    method: Annotated[Method, typer.Option(help="How the two players move.")] = "descent-ascent",
    start_from: Annotated[
        Path | None, typer.Option(help="Weights to begin with. A CATE network can begin as a regression one.")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(help="Data sets in a step.", show_default="18, or 256 on CUDA")
    ] = None,
    rate: Annotated[float, typer.Option(help="The estimator's peak learning rate.")] = 2e-3,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="CUDA if present")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
) -> None:
    """Train an estimator against Nature. Ctrl-C saves a checkpoint, and the same command resumes from it."""
    require_torch()
    import torch
    from rich.console import Console
    from rich.progress import Progress

    from welmax_amc import training
    from welmax_amc.networks import ARCHITECTURES, load_network

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # softmax tails are denormal, and slow on a CPU
    network = ARCHITECTURES[architecture](task)
    if start_from:
        network.start_from(load_network(start_from))
    settings = training.Settings(method=method, batch=batch, rate=rate, seed=seed)

    console = Console(stderr=True)
    with Progress(console=console, disable=not console.is_terminal) as bar:
        job, logged = bar.add_task("starting", total=1), -1

        def report(progress: training.Progress) -> None:
            nonlocal logged
            status = f"step {progress.step:,}, risk {progress.risk:.3f}"
            bar.update(job, completed=progress.done, description=status)
            if bar.disable and (percent := int(100 * progress.done)) > logged:
                console.print(f"{percent}%: {status}")
                logged = percent

        command = shlex.join(["welmax", *sys.argv[1:]])
        training.train(
            network,
            out,
            minutes=minutes,
            steps=steps,
            settings=settings,
            device=device,
            command=command,
            report=report,
        )
    typer.echo(f"Wrote {out}")


@app.command()
def show(
    weights: Annotated[
        Path | None, typer.Argument(help="A weights file.", show_default="the shipped ones")
    ] = None,
) -> None:
    """Say what a network is and how it was trained."""
    require_torch()
    from welmax_amc.networks import load_network, shipped_network

    networks = [load_network(weights)] if weights else [shipped_network(task) for task in get_args(Task)]
    typer.echo("\n\n".join(map(_summary, networks)))


def _summary(network: "Network") -> str:
    count = sum(parameter.numel() for parameter in network.parameters())
    title = f"{network.task}: a {network.architecture} network of {count:,} parameters"
    if not (run := network.provenance):
        return f"{title}, with no record of training"
    earlier, kinds = run["started_from"], Counter(prior.partition("(")[0] for prior in run["priors"])
    facts = {
        "Command": run["command"],
        "Training": f"{run['steps']:,} steps of {run['method']}, batch {run['batch']}, seed {run['seed']}",
        "Priors": ", ".join(f"{number} {kind}" for kind, number in kinds.items()),
        "Time": f"{run['seconds'] / 60:.1f} minutes, {run['cpu_seconds'] / 60:.1f} of CPU time",
        "Hardware": f"{run['hardware']}, torch {run['torch']}",
        "Start": earlier and f"weights that had {earlier['steps']:,} steps",
    }
    return "\n".join([title, *(f"  {name:<10}{fact}" for name, fact in facts.items() if fact)])
