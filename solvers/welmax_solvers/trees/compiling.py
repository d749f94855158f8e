"""How the tree kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from welmax_solvers import jit

# In a kernel, `int64` keeps a constant from compiling its callee once more, `uint64` spares an index its test
# for being negative, and `int32` fits more numbers in a vector.
int32, int64, uint64 = cast(list[Callable[[Any], int]], [np.int32, np.int64, np.uint64])


def kernel(function: jit.F, **options: Any) -> jit.F:
    """A kernel whose cached code also expires with the files of the kernels that it calls."""
    compiled = jit.kernel(function, **{"_nrt": True, "no_cfunc_wrapper": True} | options)
    for name in function.__code__.co_names:
        with contextlib.suppress(AttributeError):  # not a kernel, or nothing is cached
            callee = _index(function.__globals__.get(name))._source_stamp
            _index(compiled)._source_stamp = _index(compiled)._source_stamp, callee
    return compiled


def inner(function: jit.F) -> jit.F:
    """A kernel that allocates nothing. It counts no references, which is slow and makes threads collide."""
    return kernel(function, _nrt=False)


def inlined(function: jit.F) -> jit.F:
    return kernel(function, inline="always")


def _index(compiled: Any) -> Any:
    return compiled._cache._cache_file
