"""The learned half: blocks that read a fit's evidence and revise its penalties and ramp shapes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, softplus

from welmax_amc.choices import Task
from welmax_amc.networks.interface import Network, Sample
from welmax_amc.networks.shrinkage.basis import SMOOTH, Basis
from welmax_amc.networks.shrinkage.evidence import (
    FEATURE_INPUTS,
    SEGMENT_INPUTS,
    STEP_TESTS,
    Evidence,
    Examiner,
)
from welmax_amc.networks.shrinkage.ridge import Curves, Ridge

LOG_VARIANCE_RANGE = (-5.0, 12.0)
GAINS = 4  # the terms of a column's update


@dataclass(frozen=True)
class AdditiveFit:
    basis: Basis
    curves: Curves
    shift: Tensor
    scale: Tensor

    def parts(self, queries: Tensor) -> Tensor:
        """The mean outcome and, for the CATE, the effect: (batch, parts, points)."""
        return self.shift + self.scale * self.curves.at(self.basis.place(queries))

    def __call__(self, queries: Tensor) -> Tensor:
        return self.parts(queries)[:, -1]


class ShrinkageNetwork(Network):
    """Computes its statistics exactly, and learns only how much to shrink and where steps lie."""

    architecture = "shrinkage"

    def __init__(self, task: Task, *, blocks: int = 4, width: int = 64) -> None:
        super().__init__(task, blocks=blocks, width=width)
        self.first_variance = nn.Parameter(torch.tensor([4.0, 1.0, 1.0, 0.5, 0.0, -0.5, 2.0]))
        self.blocks = nn.ModuleList(Block(width, width // 2, paired=task == "cate") for _ in range(blocks))

    def fit(self, sample: Sample) -> AdditiveFit:
        ridge = Ridge(sample)
        examine = Examiner(ridge)
        parts, segments = ridge.loading.shape[1], ridge.basis.segments
        first = torch.cat([self.first_variance[:SMOOTH], self.first_variance[SMOOTH:].expand(segments)])
        log_variance = (first + 0.7 * examine.log_size).expand(-1, parts, sample.x.shape[-1], -1)
        solution = ridge.solve(log_variance, ridge.log_width.softmax(-1).expand(-1, parts, -1, -1, -1))
        features = ramps = sample.y.new_zeros(())
        for block in self.blocks:
            evidence = examine(solution)
            features, ramps, gains, sharpness = block(features, ramps, evidence)
            log_variance = _revised(log_variance, gains, evidence)
            shares = (ridge.log_width - (sharpness.mT[..., None] * evidence.step).sum(-3)).softmax(-1)
            solution = ridge.solve(log_variance, shares)
        outcome = ridge.outcome_scale
        shift = pad(outcome.mean, (0, 0, 0, parts - 1))
        return AdditiveFit(ridge.basis, solution.curves, shift, outcome.spread / ridge.loading_scale)


class Block(nn.Module):
    """Passes messages from segments to their feature, among the features, and back."""

    def __init__(self, width: int, narrow: int, *, paired: bool) -> None:
        super().__init__()
        self.read_segment = nn.Linear(SEGMENT_INPUTS, narrow)
        self.read_feature = nn.Linear(FEATURE_INPUTS + 2 * narrow, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )
        self.norm = nn.LayerNorm(width)
        self.own = nn.Linear(width, width)
        self.pooled = nn.Linear(2 * width, width, bias=False)
        # Starting at zero, these let a CATE network begin as a copy of a regression network.
        self.other_part = _silent(3 * width, width) if paired else None
        self.part = nn.Parameter(torch.zeros(2, 1, width)) if paired else None
        self.mix = nn.Linear(width, width)
        self.to_segment = nn.Linear(width, narrow)
        self.along = nn.Linear(2 * narrow, narrow, bias=False)
        self.mix_segment = nn.Linear(narrow, narrow)
        self.write_feature = _silent(width, (SMOOTH + 1) * GAINS)
        self.write_segment = _silent(narrow, GAINS + STEP_TESTS)

    def forward(self, features: Tensor, ramps: Tensor, evidence: Evidence) -> tuple[Tensor, ...]:
        ramps = ramps + gelu(self.read_segment(evidence.segment))
        features = features + self.read_feature(
            torch.cat([evidence.feature, ramps.mean(-2), ramps.amax(-2)], -1)
        )
        if self.part is not None:
            features = features + self.part
        features = features + self.think(features)

        normed = self.norm(features)
        # The softmax lets the strongest features speak, so that features compete.
        pooled = torch.cat(
            [normed.mean(2, keepdim=True), (normed * (2 * normed).softmax(2)).sum(2, keepdim=True)], -1
        )
        message = self.own(normed) + self.pooled(pooled)
        if self.other_part is not None:
            message = message + self.other_part(
                torch.cat([normed, pooled.expand(*normed.shape[:3], -1)], -1).flip(1)
            )
        features = features + self.mix(gelu(message))

        beside = pad(ramps[..., 1:, :], (0, 0, 0, 1)) + pad(ramps[..., :-1, :], (0, 0, 1, 0))
        message = self.along(torch.cat([ramps, beside], -1)) + self.to_segment(features)[..., None, :]
        ramps = ramps + self.mix_segment(gelu(message))

        whole = self.write_feature(features).unflatten(-1, (SMOOTH + 1, GAINS))
        local = self.write_segment(ramps)
        gains = torch.cat([whole[..., :SMOOTH, :], whole[..., SMOOTH:, :] + local[..., :GAINS]], -2)
        return features, ramps, gains, 0.4 + local[..., GAINS:]


def _revised(log_variance: Tensor, gains: Tensor, evidence: Evidence) -> Tensor:
    """At zero gains this is a damped step of empirical Bayes, so an untrained network already fits."""
    shift, on_surprise, on_strength, on_itself = gains.unbind(-1)
    revised = (
        log_variance * (1 + on_itself / 8)
        + shift
        + (0.6 + on_surprise / 4) * evidence.surprise
        + on_strength / 4 * evidence.strength
    )
    low, high = LOG_VARIANCE_RANGE
    return low + softplus(revised - low) - softplus(revised - high)


def _silent(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
