"""Best-first work, shared among threads."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from welmax_solvers.trees.table import NEVER

Job: TypeAlias = tuple[int, Callable[[], Iterable["Job"]]]
"""A bound on the loss of some trees, and a step that searches them and returns what is left to do."""


def work_through(
    jobs: Iterable[Job],
    bar: Callable[[], int],
    stopped: Callable[[], bool],
    threads: int = 1,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Run the jobs, least bound first, while their bound is within the `bar`, which may fall.

    Returns the least bound of those that a stop left unfinished, or NEVER. `progress` gets that as it rises.
    """
    tickets = itertools.count()
    waiting = sorted((bound, next(tickets), step) for bound, step in jobs)
    running: list[int] = []
    changed, failed = threading.Condition(), False

    def least() -> int:
        return min([*running, waiting[0][0] if waiting and waiting[0][0] <= bar() else NEVER])

    def work() -> None:
        nonlocal failed
        with changed:
            try:
                while not (failed or stopped()):
                    if not waiting or waiting[0][0] > bar():
                        if not running:
                            break
                        changed.wait()
                        continue
                    bound, _, step = heapq.heappop(waiting)
                    running.append(bound)
                    changed.release()
                    try:
                        following = list(step())
                    finally:
                        changed.acquire()
                    if stopped():
                        break
                    running.remove(bound)
                    for later, step in following:
                        heapq.heappush(waiting, (max(bound, later), next(tickets), step))
                    if progress:
                        progress(least())
                    changed.notify_all()
            except BaseException:
                failed = True
                raise
            finally:
                changed.notify_all()

    if threads == 1:
        work()
    else:
        with ThreadPoolExecutor(threads) as pool:
            for worker in [pool.submit(work) for _ in range(threads)]:
                worker.result()
    return least()
