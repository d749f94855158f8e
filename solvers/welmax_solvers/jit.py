"""Compiling kernels: cached on disk, free of the GIL, and announced when the wait is real."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# In a kernel, `int64` keeps a constant from compiling its callee once more, `uint64` spares an index its test
# for being negative, and `int32` fits more numbers in a vector.
int32, int64, uint64 = cast(list[Callable[[Any], int]], [np.int32, np.int64, np.uint64])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}


def kernel(function: F, **options: Any) -> F:
    """Its cached code expires with its own file, and with those of the kernels that it calls by bare name."""
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS | options)
    except RuntimeError:  # nowhere to write the cache
        return cast(F, numba.njit(function, **_OPTIONS | options))
    for name in function.__code__.co_names:
        with contextlib.suppress(AttributeError):  # not a kernel, or nothing is cached
            callee = _index(function.__globals__.get(name))._source_stamp
            _index(compiled)._source_stamp = _index(compiled)._source_stamp, callee
    return cast(F, compiled)


def inner(function: F) -> F:
    """A kernel that allocates nothing. It counts no references, which is slow and makes threads collide."""
    return kernel(function, _nrt=False)


def brief(function: F) -> F:
    """A kernel that keeps the GIL: between short steps in Python, winning it back costs more than the call."""
    return kernel(function, nogil=False)


def brief_inner(function: F) -> F:
    return kernel(function, nogil=False, _nrt=False)


def inlined(function: F) -> F:
    return kernel(function, inline="always")


def _index(compiled: Any) -> Any:
    return compiled._cache._cache_file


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
