"""What the learned layers see of a ridge fit: test statistics, free of units and of the outcome's sign."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from welmax_amc.networks.shrinkage.basis import SMOOTH
from welmax_amc.networks.shrinkage.ridge import Ridge, Solution

COLUMN_INPUTS = 5
FEATURE_INPUTS = SMOOTH * COLUMN_INPUTS + 16
SEGMENT_INPUTS = COLUMN_INPUTS + 18
STEP_TESTS = 4
REACHES = (1.0, 0.5, 2.0)  # how many segments a step test looks beyond its own, on each side
LARGEST_SIZE = 4000  # the network is told no more rows than it has met in training


@dataclass(frozen=True)
class Evidence:
    """Tensors are (batch, parts, features, ...)."""

    feature: Tensor  # FEATURE_INPUTS
    segment: Tensor  # segments, SEGMENT_INPUTS
    surprise: Tensor  # columns: how far each coefficient exceeds what its prior variance expects
    strength: Tensor  # columns: log(1 + t²)
    step: Tensor  # STEP_TESTS, segments, cells: how much worse a step fits here than in the best cell


@dataclass(frozen=True)
class ColumnTests:
    """Each column given all the others, as if it alone had no penalty: (batch, parts, features, columns)."""

    precision: Tensor
    t: Tensor
    freedom: Tensor  # the share of its estimate that the penalty leaves
    excess: Tensor  # its squared estimate, over what the noise and its prior variance would explain

    @classmethod
    def of(cls, fit: Solution, rows: Tensor) -> Self:
        precision = (1 / fit.variance - fit.penalty).clamp(min=0) + 1e-6 + 1e-5 * fit.penalty
        t = fit.coefficient / fit.variance * (rows / (precision * fit.noise)).sqrt()
        freedom = precision / (precision + fit.penalty)
        return cls(precision, t, freedom, t.square() * (1 - freedom))


class Examiner:
    """Turns each of a sample's successive fits into evidence."""

    def __init__(self, ridge: Ridge) -> None:
        self.ridge = ridge
        basis = ridge.basis
        self.log_size = ridge.size.clamp(max=LARGEST_SIZE).log() - 5

        cells = basis.grid.shape[-1] - 1
        width = cells // basis.segments
        first = torch.arange(basis.segments, device=basis.grid.device) * width
        reach = torch.stack([torch.full_like(first, int(share * width)) for share in REACHES])
        self.window = (first - reach).clamp(min=0), (first + width + 1 + reach).clamp(max=cells + 1)
        left, total = self._window_sums(ridge.counts[..., None, :].expand(-1, -1, -1, len(REACHES), -1))
        self.left_share = left / (total + 1e-3)
        self.step_precision = ridge.open_cells[:, :, :, None] / (left * (1 - self.left_share) + 0.1)

        line = ridge.rows.smooth[:, None, :, 0]
        # What never changes: how tied, skewed and heavy-tailed a feature is, and the size of the table.
        self.margins = [
            ridge.levels.to(line.dtype).reciprocal().sqrt(),
            (ridge.levels == 2).to(line.dtype),
            line.pow(3).mean(-1, keepdim=True).abs().log1p(),
            line.pow(4).mean(-1, keepdim=True).log1p() - 1.4,
            self.log_size / 2,
            torch.full_like(self.log_size, math.log(min(basis.grid.shape[1], 60) / 8)),
            torch.full_like(self.log_size, math.log(basis.segments / 10)),
        ]
        self.off_centre = torch.linspace(-1, 1, basis.segments, device=line.device, dtype=line.dtype).square()

    def __call__(self, fit: Solution) -> Evidence:
        ridge = self.ridge
        tests = ColumnTests.of(fit, ridge.size)
        surprise, strength = (tests.excess + 0.1).log(), tests.t.square().log1p()
        logs = [fit.penalty.log() / 4, tests.precision.log() / 4 + 0.5]
        column = torch.stack([surprise / 2, strength / 2, *logs, tests.freedom], -1) * ridge.active[..., None]

        residual = ridge.residual(fit.curves)
        squares, sums = residual.square(), ridge.tally(residual)
        steps = self._step_tests(fit, sums)
        feature = [
            column[..., :SMOOTH, :].flatten(-2),
            *self.margins,
            *self._of_features(fit, tests, squares),
        ]
        segment = [column[..., SMOOTH:, :], self._of_segments(fit, tests, squares), _best_steps(steps)]
        fits = torch.cat([steps, self._moved_ramp(fit, sums)[..., None, :, :]], -3)
        return Evidence(
            feature=torch.cat([values.expand(*surprise.shape[:3], -1) for values in feature], -1),
            segment=torch.cat(segment, -1),
            surprise=surprise,
            strength=strength,
            step=((fits.amax(-1, keepdim=True) - fits) / 4).log1p(),
        )

    def _of_features(self, fit: Solution, tests: ColumnTests, squares: Tensor) -> list[Tensor]:
        """The noise's size and tails, and how much of the fit lies in a feature's polynomials and ramps."""
        error = self._mean(squares) + 1e-6
        kurtosis = self._mean(squares.square()) / error.square()
        energy = tests.excess * tests.freedom
        return [
            fit.noise.log() / 3 + 0.3,
            (error / fit.noise).log(),
            kurtosis.log1p() - 1.4,
            tests.freedom.sum((1, 2, 3), keepdim=True) / self.ridge.size,
            *(
                values[..., group].sum(-1, keepdim=True).log1p()
                for values in (energy, tests.freedom)
                for group in (slice(1, SMOOTH), slice(SMOOTH, None))
            ),
            (energy.sum(-1, keepdim=True) + 0.1).log() / 2,
        ]

    def _of_segments(self, fit: Solution, tests: ColumnTests, squares: Tensor) -> Tensor:
        """Whether a ramp runs the way of its neighbours, the noise and rows under it, its shape and place."""
        ridge, segments = self.ridge, self.ridge.basis.segments
        t = tests.t[..., SMOOTH:]
        agreement = (t[..., 1:] * t[..., :-1] / 4).tanh()
        error, count = (
            ridge.basis.by_segment(tally[..., 1:]).sum(-1) + 2
            for tally in (ridge.tally(ridge.loading * squares) / (self._mean(squares) + 1e-6), ridge.counts)
        )
        inputs = [
            pad(agreement, (0, 1)) + pad(agreement, (1, 0)),
            (error / count).log(),
            (count * segments / (ridge.size + 2 * segments)).log(),
            fit.shares.square().sum(-1),
            self.off_centre,
            ridge.active[..., SMOOTH:].to(t.dtype),
        ]
        return torch.stack(torch.broadcast_tensors(*inputs), -1)

    def _mean(self, per_row: Tensor) -> Tensor:
        return (self.ridge.weight * per_row).sum(-1)[..., None, None]

    def _step_tests(self, fit: Solution, sums: Tensor) -> Tensor:
        """t² for a single step in each cell: first against the feature's whole curve, then its ramps."""
        ridge = self.ridge
        with_ramps = sums + ridge.counts * fit.curves.heights
        smooth = (fit.curves.smooth[..., None, :] @ ridge.smooth_at_grid[:, None]).squeeze(-2)
        left, total = self._window_sums(
            torch.stack([with_ramps + ridge.counts * smooth, with_ramps, with_ramps], -2)
        )
        return (left - total * self.left_share).square() * self.step_precision / fit.noise[..., None, None]

    def _moved_ramp(self, fit: Solution, sums: Tensor) -> Tensor:
        """Twice the log-likelihood, up to a constant, were a ramp's whole rise moved into one cell."""
        by_segment = self.ridge.basis.by_segment
        rise = fit.coefficient[..., SMOOTH:, None]
        climbed = fit.shares.cumsum(-1) - fit.shares
        loss = by_segment(sums[..., :-1]) + rise * by_segment(self.ridge.counts[..., :-1]) * (climbed - 0.5)
        return loss.cumsum(-1) * (-2 * rise / fit.noise[..., None])

    def _window_sums(self, tallies: Tensor) -> tuple[Tensor, Tensor]:
        """Within each segment's window, the sum to the left of each cell, and the whole sum."""
        running = pad(tallies.cumsum(-1), (1, 0))
        start, end = (
            running.gather(-1, edge.expand(*running.shape[:3], -1, -1))[..., None] for edge in self.window
        )
        return self.ridge.basis.by_segment(running[..., 1:-1]) - start, end - start


def _best_steps(steps: Tensor) -> Tensor:
    """Each test's best step in a segment: alone, and against the feature's best and the neighbours'."""
    best = steps.amax(-1)
    neighbours = torch.maximum(pad(best[..., 1:], (0, 1)), pad(best[..., :-1], (1, 0)))
    inputs = [
        best.log1p() - 1,
        steps.mean(-1).log1p() - 0.5,
        (best.amax(-1, keepdim=True) - best).log1p() - 1,
        (best - neighbours).asinh() / 2,
    ]
    return torch.cat(inputs, -2).mT
