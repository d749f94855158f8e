"""Timing a run, or the part of it that belongs to a wrapped library."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Lap:
    seconds: float
    cpu_seconds: float


_recorders: list[list[Lap]] = []


@contextmanager
def stopwatch() -> Iterator[None]:
    """In a solver that wraps another library, mark the part that a benchmark should charge it for.

    Converting the data and the answer then counts only towards `total_seconds`. Outside a benchmark
    this does nothing.
    """
    wall, cpu = time.perf_counter(), _cpu_time()
    try:
        yield
    finally:
        for laps in _recorders:
            laps.append(Lap(time.perf_counter() - wall, _cpu_time() - cpu))


@contextmanager
def recorded_laps() -> Iterator[list[Lap]]:
    """Every `stopwatch` block that ends meanwhile, on any thread, in the order of ending."""
    _recorders.append([])
    try:
        yield _recorders[-1]
    finally:
        _recorders.pop()


def _cpu_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
