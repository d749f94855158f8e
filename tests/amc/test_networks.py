import math

import numpy as np
import pytest
import torch

from welmax_amc.nature import Dice
from welmax_amc.networks import ReferenceNetwork, Sample, ShrinkageNetwork, shipped_network
from welmax_amc.networks.shrinkage import algebra, ridge
from welmax_amc.networks.shrinkage.basis import SMOOTH, climb

ROWS, FEATURES = 61, 5


def lively_reference(task, ranks):
    """At its usual initialisation the output is nearly constant, and so invariant for the wrong reason."""
    torch.manual_seed(0)
    network = ReferenceNetwork(task, width=16, depth=3, ranks=ranks).double()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.mul_(2.4)
    return network


NETWORKS = {
    "shrinkage": shipped_network,
    "reference with ranks": lambda task: lively_reference(task, ranks=True),
    "reference with scaling": lambda task: lively_reference(task, ranks=False),
}


def tied_data(task):
    """Columns that are continuous, rounded, binary, skewed and constant; some queries are rows."""
    dice = Dice(1, dtype=torch.float64)
    x = dice.normal(2, ROWS + 20, FEATURES)
    x = torch.stack(
        [x[..., 0], x[..., 1].round(), (x[..., 2] > 0.5).double(), x[..., 3].exp(), 0 * x[..., 4] + 0.3], -1
    )
    x, queries = x[:, :ROWS], x[:, ROWS - 10 :]
    y = 2 * (x[..., 0] > 0) + x[..., 1] + dice.normal(2, ROWS)
    data = {"x": x, "y": y, "weights": dice.uniform(2, ROWS, low=0.5, high=2)}
    if task == "cate":
        propensity = dice.uniform(2, ROWS, low=0.3, high=0.7)
        treatment = (dice.uniform(2, ROWS) < propensity).double()
        data |= {"y": y + 3 * treatment * x[..., 0], "treatment": treatment, "propensity": propensity}
    return data | {"y": data["y"].round(decimals=1)}, queries


@pytest.mark.parametrize("task", ["regression", "cate"])
@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_the_four_invariances(name, task):
    network = NETWORKS[name](task)
    data, queries = tied_data(task)
    expected = network(Sample(**data), queries)
    assert expected.std(-1).min() > 0.05
    assert (network(Sample(**data | {"y": data["y"].flip(-1)}), queries) - expected).abs().max() > 0.01

    def check(changed, queries, expected):
        assert (network(Sample(**data | changed), queries) - expected).abs().max() < 1e-8

    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(ROWS), rng.permutation(FEATURES)
    check({name: values[:, rows] for name, values in data.items()}, queries, expected)
    check({"x": data["x"][..., columns]}, queries[..., columns], expected)
    shift, scale = torch.tensor(rng.normal(0, 10, FEATURES)), torch.tensor(rng.lognormal(0, 2, FEATURES))
    check({"x": shift + scale * data["x"]}, shift + scale * queries, expected)
    check({"y": 7 + 3 * data["y"]}, queries, 3 * expected + (7 if task == "regression" else 0))


@pytest.mark.parametrize("task", ["regression", "cate"])
@torch.no_grad()
def test_negating_the_outcome_negates_the_default_fit(task):
    data, queries = tied_data(task)
    network = shipped_network(task)
    negated = network(Sample(**data | {"y": -data["y"]}), queries)
    torch.testing.assert_close(negated, -network(Sample(**data), queries))


@pytest.mark.parametrize("task", ["regression", "cate"])
@torch.no_grad()
def test_batching_chunking_and_dropping_idle_columns_change_nothing(task, monkeypatch):
    data, queries = tied_data(task)
    network = shipped_network(task)
    together = network(Sample(**data), queries)
    monkeypatch.setattr(ridge, "CHUNK", 16)
    alone = network(Sample(**{name: values[1:] for name, values in data.items()}), queries[1:])
    torch.testing.assert_close(alone, together[1:], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("task", "count"), [("regression", 656_811), ("cate", 657_211)])
def test_the_reference_has_the_published_number_of_parameters(task, count):
    assert sum(parameter.numel() for parameter in ReferenceNetwork(task).parameters()) == count


def test_the_solve_is_a_weighted_ridge_regression():
    dice = Dice(2, dtype=torch.float64)
    x, y, weights = dice.normal(1, 80, 2), dice.normal(1, 80), dice.uniform(1, 80)
    problem = ridge.Ridge(Sample(x, y, weights=weights))
    shares = dice.normal(*problem.log_width.shape).add(problem.log_width).softmax(-1)
    log_variance = dice.normal(1, 1, 2, SMOOTH + problem.basis.segments) + 2
    solution = problem.solve(log_variance, shares)

    columns = []
    for feature in range(2):
        columns += list(problem.rows.smooth[0, feature].numpy())
        z = problem.basis.scale.apply(x.mT)[0, feature]
        height = np.interp(z, problem.basis.grid[0, feature], climb(shares)[0, 0, feature])
        columns += [np.clip(height - segment, 0, 1) for segment in range(problem.basis.segments)]
    design, share = np.column_stack([*columns, np.ones(80)]), (weights / weights.sum())[0].numpy()
    penalty = np.diag([*solution.penalty.flatten(), 0])
    beta = np.linalg.solve(
        design.T * share @ design + penalty, design.T * share @ problem.outcome[0, 0].numpy()
    )
    np.testing.assert_allclose(solution.curves.at(problem.rows)[0, 0], design @ beta, atol=1e-5)


@pytest.mark.parametrize("band", [1, 3, 7, 50])
def test_the_banded_algebra_and_its_gradients(band, monkeypatch):
    monkeypatch.setattr(algebra, "BAND", band)
    dice = Dice(4, dtype=torch.float64)
    design, right = dice.normal(2, 7, 12).requires_grad_(), dice.normal(2, 7).requires_grad_()

    def solve(design, right):
        return algebra.solve_with_variances(algebra.gram(design), right)

    inverse = torch.linalg.inv(design @ design.mT)
    torch.testing.assert_close(algebra.gram(design), design @ design.mT)
    torch.testing.assert_close(
        solve(design, right), ((inverse @ right[..., None])[..., 0], inverse.diagonal(dim1=1, dim2=2))
    )
    assert torch.autograd.gradcheck(solve, (design, right), fast_mode=True)


def test_a_cate_network_starts_as_the_regression_network():
    network = ShrinkageNetwork("cate")
    network.start_from(shipped_network("regression"))
    dice = Dice(3)
    x, treatment = dice.normal(1, 300, 3), dice.chance(0.5, 1, 300).float()
    y = x[..., 0] + treatment * 2 * x[..., 1] + 0.3 * dice.normal(1, 300)
    effect = network(Sample(x, y, treatment, torch.full_like(y, 0.5)), x).detach()
    assert math.sqrt((effect - 2 * x[..., 1]).square().mean()) < 0.2
