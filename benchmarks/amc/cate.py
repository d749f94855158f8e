"""CATE simulations: published, harder, and with a linear effect. No method is told the propensity."""

from collections.abc import Callable
from typing import Any

import numpy as np
from econml.dml import CausalForestDML
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression

from benchmarks.amc.scenarios import HARDER_TRIALS, PUBLISHED_TRIALS, Draw, Trial
from benchmarks.tables import count_option, header, mean_and_error, row
from welmax_amc import AMCCate

Method = Callable[[Draw], np.ndarray]


def amc(draw: Draw, interactions: bool = True) -> np.ndarray:
    return AMCCate(interactions=interactions).fit(draw.x, draw.y, draw.treatment).predict(draw.queries)


def additive(draw: Draw) -> np.ndarray:
    return amc(draw, interactions=False)


def per_arm(model: Any) -> Method:
    def estimate(draw: Draw) -> np.ndarray:
        arms = [draw.treatment == arm for arm in (0, 1)]
        untreated, treated = (model.fit(draw.x[rows], draw.y[rows]).predict(draw.queries) for rows in arms)
        return treated - untreated

    return estimate


def causal_forest(draw: Draw) -> np.ndarray:
    forest = CausalForestDML(
        model_y=RandomForestRegressor(min_samples_leaf=5, random_state=0),
        model_t=RandomForestClassifier(min_samples_leaf=10, random_state=0),
        discrete_treatment=True,
        n_estimators=200,
        n_jobs=1,
        random_state=0,
    )
    return forest.fit(draw.y, draw.treatment, X=draw.x).effect(draw.queries)


def errors(trial: Trial, methods: list[Method], replicates: int, seed: list[int]) -> np.ndarray:
    """Methods × replicates, on the same draws."""
    rng = np.random.default_rng(seed)
    draws = [trial.draw(rng) for _ in range(replicates)]
    return np.array([[draw.error(method(draw)) for draw in draws] for method in methods])


def main() -> None:
    replicates = count_option(__doc__, "replicates", 72)
    ols = per_arm(LinearRegression())

    header("Published scenario", "AMC", "AMC, no products", "Per-arm OLS", "Published AMC")
    for number, (name, (trial, published)) in enumerate(PUBLISHED_TRIALS.items()):
        row(
            [
                name,
                *map(mean_and_error, errors(trial, [amc, additive, ols], replicates, [0, number])),
                published,
            ]
        )

    header("Harder scenario", "AMC", "AMC, no products", "Per-arm LassoCV", "Causal forest")
    rivals = [amc, additive, per_arm(LassoCV()), causal_forest]
    results = []
    for number, (name, trial) in enumerate(HARDER_TRIALS.items()):
        results.append(errors(trial, rivals, max(2, replicates // 6), [1, number]))
        row([name, *map(mean_and_error, results[-1])])
    row(["mean", *map(mean_and_error, np.mean(results, axis=0))])

    header("β in CATE = β x₁", "AMC", "Per-arm OLS")
    for number, beta in enumerate((0.5, 1, 2, 4)):
        trial = Trial(lambda x, beta=beta: beta * x[:, 0], normal=True)
        row([beta, *map(mean_and_error, errors(trial, [amc, ols], max(2, replicates // 2), [2, number]))])


if __name__ == "__main__":
    main()
