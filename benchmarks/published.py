"""One depth-2 tree with the default nuisance models, against two published simulations.

python -m benchmarks.published [--seeds 100]
"""

import numpy as np
from scipy.stats import norm

import welmax as wm
from benchmarks.designs import DESIGNS, draw, population, regret, table
from benchmarks.regret import study_of
from benchmarks.tables import count_option, header, row, standard_error

# policytree's replication of Zhou, Athey and Wager (2023): regret against the best depth-2 tree.
THREE_ARMS = {1_000: 0.149, 1_500: 0.095, 2_000: 0.070, 2_500: 0.050}
# Athey and Wager (2021), Table 3: the rule's value, in setups 1 and 2.
CONTINUOUS = {600: (0.014, 0.018), 1_800: (0.024, 0.033), 5_400: (0.028, 0.035), 16_200: (0.029, 0.037)}
COST = 0.2


def best_tree(study):
    features = study.table[study.features]
    return wm.solve(wm.Tree(depth=2), features, wm.score(study, n_jobs=1).rewards, n_jobs=1).policy


def doses(setup, rows, seed):
    """A table, and each person's effect of a nudge."""
    rng = np.random.default_rng(seed)
    x, (first, second) = rng.standard_normal((rows, 6)), rng.standard_normal((2, rows))

    def h(t):
        return 1 / (1 + 3 * np.exp(-t))

    dose = 3 * h(x[:, 0] + x[:, 2] + (setup == 1) * first) + second
    margin = dose - (5 * h(x[:, 0] + x[:, 1]) - 0.5)
    return table(x).assign(d=dose, y=(rng.random(rows) < norm.cdf(margin)).astype(int)), norm.pdf(margin)


def compare(setting, rows, figures, published):
    ours = f"{np.mean(figures):.4f} ({standard_error(figures):.4f})"
    row([setting, rows, len(figures), ours, f"{published:.3f}"])


def main():
    seeds = count_option(__doc__, "seeds", 100)
    header("Setting", "Rows", "Replicates", "welmax (error)", "Published")

    design = DESIGNS["three_arms"]
    people = population(design)
    floor = regret(design, wm.solve(wm.Tree(depth=2), people, design.means(people.to_numpy())).policy.predict)
    for rows, published in THREE_ARMS.items():
        trees = (best_tree(study_of(draw(design, seed, rows))) for seed in range(seeds))
        compare(
            "three arms, regret", rows, [regret(design, tree.predict) - floor for tree in trees], published
        )

    for setup in (1, 2):
        people, effects = doses(setup, 100_000, 10**6)
        for rows, published in CONTINUOUS.items():
            tables = (doses(setup, rows, seed)[0] for seed in range(seeds if rows < 5_000 else seeds // 4))
            studies = (wm.Study(t, "y", "d", t.columns[:6], design="continuous", cost=COST) for t in tables)
            values = [np.mean(best_tree(study).predict(people) * (effects - COST)) for study in studies]
            compare(f"continuous, setup {setup}, value", rows, values, published[setup - 1])


if __name__ == "__main__":
    main()
