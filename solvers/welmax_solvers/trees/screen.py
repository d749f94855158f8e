"""A quick bound on the trees of depth 2 of a small node, which is all that most of a deeper search needs.

Many root cuts are tried at once, one in each lane of the processor's vectors. One pass along a child axis
tracks every lane's least and greatest prefix sum of the difference between two arms, and those give the best
stump on each side. Losses are rounded down to 32 bits, so the result is only a bound.
"""

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.arrays import Bools
from welmax_solvers.jit import inlined, inner, int32, int64, kernel, uint64
from welmax_solvers.trees.axes import ABOVE_LAST
from welmax_solvers.trees.grid import next_edge
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Codes

AXIS, PLACE, LEFT, RIGHT = range(4)
"""The entries of a point on a root axis. LEFT and RIGHT bound its subtrees."""

_LANES = 256
_SUM, _LEFT_LOW, _LEFT_HIGH, _RIGHT_LOW, _RIGHT_HIGH = range(0, 5 * _LANES, _LANES)
"""Offsets into one array: being fixed, they let the compiler see that the parts do not overlap."""
_MOST_PARTS = 8


def suits(table: Table, order: Rows) -> bool:
    """The work grows faster than the sweep's, in both rows and arms."""
    return bool(order.shape[1] * table.loss.shape[1] ** 2 <= 40_000)


@inlined
def _step(state: tuple[int, ...], inside: int, change: int, total: int) -> tuple[int, ...]:
    left = int32(state[0] + (inside & change))
    right = int32(total - left)
    return left, min(state[1], left), max(state[2], left), min(state[3], right), max(state[4], right)


@inlined
def _read(lanes: Codes, at: int) -> tuple[int, ...]:
    return (
        lanes[at],
        lanes[at + _LEFT_LOW],
        lanes[at + _LEFT_HIGH],
        lanes[at + _RIGHT_LOW],
        lanes[at + _RIGHT_HIGH],
    )


@inlined
def _write(lanes: Codes, at: int, state: tuple[int, ...]) -> None:
    (
        lanes[at],
        lanes[at + _LEFT_LOW],
        lanes[at + _LEFT_HIGH],
        lanes[at + _RIGHT_LOW],
        lanes[at + _RIGHT_HIGH],
    ) = state


@inner
def _scan(rows: Rows, ends: Bools, one: Codes, two: Codes, inside: NDArray[np.int8], lanes: Codes) -> None:
    """Run along one child axis, four rows at a time. `one` and `two` are two arms' prefix sums on it."""
    width, place, last = min(inside.shape[1], _LANES), uint64(0), uint64(len(rows) - 1)
    for lane in range(width):
        lanes[lane] = 0
    while place <= last:
        # Within a run of equal codes there is nothing to track. Short of four rows, a row repeats with no change.
        p0 = place + uint64(1)
        apart = ends[place] and ends[p0] and ends[place + uint64(2)] and ends[place + uint64(3)]
        p1 = p0 + uint64(apart or not ends[place])
        p2 = p1 + uint64(apart or not ends[p1 - uint64(1)])
        p3 = p2 + uint64(apart or not ends[p2 - uint64(1)])
        t0, t1, t2, t3 = one[p0] - two[p0], one[p1] - two[p1], one[p2] - two[p2], one[p3] - two[p3]
        d0 = int32(t0 - one[place] + two[place])
        d1, d2, d3 = int32(t1 - t0), int32(t2 - t1), int32(t3 - t2)
        in0, in1 = inside[rows[place]], inside[rows[p1 - uint64(1)]]
        in2, in3 = inside[rows[p2 - uint64(1)]], inside[rows[p3 - uint64(1)]]
        if apart:
            for lane in range(width):
                state = _step(_step(_read(lanes, lane), in0[lane], d0, t0), in1[lane], d1, t1)
                _write(lanes, lane, _step(_step(state, in2[lane], d2, t2), in3[lane], d3, t3))
        else:
            for lane in range(width):
                lanes[lane] += (in0[lane] & d0) + (in1[lane] & d1) + (in2[lane] & d2) + (in3[lane] & d3)
            for lane in range(width if ends[p3 - uint64(1)] else 0):
                _write(lanes, lane, _step(_read(lanes, lane), 0, 0, t3))
        place = p3


