"""How often the 95% interval covers the true gain of the rule that `learn` returned.

python -m benchmarks.coverage [--replicates 400] [--test-size 0.3] [SCENARIO ...]
"""

import argparse

import numpy as np
import pandas as pd

import welmax as wm
from benchmarks.designs import logistic
from benchmarks.tables import header, row

FEATURES = ["x1", "x2", "x3"]
ROWS = 600

# The effect's size, then how the data departs from a plain confounded study.
SCENARIOS = {
    "no effect": (0.0, None),
    "weak effect": (0.15, None),
    "strong effect": (1.0, None),
    "clusters": (0.4, "clusters"),
    "poor overlap": (0.4, "overlap"),
    "instrument": (0.6, "instrument"),
}


def effect(x, size):
    return size * (x[:, 0] + 0.5 * np.sign(x[:, 1]))


def draw(scenario, seed):
    size, twist = SCENARIOS[scenario]
    rng = np.random.default_rng(seed)
    x, error, lot = rng.standard_normal((ROWS, 3)), rng.standard_normal(ROWS), rng.random(ROWS)
    data, roles = pd.DataFrame(index=range(ROWS)), {}
    if twist == "clusters":  # schools of ten share a feature, a shock and the treatment
        school = data["school"] = np.arange(ROWS) // 10
        x[:, 2], lot, error = x[school, 2], lot[school], 0.8 * error + 0.6 * rng.standard_normal(ROWS)[school]
        roles = {"clusters": "school"}
    treated = lot < logistic(1.6 * x[:, 2] + 1.2 * x[:, 0] if twist == "overlap" else 0.6 * x[:, 2])
    if twist == "instrument":  # those who take up the offer would have done better anyway
        data["z"], roles = treated.astype(int), {"instrument": "z"}
        treated &= rng.random(ROWS) < logistic(1 + error)
    data[FEATURES] = x
    outcome = x[:, 2] + 0.5 * np.abs(x[:, 1]) + treated * effect(x, size) + error
    return wm.Study(data.assign(d=treated.astype(int), y=outcome), "y", "d", FEATURES, **roles)


def replicate(scenario, seed, test_size, people):
    result = wm.learn(draw(scenario, seed), test_size=test_size, n_jobs=1)
    truth = np.mean(result.policy.predict(people) * effect(people.to_numpy(), SCENARIOS[scenario][0]))
    return truth, result.gain.low, result.gain.high


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--test-size", type=float)
    options = parser.parse_args()
    people = pd.DataFrame(np.random.default_rng(10**6).standard_normal((50_000, 3)), columns=FEATURES)
    header("Scenario", "Coverage", "Lower end too high", "Mean width", "Mean true gain")
    for scenario in options.scenarios:
        runs = [replicate(scenario, seed, options.test_size, people) for seed in range(options.replicates)]
        truth, low, high = np.transpose(runs)
        covered = (low <= truth) & (truth <= high)
        shares, means = (covered.mean(), (low > truth).mean()), ((high - low).mean(), truth.mean())
        row([scenario, *(f"{share:.1%}" for share in shares), *(f"{mean:.3f}" for mean in means)])


if __name__ == "__main__":
    main()
