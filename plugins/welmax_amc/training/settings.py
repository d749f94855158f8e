"""What decides a training run, apart from its priors and its length."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_args

import welmax as wm
from welmax_amc.choices import Method


class Shape(NamedTuple):
    """A size of table to train on, how often it comes up, and the share by which it may vary."""

    rows: int
    features: int
    frequency: float = 1.0
    spread: float = 0.0


DEFAULT_SHAPES = tuple(
    Shape(rows, features, frequency, spread=0.3)
    for rows, features, frequency in [
        (12, 3, 2),
        (30, 2, 3),
        (35, 9, 5),
        (60, 5, 7),
        (100, 10, 28),
        (100, 20, 3),
        (80, 36, 0.6),
        (150, 1, 3),
        (200, 5, 10),
        (250, 10, 7),
        (300, 56, 0.15),
        (500, 4, 10),
        (500, 9, 14),
        (1200, 5, 4),
        (3500, 2, 3),
    ]
)


@dataclass(frozen=True)
class Settings:
    method: Method = "descent-ascent"
    shapes: tuple[Shape, ...] = DEFAULT_SHAPES
    batch: int | None = None
    """Data sets in a step: by default 18, or 256 on CUDA. Wide tables get fewer, but one per prior."""
    rate: float = 2e-3
    nature_rate: float = 1e-3
    warm_up: float = 0.2
    """The share of the run that is played against the priors as they started."""
    fixed_share: float = 0.5
    """The share of later steps that are, so that easy problems are not forgotten."""
    oracle_steps: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise wm.InputError(f"There is no method {self.method!r}. Choose from {get_args(Method)}.")
        if not self.shapes or not all(
            shape.rows >= 2 and shape.features >= 1 and shape.frequency > 0 and 0 <= shape.spread < 1
            for shape in self.shapes
        ):
            raise wm.InputError(
                "Give at least one shape, each with 2 or more rows, 1 or more features, a positive frequency "
                "and a spread from 0 to below 1."
            )
        for name in ("batch", "rate", "nature_rate", "oracle_steps"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise wm.InputError(f"{name} must be positive, not {getattr(self, name)}.")
        for name in ("warm_up", "fixed_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise wm.InputError(f"{name} must be between 0 and 1, not {getattr(self, name)}.")
        if self.seed < 0:
            raise wm.InputError(f"seed must be 0 or more, not {self.seed}.")
