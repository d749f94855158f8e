"""Features and noise: the part of a problem that Nature does not choose."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import ndtr

from welmax_amc.nature.dice import Dice
from welmax_amc.networks.interface import Scale


@dataclass(frozen=True)
class Covariates:
    """Features at a data set's rows and then its queries, as (batch, points, features)."""

    values: Tensor  # standardised
    quantiles: Tensor  # each value's place in its feature's distribution, from 0 to 1
    rows: int

    def __getitem__(self, batch: slice) -> "Covariates":
        return Covariates(self.values[batch], self.quantiles[batch], self.rows)

    def reordered(self, order: Tensor) -> "Covariates":
        order = order[:, None].expand_as(self.values)
        return Covariates(self.values.gather(-1, order), self.quantiles.gather(-1, order), self.rows)


def wishart_factor(batch: int, features: int, dice: Dice) -> Tensor:
    """F with F Fᵀ the published correlation: an inverse Wishart on twice the features, rescaled."""
    draws = dice.normal(batch, features, 2 * features)
    identity = torch.eye(features, device=dice.device, dtype=dice.dtype)
    root = torch.linalg.cholesky_ex(draws @ draws.mT + 1e-5 * identity).L
    factor: Tensor = torch.linalg.solve_triangular(root, identity, upper=False).mT
    return factor / factor.square().sum(-1, keepdim=True).sqrt()


def draw_covariates(batch: int, rows: int, queries: int, features: int, dice: Dice) -> Covariates:
    """A Gaussian copula, with margins that are all normal, all uniform, or mixed as in a real table."""
    latent = _correlated_normals(batch, rows + queries, features, dice)
    quantile = ndtr(latent)
    each = (batch, 1, features)
    bend = dice.uniform(*each, low=0.2, high=1.1)

    levels = dice.uniform(*each, low=math.log(3), high=math.log(20)).exp().floor()
    cut = dice.uniform(*each, low=0.04, high=0.96)
    tied = dice.one_of(
        [
            (0.60, quantile),
            (0.17, torch.where(quantile > cut, (1 + cut) / 2, cut / 2)),
            (0.17, ((quantile * levels).floor().minimum(levels - 1) + 0.5) / levels),
            (0.06, quantile.maximum(0.8 * cut)),
        ],
        *each,
    )
    normal = torch.special.ndtri(tied.clamp(1e-6, 1 - 1e-6))
    side = torch.where(dice.chance(0.8, *each), 1, -1)
    skewed = side * (side * bend * normal).exp()
    mixed = dice.one_of([(0.3, normal), (0.15, tied), (0.45, skewed), (0.1, (bend * normal).sinh())], *each)

    kind = dice.uniform(batch, 1, 1)
    values = torch.where(kind < 0.35, latent, torch.where(kind < 0.6, quantile, mixed)).mT
    return Covariates(Scale.of(values).apply(values).mT, torch.where(kind < 0.6, quantile, tied), rows)


def draw_noise(x: Covariates, dice: Dice) -> Tensor:
    """Noise of mean 0 and variance 1: mostly normal, else heavy-tailed, skewed, two-valued or uneven."""
    batch, _, features = x.values.shape
    normal = dice.normal(batch, x.rows)
    bend = dice.uniform(batch, 1, low=0.2, high=0.7)
    heavy = normal * (bend * dice.normal(batch, x.rows) - bend.square()).exp()
    skewed = ((bend * normal - bend.square() / 2).exp() - 1) / bend.square().expm1().sqrt()
    rate = dice.uniform(batch, 1, low=0.05, high=0.5)
    two_valued = ((ndtr(normal) < rate).to(dice.dtype) - rate) / (rate * (1 - rate)).sqrt()
    noise = dice.one_of([(0.7, normal), (0.12, heavy), (0.1, skewed), (0.08, two_valued)], batch, 1)

    slopes = dice.normal(batch, features, 1) * dice.chance(0.2, batch, 1, 1) * (1.5 / math.sqrt(features))
    spread = (x.quantiles[:, : x.rows] @ slopes).squeeze(-1).exp()
    return noise * spread / spread.square().mean(-1, keepdim=True).sqrt()


def _correlated_normals(batch: int, points: int, features: int, dice: Dice) -> Tensor:
    """Independent, correlated as published, or in clusters of near-duplicates."""
    independent = dice.normal(batch, points, features)
    wishart = independent @ wishart_factor(batch, features, dice).mT
    clusters = 1 + features // 4
    loadings = dice.normal(batch, clusters, features).pow(3)
    loadings = loadings / (loadings.square().sum(1, keepdim=True) + 1e-12).sqrt()
    own = dice.uniform(batch, 1, features, low=0.12, high=1.0)
    clustered = own * independent + (1 - own.square()).sqrt() * (
        dice.normal(batch, points, clusters) @ loadings
    )
    return dice.one_of([(0.3, independent), (0.45, wishart), (0.25, clustered)], batch, 1, 1)
