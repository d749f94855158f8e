"""How long Cells takes to prove its best rule, on one thread: python -m benchmarks.cells"""

import time

import numpy as np
import pandas as pd

import welmax as wm
from benchmarks.tables import cell, markdown

CONSTRAINTS = {
    "none": [],
    "30% budget": [wm.Budget(share=0.3)],
    "budget and parity": [wm.Budget(share=0.3), wm.Parity("group", 0.05)],
}
SIZES = [(10_000, 20, 2), (10_000, 30, 3), (100_000, 100, 2)]


def seconds(rows, features, max_features, constraints):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((rows, features))).add_prefix("x")
    cells = wm.Cells(list(table.columns), max_features=max_features)
    gains = 0.2 + 0.5 * np.sign((table.x0 - 0.4) * (table.x1 - 0.6)) + 2 * rng.normal(size=rows)
    table = table.assign(group=rng.random(rows) < table.x0)
    started = time.perf_counter()
    solution = wm.solve(cells, table, gains, constraints=constraints, time_limit=60, n_jobs=1)
    return f"{cell(time.perf_counter() - started)} s" if solution.optimal else "not proved in 60 s"


if __name__ == "__main__":
    seconds(100, 3, 2, CONSTRAINTS["budget and parity"])  # loads the compiled code and HiGHS
    rows = [
        dict(zip(("Rows", "Features", "`max_features`"), size, strict=True))
        | {name: seconds(*size, constraints) for name, constraints in CONSTRAINTS.items()}
        for size in SIZES
    ]
    print(markdown(rows))
