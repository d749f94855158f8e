"""The regret of the rule that `learn` returns, with AMC as the outcome model and with the default."""

import numpy as np

import welmax as wm
from benchmarks import designs
from benchmarks.tables import count_option, header, mean_and_error, row


def regret(design: designs.Design, seed: int, rows: int, outcome_model: str | None) -> float:
    data = designs.draw(design, seed, rows)
    features = [name for name in data if name.startswith("x")]
    study = wm.Study(
        data, outcome="y", treatment="d", features=features, instrument="z" if "z" in data else None
    )
    # `select` returns the same rule as `learn`, without the work of estimating its gain.
    policy = wm.select(study, outcome_model=outcome_model, n_jobs=1).policy
    return designs.regret(design, policy.predict)


def main() -> None:
    seeds = range(count_option(__doc__, "seeds", 6))
    header("Design", "n", "AMC", "Default", "AMC − default")
    for rows in (200, 1000):
        found = []
        for name, design in designs.DESIGNS.items():
            ours, default = ([regret(design, seed, rows, model) for seed in seeds] for model in ("amc", None))
            found.append([ours, default, np.subtract(ours, default)])
            row([name, rows, *map(mean_and_error, found[-1])])
        row(["mean", rows, *map(mean_and_error, np.mean(found, axis=0))])


if __name__ == "__main__":
    main()
