"""The branch-and-bound solver against brute force."""

import numpy as np
import pytest

import welmax as wm
from tests.trees.brute_force import best_value, draw_rewards, draw_table, draw_weights


def check(seed, depth, rows, features, few_values=False):
    rng = np.random.default_rng([depth, seed])
    rows = rng.integers(1, rows + 1)
    table = draw_table(rng, rows, rng.integers(1, features + 1), few_values)
    rewards, weights = draw_rewards(rng, rows), draw_weights(rng, rows)
    min_leaf = int(rng.choice([1, 1, 2, 1 + rows // 5]))
    solution = wm.solve(wm.Tree(depth, min_leaf=min_leaf), table, rewards, weights, n_jobs=1)
    expected = best_value(table, rewards * weights[:, None], depth, min_leaf)
    assert solution.optimal, seed
    assert solution.value == pytest.approx(expected, rel=0, abs=1e-11 * np.abs(rewards).max()), seed


@pytest.mark.parametrize(
    ("depth", "rows", "features", "problems"),
    [(0, 10, 2, 50), (1, 30, 3, 450), (2, 24, 3, 900), (3, 14, 3, 400), (4, 11, 3, 150), (5, 10, 2, 50)],
)
def test_small_problems(depth, rows, features, problems):
    for seed in range(problems):
        check(seed, depth, rows, features)