@inner
def _mark_left(order: Rows, points: Wholes, batch: Wholes, words: NDArray[np.uint64]) -> None:
    """Set each row's byte in the lanes whose cut has it on the left, eight lanes to a word."""
    lane = len(batch) - 1
    while lane >= 0:
        axis, word, value = points[batch[lane], AXIS], words[:, lane // 8], uint64(0)
        rows, joined = order[axis], True
        while joined:
            value |= uint64(255) << uint64(lane % 8 * 8)
            joined = lane % 8 > 0 and points[batch[lane - 1], AXIS] == axis
            start = points[batch[lane - 1], PLACE] if joined else 0
            for place in range(uint64(start), uint64(points[batch[lane], PLACE])):
                word[rows[place]] |= value
            lane -= 1


@inner
def _value(
    table: Table,
    order: Rows,
    ends: Bools,
    sums: Codes,
    points: Wholes,
    batch: Wholes,
    inside: NDArray[np.int8],
    lanes: Codes,
) -> None:
    """Find the best stump or leaf on each side of the points in `batch`."""
    for a in range(sums.shape[1]):
        for b in range(a):
            for entry in range(len(lanes)):
                lanes[entry] = 0
            for axis in range(len(order)):
                if table.role[axis] != ABOVE_LAST and not table.stop[0]:
                    _scan(order[axis], ends[axis], sums[axis, a], sums[axis, b], inside, lanes)
            for lane in range(len(batch)):
                point = points[batch[lane]]
                one, two = sums[point[AXIS], a], sums[point[AXIS], b]
                _, left_low, left_high, right_low, right_high = _read(lanes, lane)
                left_one, left_two = one[point[PLACE]], two[point[PLACE]]
                point[LEFT] = min(point[LEFT], left_two + left_low, left_one - left_high)
                point[RIGHT] = min(
                    point[RIGHT], two[-1] - left_two + right_low, one[-1] - left_one - right_high
                )


@inner
def _prefix_sums(table: Table, order: Rows, sums: Codes, ends: Bools) -> int:
    """Fill in each arm's rounded prefix sums and the ends of runs of equal codes. Returns the bits dropped."""
    shift = 0
    for arm in range(sums.shape[1]):
        total = 0
        for row in order[0]:
            total += table.loss[row, arm]
        while total >> shift >= 2**30:
            shift += 1
    for axis in range(len(order)):
        rows, codes = order[axis], table.codes[axis]
        for place in range(len(rows) - 1):
            ends[axis, place] = codes[rows[place]] != codes[rows[place + 1]]
        ends[axis, len(rows) - 1] = True
        for arm in range(sums.shape[1]):
            total, line, losses = 0, sums[axis, arm], table.loss[:, arm]
            for place in range(len(rows)):
                total += losses[rows[place]] >> shift
                line[place + 1] = total
    return shift


@inner
def _subdivide(
    table: Table, order: Rows, points: Wholes, bar: int, finer: Wholes, fresh: Wholes
) -> tuple[int, int]:
    """Copy the points, adding some wherever the cuts between two could be within the bar."""
    count = added = 0
    for index in range(len(points)):
        point, after = points[index], points[min(index + 1, len(points) - 1)]
        codes, rows, start, end = table.codes[point[AXIS]], order[point[AXIS]], point[PLACE], after[PLACE]
        for entry in range(len(point)):
            finer[count, entry] = point[entry]
        count += 1
        if end <= start or point[LEFT] + after[RIGHT] > bar:
            continue
        # Enough parts for the loss that each leaves out to be less than the ends' lead over the bar.
        lead = point[LEFT] + point[RIGHT] + after[LEFT] + after[RIGHT] - 2 * bar
        fall = (
            (after[LEFT] - point[LEFT] + point[RIGHT] - after[RIGHT]) if start > 0 and end < len(rows) else 0
        )
        parts = 2 + int(min(_MOST_PARTS - 2, 0.7 * fall / max(lead, 1))) if fall else _MOST_PARTS // 2
        parts = 2 + int(len(rows) ** 0.5 / 2) if end - start == len(rows) else parts
        for part in range(parts, 1, -1):
            start = next_edge(codes, rows, start, max(1, (end - start) // part), end)
            if start < end:
                new, fresh[added] = finer[count], count
                new[AXIS], new[PLACE], new[LEFT], new[RIGHT] = point[AXIS], start, NEVER, NEVER
                count, added = count + 1, added + 1
    return count, added


@inner
def _raise_floors(table: Table, order: Rows, points: Wholes, sums: Codes, shift: int, floors: Wholes) -> int:
    """Bound each axis by its neighbouring points. Returns the least of all floors and leaves."""
    (axes, rows), arms = order.shape, table.loss.shape[1]
    least = NEVER >> shift
    for index in range(len(points) - 1):
        axis, start, end = points[index, AXIS], points[index, PLACE], points[index + 1, PLACE]
        if start < end:
            wide = table.codes[axis, order[axis, start]] != table.codes[axis, order[axis, end - 1]]
            if wide or start:
                least = min(least, points[index, LEFT] + points[index + wide, RIGHT])
        if end == rows:
            floors[axis], least = max(floors[axis], least << shift), NEVER >> shift
    least = NEVER
    for arm in range(arms):
        least = min(least, int64(sums[0, arm, rows]) << shift)
    for axis in range(axes):
        least = min(least, floors[axis])
    for axis in range(axes):
        if table.codes[axis, order[axis, 0]] == table.codes[axis, order[axis, -1]]:
            floors[axis] = least  # with more rows it may have a cut, which leaves all these on one side
    return least


@kernel
def screen(table: Table, order: Rows, cutoff: int, slack: int, floors: Wholes) -> int:
    """Raise each root axis's floor above `cutoff` or to within `slack` of the best tree. Returns the least."""
    (axes, rows), arms = order.shape, table.loss.shape[1]
    sums, ends = np.zeros((axes, arms, rows + 1), np.int32), np.zeros((axes, rows + 3), np.bool_)
    shift, lanes = _prefix_sums(table, order, sums, ends), np.empty(5 * _LANES, np.int32)
    points, count = np.zeros((2 * axes, 4), np.int64), 0
    for axis in range(axes):
        if floors[axis] <= cutoff:
            points[count, AXIS] = points[count + 1, AXIS] = axis
            points[count + 1, PLACE], count = rows, count + 2
    best, points = NEVER, points[:count]
    while True:
        room = count * _MOST_PARTS + axes * (2 + int(rows**0.5))
        finer, fresh = np.empty((room, 4), np.int64), np.empty(room, np.int64)
        count, added = _subdivide(
            table, order, points, min(cutoff >> shift, best - (slack >> shift)), finer, fresh
        )
        if not added or table.stop[0]:
            break
        points = finer[:count]
        for first in range(0, added, _LANES):
            batch = fresh[first : min(first + _LANES, added)]
            words = np.zeros((len(table.loss), (len(batch) + 15) // 16 * 2), np.uint64)
            _mark_left(order, points, batch, words)
            _value(table, order, ends, sums, points, batch, words.view(np.int8), lanes)
        for index in fresh[:added]:
            best = min(best, points[index, LEFT] + points[index, RIGHT])
    return _raise_floors(table, order, points, sums, shift, floors)
