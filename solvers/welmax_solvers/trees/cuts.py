"""A list of all cuts, for tables that have few.

Features with few ranks are packed together, and a row's ranks in a pack are its pattern there. Every cut
has some of one pack's patterns on its left, so rows can be added up by pattern, however many axes there are.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from welmax_solvers.trees.axes import UNORDERED, Axes
from welmax_solvers.trees.table import Rows, Wholes
from welmax_solvers.trees.tree import Codes

_PATTERNS_PER_PACK = 16


def pack(axes: Axes) -> list[dict[int, int]]:
    """Runs of features whose ranks combine into few patterns, each with its number of ranks."""
    packs: list[dict[int, int]] = []
    for feature, count in {axis.feature: axis.ranks for axis in axes.each if axis.role != UNORDERED}.items():
        if not packs or math.prod(packs[-1].values()) * count > _PATTERNS_PER_PACK:
            packs.append({})
        packs[-1][feature] = count
    return packs


class Cuts(NamedTuple):
    """All cuts of all ordered axes. A last, extra one has every row on its left."""

    axis: Wholes
    code: Wholes
    pattern: Rows
    """rows × packs"""
    first_pattern: Wholes
    """Of each cut's pack. One more entry holds the number of patterns."""
    starts: Rows
    members: Rows
    """From `starts[cut]` on, the patterns that this cut has on its left and the one before it has not."""

    @classmethod
    def of(cls, axes: Axes) -> Self:
        pattern, firsts, ranks = _patterns(axes)
        ordered = {k: axis for k, axis in enumerate(axes.each) if axis.role != UNORDERED}
        last = max(ranks)
        # The extra cut is that of one more axis, on which the last pack's patterns all have code 0.
        codes = [*(axis.codes_of(ranks[axis.feature]) for axis in ordered.values()), 0 * ranks[last]]
        first = np.array([*(firsts[axis.feature] for axis in ordered.values()), firsts[last]])
        cuts, lengths = np.array([*(axis.size - 1 for axis in ordered.values()), 1]), [*map(len, codes)]
        code, owner = np.concatenate(codes), np.arange(len(codes)).repeat(lengths)
        kept = code < cuts[owner]  # the last code is left of no cut
        cut, member = ((cuts.cumsum() - cuts)[owner] + code)[kept], (first[owner] + _counting(lengths))[kept]
        return cls(
            axis=np.array([*ordered, -1]).repeat(cuts),
            code=_counting(cuts),
            pattern=pattern,
            first_pattern=np.append(first.repeat(cuts), firsts[last] + len(ranks[last])),
            starts=np.append(0, np.bincount(cut).cumsum()).astype(np.uint32),
            members=member[cut.argsort(kind="stable")].astype(np.uint32),
        )


def _patterns(axes: Axes) -> tuple[Rows, dict[int, int], dict[int, Codes]]:
    """Each row's patterns and, by feature, its pack's first pattern and its rank in each of that pack's."""
    packs = pack(axes)
    pattern = np.empty((axes.rows, len(packs)), np.uint32)
    firsts, ranks, first = {}, {}, 0
    for line, counts in enumerate(packs):
        digits = np.indices(tuple(counts.values()), np.int32).reshape(len(counts), -1)
        joint: Codes | int = 0
        for (feature, count), digit in zip(counts.items(), digits, strict=True):
            joint = joint * count + axes.ranks[feature]
            firsts[feature], ranks[feature] = first, digit
        pattern[:, line] = first + joint
        first += digits.shape[1]
    return pattern, firsts, ranks


def _counting(lengths: Wholes | list[int]) -> Wholes:
    """0, 1, 2 and so on up to each length, end to end."""
    ends = np.cumsum(lengths)
    starts: Wholes = np.repeat(ends - lengths, lengths)
    return np.arange(len(starts)) - starts
