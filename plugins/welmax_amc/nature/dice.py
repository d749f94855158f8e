"""Randomness that is drawn on the device."""

import torch
from torch import Tensor


class Dice:
    """A seeded source of tensors on one device, in one precision."""

    def __init__(
        self, seed: int, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        self.generator = torch.Generator(device).manual_seed(seed)
        self.device, self.dtype = torch.device(device), dtype

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def uniform(self, *shape: int, low: float = 1e-6, high: float = 1 - 1e-6) -> Tensor:
        unit = torch.rand(shape, generator=self.generator, device=self.device, dtype=self.dtype)
        return low + (high - low) * unit

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(*shape) < probability

    def signs(self, *shape: int) -> Tensor:
        return 2 * self.chance(0.5, *shape).to(self.dtype) - 1

    def one_of(self, options: list[tuple[float, Tensor]], *shape: int) -> Tensor:
        """Pick among (probability, value) pairs, independently at each index of `shape`."""
        draw, threshold, picked = self.uniform(*shape), 0.0, options[0][1]
        for probability, value in options:
            picked = torch.where(draw >= threshold, value, picked)
            threshold += probability
        return picked
