"""The branch-and-bound against brute force."""

import numpy as np
import pytest

import welmax as wm
from tests.linear.problems import constrain, draw
from welmax_solvers.linear import halfspace, search


@pytest.fixture(params=["as shipped", "boxes only"])
def offset(request, monkeypatch):
    """Small problems end in the shortcuts, so half of them run with those turned off."""
    if request.param == "as shipped":
        return 0
    monkeypatch.setattr(halfspace, "few_points", lambda dims: dims)
    monkeypatch.setattr(halfspace, "FEWEST_TO_SCREEN", 8)
    monkeypatch.setattr(search, "shortcut", lambda *given: search.Visit((), floor=-np.inf))
    return 100_000


@pytest.mark.parametrize("batch", range(4))
def test_optimum_equals_brute_force(offset, batch):
    for seed in range(offset + 256 * batch, offset + 256 * (batch + 1)):
        case = draw(seed)
        solution = case.solve()
        assert solution.optimal, seed
        assert abs(solution.value - case.values(case.assignments()).max()) <= case.slack, seed


def test_constrained_optimum_equals_brute_force(offset):
    beyond_any_price = 0
    for seed in range(offset + 5000, offset + 5250):
        case, count = draw(seed), 1 if seed % 5 else 2 + seed % 2
        constraint, meets = constrain(case, seed, count)
        everything = case.assignments()
        values, feasible = case.values(everything), meets(everything)
        if not feasible.any():
            with pytest.raises(wm.InfeasibleError):
                case.solve(constraints=constraint)
            continue
        solution = case.solve(constraints=constraint)
        assert solution.optimal, seed
        assert solution.solver == "branch-and-bound"
        assert meets(solution.policy.predict(case.table)), seed
        assert abs(solution.value - values[feasible].max()) <= case.slack, seed
        if count == 1 and not feasible.all():
            beyond_any_price += below_the_hull(
                everything @ (constraint.loads[0] * case.weights), values, feasible
            )
    assert beyond_any_price >= 10


def below_the_hull(loads, values, feasible):
    """Whether the best feasible rule loses, at every price, to a lighter or to a heavier one."""
    best = values[feasible].max()
    load = loads[feasible & (values == best)].min()
    lighter, heavier = loads < load, loads > load
    dearest = ((best - values[lighter]) / (load - loads[lighter])).min(initial=np.inf)
    return ((values[heavier] - best) / (loads[heavier] - load)).max(initial=0) > dearest * (1 + 1e-6)
