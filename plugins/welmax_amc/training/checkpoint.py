"""Stopping a run, and taking it up again."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import welmax as wm
from welmax_amc.networks.storage import read_tensors, write_tensors
from welmax_amc.training.game import Game


@dataclass(frozen=True)
class Spent:
    steps: int = 0
    seconds: float = 0
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    plan: dict[str, Any]
    """What another run must share with this one to resume it."""

    def save(self, game: Game, spent: Spent) -> None:
        write_tensors(self.path, "checkpoint", game.snapshot(), {"plan": self.plan, "spent": asdict(spent)})

    def restore(self, game: Game) -> Spent:
        tensors, record = read_tensors(self.path, "checkpoint")
        if differences := [name for name, value in self.plan.items() if record["plan"][name] != value]:
            raise wm.InputError(
                f"{self.path} is from a run that differs in its {' and '.join(differences)}. "
                "Repeat that run's options to resume it, or delete the file to start afresh."
            )
        game.restore(tensors)
        return Spent(**record["spent"])


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, since half a step cannot be resumed. The second one raises."""
    pressed = threading.Event()

    def on_interrupt(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
