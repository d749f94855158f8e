"""Running independent jobs through joblib: on local threads, unless `joblib.parallel_config` says otherwise."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

from welmax.errors import InputError

T = TypeVar("T")

Reporter = Callable[[str, int, int], None]
"""Called with a stage's name, the jobs done, and the jobs in all."""


@dataclass(frozen=True)
class Workers:
    count: int = 1
    progress: Reporter | None = None

    def map(
        self, stage: str, work: Callable[..., T], shared: Any, jobs: Sequence[tuple[Any, ...]]
    ) -> list[T]:
        """`work(shared, *job)` for each job, in order. `shared` is the bulky part that all jobs read."""
        results: list[T] = []
        self._report(stage, 0, len(jobs))
        with _pools().limit(limits=1, user_api="blas"):
            parallel = Parallel(n_jobs=self.count, prefer="threads", return_as="generator")
            for result in parallel(delayed(_on_one_thread)(work, shared, *job) for job in jobs):
                results.append(result)
                self._report(stage, len(results), len(jobs))
        return results

    def _report(self, stage: str, done: int, total: int) -> None:
        if self.progress and total:
            self.progress(stage, done, total)


def count_cores(n_jobs: int) -> int:
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs={n_jobs!r} is not allowed. Give a number of cores, or -1 for all.")
    return int(n_jobs) if n_jobs > 0 else max(1, int(cpu_count()) + 1 + int(n_jobs))


def _on_one_thread(work: Callable[..., T], *arguments: Any) -> T:
    # The jobs already fill the cores, and sums then round alike for any number of workers.
    with _pools().limit(limits=1):
        return work(*arguments)


@functools.cache
def _pools() -> ThreadpoolController:
    import sklearn.linear_model  # noqa: F401  (loads the thread pools that are to be limited)

    return ThreadpoolController()
