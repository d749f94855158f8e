"""A tree as the searches see it."""

from typing import NamedTuple, TypeAlias


class Fork(NamedTuple):
    """Rows go left if their code on `axis` is at most `cut` or, on an unordered axis, is one of `cut`."""

    axis: int
    cut: int | tuple[int, ...]
    left: "Node"
    right: "Node"


Node: TypeAlias = Fork | int
"""A leaf is its arm."""
