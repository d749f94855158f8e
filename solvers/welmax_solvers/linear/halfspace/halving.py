"""Halving a box many times over, in 32 bits, and keeping the parts whose floors still fit.

Each cost has a page of the `sheet`, made of runs with an entry per open point: its weight, its coordinates,
and for each depth its reach, which is how far onto its cheaper side the part can take it. A point with no
reach left is lost, and adds its weight to the floor. Reaches are rounded up and weights down, so floors stay valid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.arrays import Floats, Ints
from welmax_solvers.linear.halfspace.bounds import FLOOR, Block, Intervals, row
from welmax_solvers.linear.halfspace.compiling import allocating, inner, inner_summing
from welmax_solvers.linear.halfspace.simd import LANES, halve

Sheet = NDArray[np.float32]

MOST_HALVINGS = 24
MOST_CHILDREN = 256
MOST_WORK = 1 << 26
WORTH_NARROWING = 24.0
"""Narrowing to the open points pays for itself in a box that is expected to need this many more splits."""


class Parent(NamedTuple):
    """The box to be split."""

    box: Floats
    floor: Floats
    """For each cost."""
    open_points: Block
    intervals: Intervals


class _Plan(NamedTuple):
    """By depth, from 1."""

    sides: Ints
    steps: Floats
    """The side's width before the split, as a share of the parent's."""
    push_above: Floats
    """A part with more allowance left than this is pushed, and not split further."""


@inner
def runs_per_page(dims: int) -> int:
    return 2 + dims + min(4 * dims, MOST_HALVINGS)


@inner_summing
def _lay_out(parent: Parent, q: int, spare: float, page: Sheet, spreads: Floats) -> tuple[float, float]:
    """Write cost q's page, and return the cost of a unit of weight and the total weight.

    `spreads` gets how far the scores move along each side of the box.
    """
    box, block, (score, radius) = parent.box, parent.open_points, parent.intervals
    dims, size, padded = len(spreads), block.size, -(-block.size // LANES) * LANES
    # Any cost above what the room can spare rules a part out, so capping it there only sharpens the others.
    costs, cap, total = row(block, dims + q), 1.01 * spare + 1e-300, 1e-290
    for i in range(size):
        total += min(abs(costs[i]), cap)
    weights, per_cost = page.view(np.int32), 2.0**30 / total
    for i in range(size):
        weights[i] = np.int32(min(abs(costs[i]), cap) * per_cost)
    for j in range(dims):
        values, run, half, spread = row(block, j), page[(1 + j) * padded :], box[dims + j], 0.0
        for i in range(size):
            run[i] = half * (values[i] if costs[i] < 0 else -values[i])
            spread += abs(values[i])
        spreads[j] = half * spread
    run = page[(1 + dims) * padded :]
    for i in range(size):
        run[i] = (score[i] if costs[i] < 0 else -score[i]) + radius[i] * (1 + 1e-5)
    for j in range(dims + 2):
        for i in range(j * padded + size, (j + 1) * padded):
            page[i] = 0.0
    return 1 / per_cost, total * per_cost


@allocating
def _plan(spreads: Floats, weight: float, size: int, few: int, deepest: int) -> _Plan:
    """Split the side along which scores move most, until `few` of the `size` points should be left open.

    A part is pushed when so much of its allowance is left that it will need many more splits: in the end
    it loses about half of its open weight.
    """
    dims = len(spreads)
    sides, steps = np.empty(MOST_HALVINGS + 1, np.intp), np.empty(MOST_HALVINGS + 1)
    push_above, widths = np.empty(MOST_HALVINGS + 1), np.empty(dims)
    whole, share, depth = 1e-300, 1.0, 0
    for j in range(dims):
        widths[j] = 1.0
        whole += spreads[j]
    sides[0], steps[0], patience = 0, 0.0, 1 - WORTH_NARROWING ** (-1 / (dims - 1))
    while depth < deepest and (depth == 0 or share * size > few):
        side = 0
        for j in range(dims):
            side = j if spreads[j] * widths[j] > spreads[side] * widths[side] else side
        depth += 1
        sides[depth], steps[depth] = side, widths[side]
        widths[side] /= 2
        share -= spreads[side] * widths[side] / whole
        push_above[depth] = share * weight / 2 * patience if share < 0.55 else np.inf
    push_above[depth] = -1.0
    return _Plan(sides, steps, push_above)


@inner
def _push(box: Floats, floor: float, sides: Ints, path: int, siblings: Floats) -> None:
    """Put a part of `box` among `siblings`, whose floors fall and whose last row is free."""
    dims, place = (len(box) + FLOOR) // 2, len(siblings) - 1
    while place and siblings[place - 1, FLOOR] < floor:
        for j in range(len(box)):
            siblings[place, j] = siblings[place - 1, j]
        place -= 1
    for j in range(len(box)):
        siblings[place, j] = box[j]
    siblings[place, FLOOR] = floor
    for depth in range(1, len(sides)):
        side = sides[depth]
        siblings[place, dims + side] /= 2
        siblings[place, side] += siblings[place, dims + side] * (1 if path >> depth & 1 else -1)


@allocating
def subdivide(
    parent: Parent, room: Floats, sheet: Sheet, few: int, deepest: int, stack: Floats, top: int
) -> tuple[int, int]:
    """Push the parts that survive, the most promising on top. Returns the new top and the work done."""
    box, floor, size = parent.box, parent.floor, parent.open_points.size
    dims, costs, padded = (len(box) + FLOOR) // 2, len(room), -(-size // LANES) * LANES
    page = runs_per_page(dims) * padded
    # An allowance is the weight that a part may lose and still fit in a room.
    spreads, allowance = np.empty(dims), np.empty(costs)
    unit = total = 0.0
    for q in range(costs - 1, -1, -1):
        unit, total = _lay_out(parent, q, room[q] - floor[q], sheet[q * page :], spreads)
        allowance[q] = (room[q] - floor[q]) / unit
    sides, steps, push_above = _plan(spreads, total, size, few, deepest)

    # A part is (depth, path, lost weight), where bit d of the path says which half it took at depth d.
    parts = np.empty((MOST_HALVINGS + 2, 3), np.intp)
    parts[0, 0] = parts[0, 1] = parts[0, 2] = 0
    pending, first, work = 1, top, 0
    while pending:
        pending -= 1
        depth, path, lost = parts[pending, 0], parts[pending, 1], parts[pending, 2]
        enough = top - first > MOST_CHILDREN or work > MOST_WORK
        if depth and (enough or allowance[0] - lost > push_above[depth]):
            top += 1
            _push(box, max(box[FLOOR], floor[0] + lost * unit), sides[: depth + 1], path, stack[first:top])
            continue
        entered_by = np.float32(-steps[depth] if path >> depth & 1 else steps[depth])
        low_fits = high_fits = True
        low = high = 0
        for q in range(costs - 1, -1, -1):
            weights, coordinates = q * page, q * page + padded
            own = coordinates + (dims + depth) * padded
            low, high = halve(
                sheet, padded, weights, own - padded if depth else own, own,
                coordinates + sides[depth] * padded, entered_by,
                coordinates + sides[depth + 1] * padded, np.float32(steps[depth + 1]),
            )  # fmt: skip
            low_fits &= low <= allowance[q]
            high_fits &= high <= allowance[q]
            work += padded + 128
            if not (low_fits or high_fits):
                break
        parts[pending, 0], parts[pending, 1], parts[pending, 2] = depth + 1, path, low
        pending += low_fits
        parts[pending, 0], parts[pending, 1], parts[pending, 2] = depth + 1, path | 2 << depth, high
        pending += high_fits
    return top, work
