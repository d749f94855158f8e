"""Simulated instances, by name: `weak-binary-tree-signs(rows=10000, features=30, arms=3, seed=1)`."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from welmax.arrays import Floats
from welmax.errors import InputError, unknown
from welmax.limits import check_size

NOISE = 2.0
SIGNALS = {"strong": 4.0, "medium": 1.0, "weak": 0.25, "null": 0.0}
KINDS = ("continuous", "discrete", "binary", "mixed", "semidiscrete")
WORDS = {"signal": SIGNALS, "kind": KINDS, "truth": ("tree", "linear"), "rewards": ("real", "signs")}
LEAST = {"rows": 2, "features": 1, "arms": 2, "seed": 0}
DISCRETE_LEVELS = 5
MOST_CELLS = 500_000_000


@dataclass(frozen=True)
class Family:
    signal: str = "medium"
    kind: str = "continuous"
    truth: str = "tree"
    rewards: str = "real"
    rows: int = 1000
    features: int = 5
    arms: int = 2
    seed: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([\w-]+)(?:\(((?:\w+=\d[\d_]*(?:,|(?=\))))*)\))?", "".join(text.split()))
        if not match:
            raise InputError(
                f"{text!r} is not an instance family. Write one as 'weak-mixed(rows=1000, features=5)', "
                "with whole numbers."
            )
        aspects = {word: aspect for aspect, words in WORDS.items() for word in words}
        settings: dict[str, Any] = {}
        for word in match[1].split("-"):
            if word not in aspects:
                raise unknown("instance family", word, aspects)
            if settings.setdefault(aspects[word], word) != word:
                raise InputError(f"{text!r} cannot be both {settings[aspects[word]]} and {word}. Drop one.")
        for size, digits in re.findall(r"(\w+)=([\d_]+)", match[2] or ""):
            if size not in LEAST:
                raise unknown("setting of a family", size, LEAST)
            settings[size] = int(digits.replace("_", ""))
            if settings[size] < LEAST[size]:
                raise InputError(f"{text!r} needs {size}={LEAST[size]} or more.")
        family = cls(**settings)
        check_size(rows=family.rows, features=family.features, arms=family.arms)
        if family.rows * (family.features + family.arms) > MOST_CELLS:
            raise InputError(f"{text!r} would hold over {MOST_CELLS:,} numbers. Ask for fewer rows.")
        return family

    @property
    def name(self) -> str:
        return f"{self.signal}-{self.kind}-{self.truth}" + ("-signs" if self.rewards == "signs" else "")

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{size}={getattr(self, size)}' for size in LEAST)})"

    def draw(self) -> tuple[pd.DataFrame, Floats]:
        """Features named x1, x2, ... and rewards, people × arms. `signs` changes none of the draws."""
        rng = np.random.default_rng(self.seed)
        shape = (self.rows, self.features)
        X = rng.random(shape) if self.truth == "tree" else rng.standard_normal(shape)
        for j in range(self.features):
            if self._levels(j):
                X[:, j] = rng.integers(self._levels(j), size=self.rows)
        rewards = np.zeros((self.rows, self.arms))
        for arm in range(1, self.arms):
            effect = self._steps(X, arm) if self.truth == "tree" else self._slope(X, arm, rng)
            rewards[:, arm] = SIGNALS[self.signal] * effect + NOISE * rng.standard_normal(self.rows)
        if self.rewards == "signs":
            rewards = np.eye(self.arms)[rewards.argmax(axis=1)]
        return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(self.features)], copy=False), rewards

    def _levels(self, j: int) -> int:
        """How many values feature j takes, or 0 if it is continuous."""
        return {
            "continuous": 0,
            "discrete": DISCRETE_LEVELS,
            "binary": 2,
            "mixed": (0, DISCRETE_LEVELS, 2)[j % 3],
            "semidiscrete": DISCRETE_LEVELS if j == 0 else 0,
        }[self.kind]

    def _steps(self, X: Floats, arm: int) -> Floats:
        """A checkerboard in two features, which no greedy split sees, and a ramp in a third."""
        used = [(arm - 1 + step) % self.features for step in range(3)]
        a, b, c = ((X[:, j] + 0.5) / self._levels(j) if self._levels(j) else X[:, j] for j in used)
        return 0.5 * np.sign((a - 0.4) * (b - 0.6)) + (c - 0.5)

    def _slope(self, X: Floats, arm: int, rng: np.random.Generator) -> Floats:
        """A score of unit variance: the features' sum for the first treatment, a random mix for others."""
        direction = np.ones(self.features) if arm == 1 else rng.standard_normal(self.features)
        levels = np.array([self._levels(j) for j in range(self.features)])
        centre = np.maximum(levels - 1, 0) / 2
        spread = np.sqrt(np.where(levels, (levels**2 - 1) / 12, 1))
        slopes = direction / np.linalg.norm(direction) / spread
        effect: Floats = 0.7 * (X @ slopes - centre @ slopes + 0.2)
        return effect
