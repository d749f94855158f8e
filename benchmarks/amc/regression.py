"""The 8 linear and 16 additive published simulations: mean squared distance from the true function."""

import numpy as np
from sklearn.linear_model import LassoCV

from benchmarks.amc.scenarios import ADDITIVE_CELLS, LINEAR_CELLS
from benchmarks.tables import count_option, header, mean_and_error, row, standard_error
from welmax_amc import AMCRegressor, FusedLassoAdditive


def main() -> None:
    replicates = count_option(__doc__, "replicates", 200)
    log_ratios, log_errors = [], []
    # The fused lasso is the slowest, and no claim rests on it, so it sees only the first draws.
    for family, cells, name, rival, share in [
        (0, LINEAR_CELLS, "LassoCV", LassoCV(cv=10), 1.0),
        (1, ADDITIVE_CELLS, "Fused lasso", FusedLassoAdditive(), 0.1),
    ]:
        header("Cell", "n", "AMC", "Published AMC", name, f"AMC − {name}")
        for number, cell in enumerate(cells):
            rng = np.random.default_rng([family, number])
            ours, theirs = [], []
            for replicate in range(replicates):
                draw = cell.draw(rng)
                ours.append(draw.error(AMCRegressor().fit(draw.x, draw.y).predict(draw.queries)))
                if replicate < max(2, share * replicates):
                    theirs.append(draw.error(rival.fit(draw.x, draw.y).predict(draw.queries)))
            paired = np.subtract(ours[: len(theirs)], theirs)
            digits = 3 if family else 4
            figures = [mean_and_error(errors, digits) for errors in (ours, theirs, paired)]
            row([cell.name, cell.rows, figures[0], cell.published, *figures[1:]])
            log_ratios.append(np.log(np.mean(ours) / cell.published))
            log_errors.append(standard_error(ours) / np.mean(ours))
    ratio = np.exp(np.mean(log_ratios))
    error = ratio * np.linalg.norm(log_errors) / len(log_errors)
    print(f"\nGeometric mean of AMC over the published AMC: {ratio:.3f} ± {error:.3f}")


if __name__ == "__main__":
    main()
