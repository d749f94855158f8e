"""What passes between the benchmark, a solver's server and a run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

MEGABYTE = 1_000_000

Row = dict[str, Any]
Send = Callable[[Literal["busy", "modules", "started", "progress", "done"], Any], None]


@dataclass(frozen=True)
class Job:
    instance_file: Path
    time_limit: float
    memory_limit: float
    threads: int
    trace: bool
    entry: bytes = b""
    """The policy class, the solver and the constraints, pickled. Only the run unpacks them."""

    @property
    def kill_after(self) -> float:
        """Twice the overrun that a solver is allowed."""
        return self.time_limit + 2 * max(1.0, 0.1 * self.time_limit)


def crash(error: BaseException) -> Row:
    return {"status": "crashed", "note": f"{type(error).__name__}: {error}"}
