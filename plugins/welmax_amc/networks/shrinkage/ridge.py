"""The exact half of the network: a ridge regression on the basis, with a penalty for every column.

A fit has one part for regression. For the CATE it has two, the mean outcome and the effect, and the
effect's columns are multiplied by the treatment less its propensity. That multiplier is the part's loading.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import hardtanh, pad

from welmax_amc.networks.interface import Sample, Scale
from welmax_amc.networks.shrinkage.algebra import gram, solve_with_variances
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

        # The system's columns are each part's basis, then each part's intercept, then the outcome.
        batch, parts, _ = loading.shape
        in_use = pad(self.active.expand(-1, parts, -1, -1).flatten(1), (0, parts + 1), value=True)
        # Dropping idle columns makes one-hot tables cheap, but finding them would stall a training device.
        keep_all = batch > 1 or torch.is_grad_enabled() or in_use.all()
        self.kept = slice(None) if keep_all else in_use[0].nonzero()[:, 0]
        self.in_use = in_use[:, self.kept].to(loading.dtype)

        # The intercepts are free, so rough centres lose nothing and condition the system as well.
        even_ramps = self._ramps(climb(self.log_width.softmax(-1)))
        mass = self.counts[:, :1] / self.size
        ramp_centre = (even_ramps @ mass[..., None]).squeeze(-1)
        self.centre = torch.cat([self.rows.smooth.mean(-1)[:, None], ramp_centre], -1)

    def tally(self, values: Tensor) -> Tensor:
        """Each part's sums of loading × `values` along each feature's grid, counted in effective rows."""
        return self.size * self.rows.tally(self.weight * self.loading * values, self.basis.grid.shape[-1])

    def residual(self, curves: Curves) -> Tensor:
        return self.outcome - (self.loading * curves.at(self.rows)).sum(1, keepdim=True)

    def solve(self, log_variance: Tensor, shares: Tensor) -> Solution:
        """Fit with a prior variance of exp(`log_variance`) × noise / rows on every coefficient."""
        _, parts, features, columns = log_variance.shape
        penalty = (-log_variance).exp() + MIN_PENALTY
        diagonal = pad(penalty.flatten(1), (0, parts + 1), value=MIN_PENALTY / 10)
        moments = self._moments(climb(shares))
        moments.diagonal(dim1=1, dim2=2)[:, :-1].add_(diagonal[:, self.kept][:, :-1])
        solved, variances = solve_with_variances(moments[:, :-1, :-1], moments[:, -1, :-1])
        noise = moments[:, -1, -1] - (solved * moments[:, -1, :-1]).sum(-1)

        # A dropped column has no coefficient, and keeps its prior variance.
        coefficient, variance = torch.zeros_like(diagonal), 1 / diagonal
        coefficient[:, self.kept], variance[:, self.kept] = pad(solved, (0, 1)), pad(variances, (0, 1))
        count = parts * features * columns
        intercept = coefficient[:, count:-1, None]
        coefficient, variance = coefficient[:, :count].view_as(penalty), variance[:, :count].view_as(penalty)
        curves = Curves(
            intercept - (coefficient * self.centre).sum((2, 3))[..., None],
            coefficient[..., :SMOOTH],
            climb(coefficient[..., SMOOTH:, None] * shares),
        )
        noise = noise.clamp(min=0)[:, None, None, None] + 1e-6
        return Solution(coefficient, variance, penalty, noise, shares, curves)

    def _ramps(self, height: Tensor) -> Tensor:
        """Every ramp's value, from the sum of them all: ramp k is the stretch between heights k and k + 1."""
        start = torch.arange(self.basis.segments, device=height.device, dtype=height.dtype)[:, None]
        return hardtanh(height[..., None, :] - start, 0, 1)

    def _moments(self, heights: Tensor) -> Tensor:
        """Weighted cross-products of the kept columns. An idle column's are zero."""
        root = self.weight.sqrt()
        loading, outcome = root * self.loading, root * self.outcome
        total = heights.new_zeros(())
        for start in range(0, outcome.shape[-1], CHUNK):
            chunk = slice(start, start + CHUNK)
            rows = self.rows[chunk]
            ramps = self._ramps(rows.read(heights))
            smooth = rows.smooth[:, None].expand(-1, ramps.shape[1], -1, -1, -1)
            # In place, since these are the largest tensors of a fit.
            columns = torch.cat([smooth, ramps], -2).sub_(self.centre[..., None])
            columns.mul_(loading[:, :, None, None, chunk])
            design = torch.cat([columns.flatten(1, 3), loading[..., chunk], outcome[..., chunk]], 1)
            total = gram(design[:, self.kept]).add_(total)
        return total.mul_(self.in_use[:, None]).mul_(self.in_use[..., None])
