"""How this folder's kernels are compiled."""

from functools import partial

from welmax_solvers.jit import kernel

summing = partial(kernel, fastmath={"reassoc", "nsz", "contract"})
"""Its sums may be taken in any order, so that they fill vectors."""

allocating = partial(kernel, no_cpython_wrapper=True)
"""Only other kernels call it, which saves time in compiling."""

inner = partial(allocating, _nrt=False)
"""It allocates nothing either, and so counts no references."""

inner_summing = partial(summing, no_cpython_wrapper=True, _nrt=False)
