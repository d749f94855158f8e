"""A tree as the searches see it."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

NEVER = 2**61
"""The loss of a tree that is not allowed. Three of these still fit in 64 bits."""


class Fork(NamedTuple):
    """Rows go left if their code on `axis` is at most `cut` or, on an unordered axis, is one of `cut`."""

    axis: int
    cut: int | tuple[int, ...]
    left: "Node"
    right: "Node"

    def goes_left(self, codes: NDArray[np.int32]) -> NDArray[np.bool_]:
        return np.isin(codes, self.cut) if isinstance(self.cut, tuple) else codes <= self.cut


Node: TypeAlias = Fork | int
"""A leaf is its arm."""


def assign(codes: NDArray[np.int32], tree: Node) -> NDArray[np.int32]:
    """Each row's arm, from codes that are axes × rows."""
    if isinstance(tree, Fork):
        return np.where(tree.goes_left(codes[tree.axis]), assign(codes, tree.left), assign(codes, tree.right))
    return np.full(codes.shape[1], tree, np.int32)


def count_splits(tree: Node) -> int:
    return 1 + count_splits(tree.left) + count_splits(tree.right) if isinstance(tree, Fork) else 0
