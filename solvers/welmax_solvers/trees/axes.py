"""Features as axes: integer codes, on which every split is `code <= cut`.

A number is one axis of ranks, or two if some values are missing: they come last on one and first on the
other. A category is a set of axes whose cuts give each subset of its levels once.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.trees.agenda import side_by_side
from welmax_solvers.trees.ranks import rank
from welmax_solvers.trees.tree import Fork, Node, assign

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Bools: TypeAlias = NDArray[np.bool_]

ANYWHERE, ABOVE_LAST, UNORDERED = range(3)
"""Roles. An unordered axis offers all subsets of a category's levels, to the last level of a tree only."""

EXACT_LEVELS = 8
_MOST_CODES = 100_000_000
_MOST_RANKINGS = 6
_WORTH_THREADS = 200_000


@dataclass(frozen=True, eq=False)
class Axes:
    codes: Codes
    """axes × rows, from 0 up without gaps"""
    order: Codes
    """axes × rows: the rows by rising code"""
    feature: Codes
    role: Codes
    partial: tuple[int, ...] = ()
    """Categories with so many levels that the ordered axes hold only some of their subsets."""

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def sizes(self) -> Codes:
        """How many codes each axis has. Its cuts run from 0 to two less than that."""
        return self.codes[np.arange(len(self)), self.order[:, -1]] + np.int32(1)

    def goes_left(self, fork: Fork, rows: Codes | slice = slice(None)) -> Bools:
        return fork.goes_left(self.codes[fork.axis][rows])

    def assign(self, tree: Node) -> Codes:
        """Each row's arm."""
        return assign(self.codes, tree)


def prepare(
    X: Floats,
    categorical: Sequence[bool],
    gains: Floats,
    max_bins: int | None = None,
    exact_levels: int = EXACT_LEVELS,
    unordered: bool = False,
    stopped: Callable[[], bool] = bool,
    threads: int = 1,
) -> Axes:
    """The axes of `X`, in which NaN is missing and a category holds level numbers.

    Up to `exact_levels` levels, counting missing as one, a category's axes hold every subset. Beyond that
    they rank its levels by their mean `gains`. With `unordered`, the last level of a tree splits categories
    on one unordered axis each instead. Features not reached when `stopped` turns true are left out.
    """
    rows, categories = len(X), max(1, sum(categorical))
    while exact_levels > 3 and _count_chains(exact_levels) * categories * rows > _MOST_CODES:
        exact_levels -= 1
    codes, order = np.empty((2, X.shape[1], rows), np.int32)
    partial = []

    def of_feature(feature: int) -> list[_Axis]:
        if stopped():
            return []
        x, own = X[:, feature], _Axis(codes[feature], order[feature], feature)
        rank(x, own.codes, own.order)
        if not categorical[feature]:
            return _number_axes(x, own, max_bins)
        if own.size <= 2:
            return [own]
        if own.size > exact_levels:
            partial.append(feature)
        role = ABOVE_LAST if unordered and own.size > 3 else ANYWHERE
        rankings = _chains(own.size) if own.size <= exact_levels else _rankings(own.codes, gains)
        axes = [_Axis(np.empty(rows, np.int32), np.empty(rows, np.int32), feature, role) for _ in rankings]
        for axis, ranking in zip(axes, rankings, strict=True):
            rank(ranking.take(own.codes), axis.codes, axis.order)
        return [*axes, own._replace(role=UNORDERED)] if role == ABOVE_LAST else axes

    each = side_by_side(of_feature, range(X.shape[1]), threads if X.size >= _WORTH_THREADS else 1)
    found = [axis for axes in each for axis in axes if axis.size > 1]
    if len(found) != len(codes) or any(axis.codes.base is not codes.base for axis in found):
        codes = np.array([axis.codes for axis in found], np.int32).reshape(-1, rows)
        order = np.array([axis.order for axis in found], np.int32).reshape(-1, rows)
    features = np.array([axis.feature for axis in found], np.int32)
    return Axes(
        codes, order, features, np.array([axis.role for axis in found], np.int32), tuple(sorted(partial))
    )


class _Axis(NamedTuple):
    codes: Codes
    order: Codes
    feature: int
    role: int = ANYWHERE

    @property
    def size(self) -> int:
        return int(self.codes[self.order[-1]]) + 1


def _number_axes(x: Floats, axis: _Axis, max_bins: int | None) -> list[_Axis]:
    gaps = int(np.isnan(x).sum()) if math.isnan(x[axis.order[-1]]) else 0
    values = axis.size - (gaps > 0)
    if max_bins is not None and values > max_bins:
        axis.codes[:] = _bins(np.bincount(axis.codes)[:values], max_bins).take(axis.codes)
    if values < 2 or not gaps:
        return [axis]
    return [axis, _Axis(np.where(np.isnan(x), 0, axis.codes + 1), np.roll(axis.order, gaps), axis.feature)]


def _bins(counts: NDArray[np.intp], most: int) -> Codes:
    """A bin for each distinct value, and one after them for missing.

    Each quantile moves to the nearest gap between values, so a column of mostly one value keeps a split.
    """
    ends = counts.cumsum()
    quantiles = np.arange(1, most) * int(ends[-1]) // most
    holding = np.searchsorted(ends, quantiles)
    nearest = holding + (2 * (ends[holding] - quantiles) <= counts[holding])
    starts = np.unique([0, *nearest.clip(1, len(counts) - 1), len(counts), len(counts) + 1])
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))


def _count_chains(levels: int) -> int:
    return math.comb(levels - 1, (levels - 1) // 2)


@functools.cache
def _chains(levels: int) -> list[Floats]:
    """Rankings whose cuts give each split once: symmetric chains of subsets, with one level held right."""
    chains: list[list[frozenset[int]]] = [[frozenset()]]
    for level in range(levels - 1):
        longer = [[*chain, chain[-1] | {level}] for chain in chains]
        chains = longer + [[subset | {level} for subset in chain[:-1]] for chain in chains if len(chain) > 1]
    return [
        np.array([sum(k not in subset for subset in chain) for k in range(levels)], float) for chain in chains
    ]


def _rankings(level: Codes, gains: Floats) -> list[Floats]:
    """The levels by mean advantage of one arm over another, for pairs of the arms that are best overall."""
    means = np.array([np.bincount(level, gain) for gain in gains.T]) / np.bincount(level)
    arms = np.argsort(-gains.sum(axis=0), kind="stable")
    pairs = ((one, other) for k, one in enumerate(arms) for other in arms[:k])
    return [means[one] - means[other] for one, other in itertools.islice(pairs, _MOST_RANKINGS)]
