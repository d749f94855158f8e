"""How cheap the coefficients in a box can be.

Within a box a point's score spans an interval. If that excludes zero the point is settled for the whole
box, and otherwise it is open. The box's floor for a cost puts every open point on its cheaper side.
"""

from typing import NamedTuple

import numpy as np

from welmax_solvers.arrays import Floats
from welmax_solvers.jit import inlined
from welmax_solvers.linear.halfspace.compiling import inner, inner_summing, summing
from welmax_solvers.linear.separate import COLLINEAR

FLOOR, RANK, LEVEL = -3, -2, -1
"""A box is a row: its centre, its half-widths, and then these, counted from the end."""


class Block(NamedTuple):
    """Consecutive columns of a table. In a slice, numba would not know that each row is contiguous."""

    table: Floats
    start: int
    size: int


class Intervals(NamedTuple):
    """For each point of a block, its score at a box's centre, and how far that can move within the box."""

    score: Floats
    radius: Floats


class SolvedFlats(NamedTuple):
    members: Floats
    """A table of their points, flat after flat."""
    rows: Floats
    """For each flat: its first column in `members`, its size and its optimum."""


@inlined
def row(block: Block, j: int) -> Floats:
    return block.table[j, block.start : block.start + block.size]


@inner_summing
def measure(block: Block, box: Floats, intervals: Intervals) -> None:
    dims, (score, radius) = (len(box) + FLOOR) // 2, intervals
    for i in range(block.size):
        score[i], radius[i] = 0.0, COLLINEAR
    for j in range(dims):
        values, centre, half = row(block, j), box[j], box[dims + j]
        for i in range(block.size):
            score[i] += centre * values[i]
            radius[i] += half * abs(values[i])


@inner_summing
def tally(costs: Floats, intervals: Intervals) -> tuple[float, float, float, int]:
    """A cost over the points settled as treated, its floor, its sum at the centre, and the ties there."""
    score, radius = intervals
    settled, floor, centre, ties = 0.0, 0.0, 0.0, 0
    for i in range(len(costs)):
        sure = costs[i] if score[i] > radius[i] else 0.0
        settled += sure
        floor += min(costs[i], 0.0) if abs(score[i]) <= radius[i] else sure
        centre += costs[i] if score[i] > 0 else 0.0
        ties += abs(score[i]) <= COLLINEAR
    return settled, floor, centre, ties


@inner
def chain_excess(costs: Floats, chains: Floats) -> float:
    """What a floor gains because the treated are a head of every chain, or else a tail of every chain."""
    heads = tails = running = lowest = highest = cheapest = 0.0
    for i in range(len(costs)):
        running += costs[i]
        cheapest += min(costs[i], 0.0)
        lowest, highest = min(lowest, running), max(highest, running)
        if i + 1 == len(costs) or chains[i + 1] != chains[i]:
            heads, tails = heads + lowest, tails + running - highest
            running = lowest = highest = 0.0
    return min(heads, tails) - cheapest


@inner
def flat_excess(solved: SolvedFlats, count: int, thorough: bool, box: Floats, intervals: Intervals) -> float:
    """What a floor gains because the points of a solved flat cost at least that flat's optimum.

    A flat is worth the pass if a sample of it is partly open or, when `thorough`, if it could hold nearly
    all `count` open points. `intervals` is overwritten.
    """
    members, rows = solved
    dims, excess = len(members) - 1, 0.0
    for f in range(len(rows)):
        start, size, still_open = int(rows[f, 0]), int(rows[f, 1]), 0
        for sample in range(5 if size <= 4 * count else 0):
            i, score, radius = start + (2 * sample + 1) * size // 10, 0.0, 0.0
            for j in range(dims):
                score += box[j] * members[j, i]
                radius += box[dims + j] * abs(members[j, i])
            still_open += abs(score) <= radius + COLLINEAR
        if still_open >= 2 or (thorough and size > count - dims):
            flat = Block(members, start, size)
            measure(flat, box, intervals)
            excess = max(excess, rows[f, 2] - tally(row(flat, dims), intervals)[1])
    return excess


@summing
def rank_of(block: Block, stride: int, dims: int) -> int:
    """The rank of every `stride`-th point, by Gram-Schmidt on the longest remainder."""
    count = block.size // stride
    rest, axis = np.empty((count, dims)), np.empty(dims)
    for i in range(count):
        for j in range(dims):
            rest[i, j] = block.table[j, block.start + i * stride]
    for j in range(dims):
        axis[j] = 0.0
    for rank in range(dims):
        longest, length = 0, 0.0
        for i in range(count):
            along = square = 0.0
            for j in range(dims):
                along += rest[i, j] * axis[j]
            for j in range(dims):
                rest[i, j] -= along * axis[j]
                square += rest[i, j] * rest[i, j]
            if square > length:
                longest, length = i, square
        if length < COLLINEAR * COLLINEAR:
            return rank
        for j in range(dims):
            axis[j] = rest[longest, j] / np.sqrt(length)
    return dims
