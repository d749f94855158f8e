import numpy as np
import pytest
import torch

import welmax as wm
from benchmarks.amc import scenarios
from welmax_amc.nature import BoundedAdditive, Dice, SparseLinear, default_priors, draw_problems
from welmax_amc.nature.covariates import draw_covariates, draw_noise, wishart_factor
from welmax_amc.networks import ReferenceNetwork, shipped_network


def moved(prior, spread):
    """The prior after Nature has wandered anywhere."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in prior.double().parameters():
            parameter.normal_(0, spread)
    return prior


@pytest.mark.parametrize("spread", [0.01, 0.5, 20])
@pytest.mark.parametrize(("features", "sparsity"), [(10, (1, 1)), (10, (2, 5)), (3, (4, 9))])
@torch.no_grad()
def test_every_draw_meets_its_constraints(spread, features, sparsity):
    dice = Dice(0, dtype=torch.float64)
    x = draw_covariates(100, 40, 0, features, dice)
    beta = moved(SparseLinear(5, sparsity), spread).coefficients(x, dice)
    variation = moved(BoundedAdditive(10, sparsity), spread).jumps(x, dice).abs().sum(-1)
    for sizes, bound in [(beta.abs(), 5), (variation, 10)]:
        assert sizes.sum(-1).max() <= bound + 1e-9
        assert (sizes > 0).sum(-1).max() <= min(sparsity[1], features)
        if spread < 1:
            assert sizes.sum(-1).max() > bound / 2
            assert (sizes > 0).sum(-1).min() >= min(sparsity[0], features)


@torch.no_grad()
def test_an_additive_draw_is_a_function_of_its_feature_with_bounded_variation():
    dice = Dice(0, dtype=torch.float64)
    x = draw_covariates(100, 300, 0, 3, dice)
    values = moved(BoundedAdditive(10, (1, 1)), 0.1)(x, dice)
    ordered, order = x.values[..., 0].sort()
    steps = values.gather(-1, order).diff()
    assert 5 < steps.abs().sum(-1).max() <= 10
    assert not steps[ordered.diff() == 0].any()


@pytest.mark.parametrize("task", ["regression", "cate"])
@pytest.mark.parametrize("kind", [SparseLinear, BoundedAdditive])
@pytest.mark.parametrize("architecture", ["shrinkage", "reference"])
def test_natures_gradient_matches_finite_differences(task, kind, architecture):
    prior = moved(kind(), 0.2)
    network = (
        shipped_network(task)
        if architecture == "shrinkage"
        else ReferenceNetwork(task, width=8, depth=1).double()
    )

    def risk():
        dice = Dice(5, dtype=torch.float64)
        return draw_problems(task, [prior], dice, each=4, rows=30, features=3).risk(network).mean()

    parameters = list(prior.parameters())
    direction = [torch.randn_like(parameter) for parameter in parameters]
    slope = sum(
        (g * d).sum() for g, d in zip(torch.autograd.grad(risk(), parameters), direction, strict=True)
    )

    @torch.no_grad()
    def risk_after(distance):
        for parameter, step in zip(parameters, direction, strict=True):
            parameter += distance * step
        return risk()

    assert abs(slope) > 1e-4
    assert float(slope) == pytest.approx(float(risk_after(1e-6) - risk_after(-2e-6)) / 2e-6, rel=1e-4)


def test_the_correlations_are_the_published_ones():
    factor = wishart_factor(1000, 10, Dice(0))
    correlation = factor @ factor.mT
    torch.testing.assert_close(correlation.diagonal(dim1=1, dim2=2), torch.ones(1000, 10))
    assert float(correlation[:, ~torch.eye(10, dtype=torch.bool)].std()) == pytest.approx(0.289, abs=0.005)


def test_the_noise_is_standard():
    dice = Dice(0)
    noise = draw_noise(draw_covariates(200, 1000, 0, 2, dice), dice)
    assert noise.mean(-1).abs().max() < 0.15
    assert float(noise.var()) == pytest.approx(1, abs=0.02)


@torch.no_grad()
def test_the_cate_truth_is_what_a_randomised_comparison_finds():
    problems = draw_problems("cate", default_priors()[:1], Dice(0), each=120, rows=2000, features=2)
    sample = problems.sample
    randomised = problems.efficiency_bound == 4
    treated, untreated = (
        (sample.y * arm).sum(-1) / arm.sum(-1) for arm in (sample.treatment, 1 - sample.treatment)
    )
    error = (treated - untreated - problems.truth.mean(-1))[randomised]
    assert len(error) > 5
    assert error.abs().mean() < 0.2 < problems.truth.mean(-1)[randomised].abs().mean()


@pytest.mark.parametrize(
    "make", [lambda: SparseLinear(-1), lambda: SparseLinear(5, (3, 2)), lambda: BoundedAdditive(roughness=2)]
)
def test_a_bad_prior_is_refused(make):
    with pytest.raises(wm.InputError):
        make()


@pytest.mark.parametrize("name", scenarios.COMPONENTS)
def test_the_benchmark_components_are_the_published_ones(name):
    values = scenarios.component(name, np.linspace(-2.5, 2.5, 50_001))
    found = (values.mean(), values.var(), np.abs(np.diff(values)).sum())
    assert found == pytest.approx((0, 1, scenarios.COMPONENTS[name][3]), abs=2e-3)
