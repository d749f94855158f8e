"""The exact half of the network: a ridge regression on the basis, with a penalty for every column.

A fit has one part for regression. For the CATE it has two, the mean outcome and the effect, and the
effect's columns are multiplied by the treatment less its propensity. That multiplier is the part's loading.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from welmax_amc.networks.interface import Sample, Scale
from welmax_amc.networks.shrinkage.basis import SMOOTH, Basis, Points, climb, smooth_functions

MIN_PENALTY = 2e-5  # keeps single precision clear of singular systems
CHUNK = 2048  # points whose columns are in memory at once


@dataclass(frozen=True)
class Curves:
    """For each part, an intercept and a curve per feature."""

    intercept: Tensor  # (batch, parts, 1)
    smooth: Tensor  # (batch, parts, features, SMOOTH) coefficients
    heights: Tensor  # (batch, parts, features, grid): the sum of the ramps

    def at(self, points: Points) -> Tensor:
        smooth = self.smooth.flatten(2) @ points.smooth.flatten(1, 2)
        return self.intercept + smooth + points.read(self.heights).sum(2)


@dataclass(frozen=True)
class Solution:
    """The first three are (batch, parts, features, columns)."""

    coefficient: Tensor
    variance: Tensor  # the diagonal of the system's inverse
    penalty: Tensor
    noise: Tensor  # (batch, 1, 1, 1): the penalised mean squared error
    shares: Tensor
    curves: Curves


class Ridge:
    """Everything about a sample that stays fixed while the network revises the penalties."""

    def __init__(self, sample: Sample) -> None:
        self.weight = sample.shares()[:, None]
        self.size = 1 / self.weight.square().sum(-1)[..., None, None]  # effective rows
        self.outcome_scale = Scale.of(sample.y[:, None])
        self.outcome = self.outcome_scale.apply(sample.y[:, None])
        loading = torch.ones_like(self.weight)
        if sample.treatment is not None and sample.propensity is not None:
            loading = torch.cat([loading, (sample.treatment - sample.propensity)[:, None]], 1)
        self.loading_scale = (self.weight * loading.square()).sum(-1, keepdim=True).sqrt().clamp(min=1e-6)
        self.loading = loading / self.loading_scale

        self.basis = basis = Basis.of(sample.x, parts=loading.shape[1])
        self.rows = basis.place(sample.x)
        self.smooth_at_grid = smooth_functions(basis.grid, basis.rank)
        self.open_cells = basis.by_segment(basis.grid.diff() > 0)[:, None]
        self.log_width = torch.where(
            self.open_cells, basis.by_segment(basis.rank.diff() + 1e-4).log()[:, None], -1e4
        )
        self.levels = 1 + self.open_cells.sum((-1, -2))[..., None]
        # A feature with k levels carries k - 1 smooth functions, and a binary one needs no ramp.
        smooth = self.levels > 1 + torch.arange(SMOOTH, device=sample.x.device)
        self.active = torch.cat([smooth, self.open_cells.any(-1) & (self.levels > 2)], -1)
        self.counts = self.tally(self.loading)

        # The intercepts are free, so rough centres lose nothing and condition the system as well.
        even_ramps = self._ramps(climb(self.log_width.softmax(-1)))
        mass = self.counts[:, :1] / self.size
        self.ramp_centre = (even_ramps @ mass[..., None]).squeeze(-1)
        self.smooth_centre = self.rows.smooth.mean(-1)[:, None]

    def tally(self, values: Tensor) -> Tensor:
        """Each part's sums of loading × `values` along each feature's grid, counted in effective rows."""
        return self.size * self.rows.tally(self.weight * self.loading * values, self.basis.grid.shape[-1])

    def residual(self, curves: Curves) -> Tensor:
        return self.outcome - (self.loading * curves.at(self.rows)).sum(1, keepdim=True)

    def solve(self, log_variance: Tensor, shares: Tensor) -> Solution:
        """Fit with a prior variance of exp(`log_variance`) × noise / rows on every coefficient."""
        batch, parts, features, columns = log_variance.shape
        penalty = (-log_variance).exp() + MIN_PENALTY
        active = pad(self.active.expand(-1, parts, -1, -1).flatten(1), (0, parts + 1), value=True)
        # Dropping idle columns makes one-hot tables cheap, but finding them would stall a training device.
        kept = slice(None) if batch > 1 or torch.is_grad_enabled() else active[0].nonzero()[:, 0]
        moments = self._moments(climb(shares), kept) * (active[:, kept, None] & active[:, None, kept])
        diagonal = pad(penalty.flatten(1), (0, parts + 1), value=MIN_PENALTY / 10)
        inverse = _inverse(moments[:, :-1, :-1] + diagonal[:, kept][:, :-1].diag_embed())
        solved = (inverse @ moments[:, :-1, -1:]).squeeze(-1)
        noise = moments[:, -1, -1] - (solved * moments[:, :-1, -1]).sum(-1)

        coefficient, variance = torch.zeros_like(diagonal), 1 / diagonal
        coefficient[:, kept] = pad(solved, (0, 1))
        variance = variance.clone()
        variance[:, kept] = pad(inverse.diagonal(dim1=1, dim2=2), (0, 1))
        count = parts * features * columns
        intercept = coefficient[:, count:-1, None]
        coefficient, variance = coefficient[:, :count].view_as(penalty), variance[:, :count].view_as(penalty)
        centre = torch.cat([self.smooth_centre, self.ramp_centre], -1)
        curves = Curves(
            intercept - (coefficient * centre).sum((2, 3))[..., None],
            coefficient[..., :SMOOTH],
            climb(coefficient[..., SMOOTH:, None] * shares),
        )
        noise = noise.clamp(min=0)[:, None, None, None] + 1e-6
        return Solution(coefficient, variance, penalty, noise, shares, curves)

    def _ramps(self, height: Tensor) -> Tensor:
        """Every ramp's value, from the sum of them all: ramp k is the stretch between heights k and k + 1."""
        start = torch.arange(self.basis.segments, device=height.device, dtype=height.dtype)[:, None]
        return torch.nn.functional.hardtanh(height[..., None, :] - start, 0, 1)

    def _moments(self, heights: Tensor, kept: slice | Tensor) -> Tensor:
        """Weighted cross-products of the basis columns, then the intercepts, then the outcome."""
        root = self.weight.sqrt()
        loading, outcome = root * self.loading, root * self.outcome
        total = heights.new_zeros(())
        for start in range(0, outcome.shape[-1], CHUNK):
            chunk = slice(start, start + CHUNK)
            rows = self.rows[chunk]
            ramps = self._ramps(rows.read(heights)) - self.ramp_centre[..., None]
            smooth = (rows.smooth[:, None] - self.smooth_centre[..., None]).expand(
                -1, ramps.shape[1], -1, -1, -1
            )
            columns = torch.cat([smooth, ramps], -2) * loading[:, :, None, None, chunk]
            design = torch.cat([columns.flatten(1, 3), loading[..., chunk], outcome[..., chunk]], 1)
            total = total + _gram(design[:, kept])
        return total


class _Gram(torch.autograd.Function):
    """A Aᵀ, whose gradient takes one product where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(matrix)
        return matrix @ matrix.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return (gradient + gradient.mT) @ ctx.saved_tensors[0]


class _Inverse(torch.autograd.Function):
    """The inverse of a positive definite matrix, without the error check that would stall a device."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        identity = torch.eye(matrix.shape[-1], device=matrix.device, dtype=matrix.dtype)
        root: Tensor = torch.linalg.solve_triangular(
            torch.linalg.cholesky_ex(matrix).L, identity, upper=False
        )
        inverse = root.mT @ root
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (inverse,) = ctx.saved_tensors
        return -inverse @ gradient @ inverse


_gram: Callable[[Tensor], Tensor] = _Gram.apply
_inverse: Callable[[Tensor], Tensor] = _Inverse.apply
