"""The functions of one feature that a fit is built from.

Each feature has a straight line, a few polynomials in its smoothed rank, and ramps. A grid of order
statistics cuts the feature into cells, and consecutive cells form segments. A segment's ramp climbs
from 0 to 1 across it, by a share in each cell: even shares give a linear spline, a single share a step.
Beyond the data the line goes on, and the rest stay level.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from welmax_amc.networks.interface import Scale

DEGREE = 5
SMOOTH = 1 + DEGREE
MAX_SEGMENTS = 24
MAX_CELLS_PER_SEGMENT = 32
RAMP_BUDGET = 480  # wide tables get fewer segments, since a solve is cubic in the columns


@dataclass(frozen=True)
class Points:
    """Rows or queries, placed on the grid. Tensors are (batch, features, ..., points)."""

    smooth: Tensor
    cell: Tensor
    fraction: Tensor

    def __getitem__(self, points: slice) -> "Points":
        return Points(self.smooth[..., points], self.cell[..., points], self.fraction[..., points])

    def read(self, table: Tensor) -> Tensor:
        """Interpolate `table`, (batch, parts, features, grid), at the points."""
        cell = self.cell[:, None].expand(-1, table.shape[1], -1, -1)
        return table.gather(-1, cell).lerp(table.gather(-1, cell + 1), self.fraction[:, None])

    def tally(self, values: Tensor, size: int) -> Tensor:
        """Sum `values`, (batch, parts, points), at the grid point at or above each point."""
        shape = (*values.shape[:2], *self.cell.shape[1:])
        above = (self.cell + (self.fraction > 0))[:, None].expand(shape)
        return values.new_zeros(*shape[:3], size).scatter_add(-1, above, values[:, :, None].expand(shape))


@dataclass(frozen=True)
class Basis:
    scale: Scale
    grid: Tensor  # (batch, features, cells + 1), standardised
    rank: Tensor  # the smoothed rank at the grid, from -1 to 1
    segments: int

    @classmethod
    def of(cls, x: Tensor, parts: int) -> Self:
        _, rows, features = x.shape
        segments = max(4, min(round(1.85 * rows**0.3), MAX_SEGMENTS, RAMP_BUDGET // (parts * features)))
        cells = segments * max(1, min(math.ceil((rows - 1) / segments), MAX_CELLS_PER_SEGMENT))
        ordered = x.mT.contiguous().sort().values
        scale = Scale.of(ordered)
        order = (torch.arange(cells + 1, device=x.device) * (rows - 1) + cells // 2) // cells
        grid = scale.apply(ordered[..., order])
        return cls(scale, grid, _smoothed_rank(grid), segments)

    def place(self, x: Tensor) -> Points:
        z = self.scale.apply(x.mT).contiguous()
        cell = (torch.searchsorted(self.grid, z) - 1).clamp(0, self.grid.shape[-1] - 2)
        low, high = self.grid.gather(-1, cell), self.grid.gather(-1, cell + 1)
        fraction = ((z - low) / torch.where(high > low, high - low, 1)).clamp(0, 1)
        rank = self.rank.gather(-1, cell).lerp(self.rank.gather(-1, cell + 1), fraction)
        return Points(smooth_functions(z, rank), cell, fraction)

    def by_segment(self, cells: Tensor) -> Tensor:
        return torch.unflatten(cells, -1, (self.segments, -1))


def smooth_functions(line: Tensor, rank: Tensor) -> Tensor:
    """The line, then Legendre polynomials of the rank with unit variance, on a new second-last axis."""
    legendre = [torch.ones_like(rank), rank]
    for d in range(1, DEGREE):
        legendre.append(((2 * d + 1) * rank * legendre[d] - d * legendre[d - 1]) / (d + 1))
    return torch.stack([line, *(math.sqrt(2 * d + 1) * legendre[d] for d in range(1, DEGREE + 1))], -2)


def climb(rises: Tensor) -> Tensor:
    """The height at each grid point, from the rise in each (segment, cell)."""
    return pad(rises.flatten(-2).cumsum(-1), (1, 0))


def _smoothed_rank(grid: Tensor) -> Tensor:
    """A kernel estimate of the distribution function: it tames tails without the jitter of raw ranks."""
    anchors = 16
    centres = grid[..., (2 * torch.arange(anchors, device=grid.device) + 1) * grid.shape[-1] // (2 * anchors)]
    bandwidth = 0.5 * (centres - centres.mean(-1, keepdim=True)).abs().mean(-1, keepdim=True) + 0.02
    rank = ((grid[..., None, :] - centres[..., None]) / bandwidth[..., None]).sigmoid().mean(-2)
    rank = rank - rank[..., :1]
    return 2 * rank / rank[..., -1:].clamp(min=1e-6) - 1
