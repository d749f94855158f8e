"""A training run: a budget, checkpoints, and a record of what was done."""

import json
import logging
import math
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

import welmax as wm
from welmax_amc.nature import Prior, default_priors
from welmax_amc.networks import Network, save_network
from welmax_amc.networks.storage import FilePath, describe
from welmax_amc.training.checkpoint import Checkpoint, Spent, deferred_interrupt
from welmax_amc.training.game import Game
from welmax_amc.training.settings import Settings

log = logging.getLogger("welmax")

CHECKPOINT_SECONDS = 30.0
REPORT_STEPS = 20  # reading the risk waits for the device, so it is done seldom


@dataclass(frozen=True)
class Progress:
    step: int
    done: float
    """The share of the budget that is spent."""
    risk: float
    """The mean standardised risk since the last report."""


@dataclass(frozen=True)
class Budget:
    minutes: float | None
    steps: int | None

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.minutes, self.steps) if limit is not None]
        if not limits or not all(0 < limit < math.inf for limit in limits):
            raise wm.InputError("Give the training a positive budget of minutes, of steps, or of both.")

    def share(self, spent: Spent) -> float:
        shares = spent.steps / (self.steps or math.inf), spent.seconds / 60 / (self.minutes or math.inf)
        return min(1, max(shares))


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
    budget = Budget(minutes, steps)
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
    checkpoint = Checkpoint(out.with_name(out.name + ".checkpoint"), plan)
    spent = _play(game, budget, checkpoint, report)

    trained = game.average.cpu()
    trained.provenance = {
        "command": command,
        "hardware": _hardware(game.device),
        "torch": str(torch.__version__),
        **{name: round(value, 1) for name, value in asdict(spent).items()},
        **asdict(game.settings),
        "batch": game.batch,
        "priors": plan["priors"],
        "started_from": network.provenance or None,
    }
    save_network(trained, out)
    checkpoint.path.unlink(missing_ok=True)
    return trained


def _play(
    game: Game, budget: Budget, checkpoint: Checkpoint, report: Callable[[Progress], None] | None
) -> Spent:
    spent = Spent()
    if checkpoint.path.exists():
        spent = checkpoint.restore(game)
        log.warning(
            f"Resuming from {checkpoint.path} at step {spent.steps:,}, "
            f"with {budget.share(spent):.0%} of the budget spent."
        )
    checkpoint.save(game, spent)  # an unwritable folder is refused before any training
    began, cpu_began = time.monotonic() - spent.seconds, time.process_time() - spent.cpu_seconds
    saved = spent
    risks: list[torch.Tensor] = []
    with deferred_interrupt() as interrupt:
        while budget.share(spent) < 1:
            if interrupt.is_set():
                checkpoint.save(game, spent)
                log.warning(
                    f"Stopped at step {spent.steps:,} and saved {checkpoint.path}. "
                    "Run the same command again to resume."
                )
                raise KeyboardInterrupt
            risks.append(game.step(spent.steps, budget.share(spent)))
            spent = Spent(spent.steps + 1, time.monotonic() - began, time.process_time() - cpu_began)
            if spent.seconds - saved.seconds >= CHECKPOINT_SECONDS:
                checkpoint.save(game, spent)
                saved = spent
            if len(risks) == REPORT_STEPS or budget.share(spent) == 1:
                if report:
                    report(Progress(spent.steps, budget.share(spent), float(torch.stack(risks).mean())))
                risks.clear()
    return spent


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
