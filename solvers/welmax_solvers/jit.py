"""Compiling kernels: cached on disk, free of the GIL, and announced when the wait is real."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **options: Any) -> F:
    """The cache does not notice edits in other files, so keep kernels that call each other in one file."""
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy", **options))
    except RuntimeError:  # nowhere to write the cache
        return cast(F, numba.njit(function, nogil=True, error_model="numpy", **options))


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.announced: set[str] = set()

    def on_start(self, started: Any) -> None:
        package, _, inside = started.data["dispatcher"].py_func.__module__.partition(".")
        family = inside.partition(".")[0]
        if package == "welmax_solvers" and family not in self.announced:
            self.announced.add(family)
            logging.getLogger("welmax").warning("Compiling the %s solver. This happens once.", family)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
