"""Features as axes: integer codes, on which every split is `code <= cut`.

A number is one axis of ranks, or two if some values are missing: they come last on one and first on the
other. A category is a set of axes whose cuts give each subset of its levels once.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.trees.agenda import side_by_side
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
    partial = []

    def of_feature(feature: int) -> list[tuple[Codes, Codes, int, int]]:
        if stopped():
            return []
        x = np.ascontiguousarray(X[:, feature])
        if not categorical[feature]:
            return [(*axis, feature, ANYWHERE) for axis in _number_axes(x, max_bins)]
        level, order = _ranks(np.nan_to_num(x, nan=-1))
        levels = int(level[order[-1]]) + 1
        if levels > exact_levels:
            partial.append(feature)
        role = ABOVE_LAST if unordered and levels > 3 else ANYWHERE
        rankings = _chains(levels) if levels <= exact_levels else _rankings(level, gains)
        axes = [(*_ranks(ranking[level]), feature, role) for ranking in rankings]
        return [*axes, (level, order, feature, UNORDERED)] if role == ABOVE_LAST else axes

    each = side_by_side(of_feature, range(X.shape[1]), threads if X.size >= _WORTH_THREADS else 1)
    found = [axis for axes in each for axis in axes if axis[0][axis[1][-1]] > 0]
    codes, orders, features, roles = (np.array([axis[k] for axis in found], np.int32) for k in range(4))
    return Axes(codes.reshape(-1, rows), orders.reshape(-1, rows), features, roles, tuple(sorted(partial)))


def _ranks(x: Floats | Codes) -> tuple[Codes, Codes]:
    """Dense ranks, with all NaN sharing the last, and the order that sorts them."""
    order = np.argsort(x)
    rising = x.take(order)
    steps = (rising[1:] != rising[:-1]) & (rising[:-1] == rising[:-1])
    codes = np.zeros(len(x), np.int32)
    codes[order[1:]] = np.arange(1, len(x), dtype=np.int32) if steps.all() else steps.cumsum(dtype=np.int32)
    return codes, order.astype(np.int32)


def _number_axes(x: Floats, max_bins: int | None) -> Iterator[tuple[Codes, Codes]]:
    codes, order = _ranks(x)
    known = len(x) - (int(np.isnan(x).sum()) if math.isnan(x[order[-1]]) else 0)
    values = int(codes[order[known - 1]]) + 1 if known else 0
    if max_bins is not None and values > max_bins:
        codes = _bins(np.bincount(codes)[:values], max_bins)[codes]
    yield codes, order
    if values > 1 and known < len(x):
        yield np.where(np.isnan(x), 0, codes + 1), np.roll(order, -known)


def _bins(counts: NDArray[np.intp], most: int) -> Codes:
    """A bin for each distinct value, and one after them for missing.

    Each quantile moves to the nearest gap between values, so a column of mostly one value keeps a split.
    """
    gaps = counts.cumsum()[:-1]
    quantiles = np.arange(1, most) * (counts.sum() / most)
    nearest = np.searchsorted((gaps[1:] + gaps[:-1]) / 2, quantiles)
    opens = np.zeros(len(counts) + 1, np.int32)
    opens[nearest + 1] = opens[-1] = 1
    return opens.cumsum(dtype=np.int32)


def _count_chains(levels: int) -> int:
    return math.comb(levels - 1, (levels - 1) // 2)


def _chains(levels: int) -> Iterator[Codes]:
    """Rankings whose cuts give each split once: symmetric chains of subsets, with one level held right."""
    chains: list[list[frozenset[int]]] = [[frozenset()]]
    for level in range(levels - 1):
        longer = [[*chain, chain[-1] | {level}] for chain in chains]
        chains = longer + [[subset | {level} for subset in chain[:-1]] for chain in chains if len(chain) > 1]
    for chain in chains:
        yield np.array([sum(level not in subset for subset in chain) for level in range(levels)], np.int32)


def _rankings(level: Codes, gains: Floats) -> Iterator[Floats]:
    """The levels by mean advantage of one arm over another, for pairs of the arms that are best overall."""
    means = np.array([np.bincount(level, gain) for gain in gains.T]) / np.bincount(level)
    arms = np.argsort(-gains.sum(axis=0), kind="stable")
    pairs = ((one, other) for k, one in enumerate(arms) for other in arms[:k])
    for one, other in itertools.islice(pairs, _MOST_RANKINGS):
        yield means[one] - means[other]
