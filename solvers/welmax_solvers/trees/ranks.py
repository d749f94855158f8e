"""Sorting a column. On small searches this is much of the work."""

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.trees.compiling import kernel, uint64

_SIGN = -(2**63)


def rank(x: NDArray[np.float64], codes: NDArray[np.int32], order: NDArray[np.int32]) -> None:
    """Write the dense ranks of `x`, with all NaN sharing the last, and an order that sorts it."""
    # A plain sort is several times faster than an argsort, so each row's number replaces its last bits.
    bits, keys = np.empty(len(x), np.int64), np.empty(len(x), np.int64)
    np.add(x, 0.0, out=bits.view(np.float64))  # -0.0 becomes 0.0
    mask = (1 << len(x).bit_length()) - 1
    _pack(bits, mask, keys)
    keys.sort()
    if not _unpack(bits, mask, keys, codes, order):
        _unpack(bits, mask, np.argsort(bits), codes, order)


@kernel
def _pack(bits: NDArray[np.int64], mask: int, keys: NDArray[np.int64]) -> None:
    """Turn the bits of floats into integers in the same order, and those into keys."""
    for row in range(len(bits)):
        size = bits[row] & ~_SIGN
        bits[row] = ~_SIGN if size > 0x7FF << 52 else -size if bits[row] < 0 else size
        keys[row] = bits[row] & ~mask | row


@kernel
def _unpack(
    bits: NDArray[np.int64],
    mask: int,
    keys: NDArray[np.int64],
    codes: NDArray[np.int32],
    order: NDArray[np.int32],
) -> bool:
    """Values that differ only in their last bits are put right by insertion, unless there are too many."""
    moves = len(keys)
    for last in range(len(keys)):
        row, place = keys[last] & mask, last
        value = bits[uint64(row)]
        while place and keys[place - 1] > value and moves:
            keys[place], order[place], place, moves = keys[place - 1], order[place - 1], place - 1, moves - 1
        keys[uint64(place)], order[uint64(place)] = value, row
    code, before = 0, keys[0]
    for place in range(len(keys)):
        code, before = code + (keys[place] != before), keys[place]
        codes[np.uint32(order[place])] = code
    return moves > 0
