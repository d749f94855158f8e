"""How the tree kernels are compiled."""

from welmax_solvers.jit import inlined, inner, int32, int64, kernel, uint64

__all__ = ["inlined", "inner", "int32", "int64", "kernel", "uint64"]
