"""How a caller steers a search."""

import logging
import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from welmax_solvers.arrays import Flag


class Monitor(Protocol):
    """A welmax problem's `control` is one."""

    @property
    def threads(self) -> int: ...

    @property
    def flag(self) -> Flag: ...

    def remaining(self) -> float: ...

    def stopped(self) -> bool: ...

    def say(self, message: str) -> None: ...


@dataclass(frozen=True)
class Unlimited:
    """The monitor of a search that runs to its end."""

    threads: int = 1
    flag: Flag = field(default_factory=lambda: np.zeros(1, np.uint8))

    def remaining(self) -> float:
        return math.inf

    def stopped(self) -> bool:
        return False

    def say(self, message: str) -> None:
        logging.getLogger("welmax").warning(message)
