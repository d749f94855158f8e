"""Fetching rows ahead of their use. The kernels visit them in sorted order, which memory sees as random."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from welmax_solvers.jit import inner, uint64

BATCH = 64
"""How many rows to fetch at a time."""
_CACHE_BYTES = 2**19


@inner
def fetch(array: NDArray[Any], rows: NDArray[np.uint32]) -> None:
    """Ask for these rows of a large array all at once, instead of waiting for each in turn."""
    width = array.strides[0]
    for place in range(len(rows) if len(array) * width > _CACHE_BYTES else 0):
        start = array.ctypes.data + uint64(rows[place] * width)
        for line in range(start >> uint64(6), (start + uint64(width + 63)) >> uint64(6)):
            _prefetch(line << uint64(6))


def _typed_prefetch(context: Any, address: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return types.void(types.uintp), generate


_prefetch = intrinsic(_typed_prefetch)
