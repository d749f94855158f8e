"""A training run: a budget, checkpoints, and a record of what was done."""

import json
import math
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

import welmax as wm
from welmax_amc.nature import Prior, default_priors
from welmax_amc.networks import Network, save_network
from welmax_amc.networks.storage import FilePath, describe, read_tensors, write_tensors
from welmax_amc.training.game import Game
from welmax_amc.training.settings import Settings

CHECKPOINT_SECONDS = 30.0
REPORT_STEPS = 20  # reading the risk waits for the device, so it is done seldom


@dataclass(frozen=True)
class Progress:
    step: int
    done: float
    """The share of the budget that is spent."""
    risk: float
    """The mean standardised risk since the last report."""


def train(
    network: Network,
    out: FilePath,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    priors: Sequence[Prior] | None = None,
    settings: Settings | None = None,
    device: str | None = None,
    command: str | None = None,
    report: Callable[[Progress], None] | None = None,
) -> Network:
    """Train a copy of `network` until `minutes` or `steps` run out, save it to `out`, and return it.

    `out` must not exist yet. A checkpoint lies beside it until the run ends, and the same call resumes from it.
    """
    budgets = [budget for budget in (minutes, steps) if budget is not None]
    if not budgets or not all(0 < budget < math.inf for budget in budgets):
        raise wm.InputError("Give the training a positive budget of minutes, of steps, or of both.")
    out = Path(out).expanduser()
    if out.exists():
        raise wm.InputError(f"{out} exists already, and training would replace it. Name a new file.")
    priors = default_priors() if priors is None else priors
    game = Game(network, priors, settings or Settings(), _device(device))
    plan = describe(network) | {
        "priors": [_summary(prior) for prior in priors],
        "settings": repr(game.settings),
        "starting weights": json.dumps(network.provenance),
    }
    checkpoint = out.with_name(out.name + ".checkpoint")
    spent = (
        _resume(game, checkpoint, plan)
        if checkpoint.exists()
        else {"steps": 0, "seconds": 0, "cpu_seconds": 0}
    )

    began, cpu_began = time.monotonic() - spent["seconds"], time.process_time() - spent["cpu_seconds"]
    step, saved = spent["steps"], -math.inf
    risks: list[torch.Tensor] = []
    while True:
        now = time.monotonic()
        spent = {"steps": step, "seconds": now - began, "cpu_seconds": time.process_time() - cpu_began}
        done = min(1, max(step / (steps or math.inf), spent["seconds"] / 60 / (minutes or math.inf)))
        if now - saved >= CHECKPOINT_SECONDS:
            write_tensors(checkpoint, "checkpoint", game.snapshot(), {"plan": plan, "spent": spent})
            saved = now
        if risks and (len(risks) == REPORT_STEPS or done == 1):
            if report:
                report(Progress(step, done, float(torch.stack(risks).mean())))
            risks.clear()
        if done == 1:
            break
        risks.append(game.step(step, done))
        step += 1

    trained = game.average.cpu()
    trained.provenance = {
        "command": command,
        "hardware": _hardware(game.device),
        "torch": str(torch.__version__),
        **{name: round(value, 1) for name, value in spent.items()},
        **asdict(game.settings),
        "batch": game.batch,
        "priors": plan["priors"],
        "started_from": network.provenance or None,
    }
    save_network(trained, out)
    checkpoint.unlink(missing_ok=True)
    return trained


def _resume(game: Game, checkpoint: Path, plan: dict[str, Any]) -> Any:
    tensors, record = read_tensors(checkpoint, "checkpoint")
    if differences := [name for name in plan if record["plan"][name] != plan[name]]:
        raise wm.InputError(
            f"{checkpoint} is from a run that differs in its {' and '.join(differences)}. "
            "Repeat that run's options to resume it, or delete the file to start afresh."
        )
    game.restore(tensors)
    return record["spent"]


def _summary(prior: Prior) -> str:
    inner = [
        _summary(module) for module in prior.modules() if module is not prior and isinstance(module, Prior)
    ]
    return f"{type(prior).__name__}({', '.join(filter(None, [prior.extra_repr(), *inner]))})"


def _device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in present:
        raise wm.InputError(f"torch finds no device {name!r} here. Choose from {', '.join(present)}.")
    return torch.device(name)


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name} CPU, {torch.get_num_threads()} thread(s)"
