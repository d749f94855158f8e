"""From priors to data sets with known answers, and an estimator's risk on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from welmax_amc.choices import Task
from welmax_amc.nature.covariates import Covariates, draw_covariates, draw_noise
from welmax_amc.nature.dice import Dice
from welmax_amc.nature.priors import Prior
from welmax_amc.networks import Network, Sample

QUERIES = 200


@dataclass(frozen=True)
class Problems:
    sample: Sample
    queries: Tensor
    truth: Tensor
    efficiency_bound: Tensor | float

    def risk(self, network: Network) -> Tensor:
        """Each data set's standardised mean squared error."""
        estimate: Tensor = network(self.sample, self.queries)
        return (estimate - self.truth).square().mean(-1) / self.efficiency_bound


def draw_problems(
    task: Task, priors: Sequence[Prior], dice: Dice, *, each: int, rows: int, features: int, turn: int = 0
) -> Problems:
    """`each` data sets from every prior, in order. A CATE's baseline is from the prior `turn` places on."""
    x = draw_covariates(each * len(priors), rows, QUERIES, features, dice)
    signal = _functions(priors, x, dice)
    noise = draw_noise(x, dice)
    observed, queries = x.values[:, :rows], x.values[:, rows:]
    if task == "regression":
        return Problems(Sample(observed, signal[:, :rows] + noise), queries, signal[:, rows:], 1.0)

    batch = len(signal)
    shuffled = (dice.uniform(batch, features) * dice.chance(0.6, batch, 1)).argsort(stable=True)
    turn %= len(priors)
    baseline = _functions([*priors[turn:], *priors[:turn]], x.reordered(shuffled), dice)
    baseline = baseline * dice.chance(0.85, batch, 1)
    effect = dice.one_of([(0.08, 0 * signal), (0.32, 0.35 * signal), (0.6, signal)], batch, 1)
    effect = effect + dice.normal(batch, 1) * dice.uniform(batch, 1, high=2.0)

    propensity = _propensity(x, dice)
    treatment = (dice.uniform(batch, rows) < propensity).to(dice.dtype)
    treatment[:, 0], treatment[:, 1] = 0, 1  # the estimators refuse an empty arm
    # The baseline is the untreated outcome, or the midpoint of the two arms.
    origin = 0.5 * dice.chance(0.5, batch, 1)
    y = baseline[:, :rows] + (treatment - origin) * effect[:, :rows] + noise
    # An estimated propensity is a shrunken one, so some data sets are told only part of the truth.
    told = torch.where(dice.chance(0.5, batch, 1), 1, dice.uniform(batch, 1).sqrt())
    stated = treatment.mean(-1, keepdim=True).clamp(0.02, 0.98).lerp(propensity, told)
    bound = (1 / (propensity * (1 - propensity))).mean(-1)
    return Problems(Sample(observed, y, treatment, stated), queries, effect[:, rows:], bound)


def _functions(priors: Sequence[Prior], x: Covariates, dice: Dice) -> Tensor:
    each = len(x.values) // len(priors)
    return torch.cat([prior(x[k * each : (k + 1) * each], dice) for k, prior in enumerate(priors)])


def _propensity(x: Covariates, dice: Dice) -> Tensor:
    """Equal or unequal arms, randomised or confounded by a few features."""
    batch, _, features = x.values.shape
    level = dice.normal(batch, 1) * dice.chance(0.55, batch, 1)
    slopes = dice.normal(batch, features, 1).pow(3)
    slopes = slopes / slopes.square().sum(1, keepdim=True).add(1e-12).sqrt()
    score = math.sqrt(12) * ((x.quantiles[:, : x.rows] - 0.5) @ slopes).squeeze(-1)
    confounding = dice.uniform(batch, 1, high=1.3) * dice.chance(0.5, batch, 1)
    return 0.04 + 0.92 * (level + confounding * score).sigmoid()
