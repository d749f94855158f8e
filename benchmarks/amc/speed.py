"""Time and memory of a fit with 1,000 predictions, at 10 features."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.linear_model import LassoCV

from benchmarks.amc.scenarios import linear
from benchmarks.tables import header, row
from welmax_amc import AMCCate, AMCRegressor

MODELS = {"AMCRegressor": AMCRegressor, "AMCCate": AMCCate, "LassoCV": LassoCV}


def measure(name: str, rows: int) -> tuple[float, float]:
    """The median seconds, and the megabytes by which the process's peak grew."""
    rng = np.random.default_rng(0)
    draw = linear(rng, rows, sparsity=5, boundary=True)
    treatment = rng.random(rows) < 0.5

    def run(count: int) -> float:
        extra = {"treatment": treatment[:count]} if name == "AMCCate" else {}
        began = time.perf_counter()
        MODELS[name]().fit(draw.x[:count], draw.y[:count], **extra).predict(draw.queries)
        return time.perf_counter() - began

    run(50)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = [run(rows) for _ in range(max(1, 10_000 // rows))]
    return float(np.median(seconds)), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    header("Rows", *MODELS)
    # A process for each figure, since a peak never comes down.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for rows in (500, 10_000, 30_000, 100_000):
            figures = [pool.submit(measure, name, rows).result() for name in MODELS]
            row([f"{rows:,}", *(f"{1000 * seconds:,.0f} ms, {memory:.0f} MB" for seconds, memory in figures)])


if __name__ == "__main__":
    main()
