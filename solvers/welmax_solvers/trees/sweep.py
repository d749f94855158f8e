"""One pass along a root axis, which bounds its trees of depth 2 and improves the incumbent.

The root axis is cut into blocks of rows, and each child axis into cells. The pass bounds every pair of a
block and a cell, by leaving out the rows inside the two.
"""

from typing import NamedTuple

import numpy as np

from welmax_solvers.arrays import Bools
from welmax_solvers.jit import inner, int64, kernel
from welmax_solvers.trees.grid import Grid, advance, bound_stumps, next_edge, note_hope
from welmax_solvers.trees.matching import match
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER

LEFT, RIGHT = 0, 1
LOSS, AXIS, CUT, LEFT_AXIS, RIGHT_AXIS = range(5)
"""The entries of an incumbent, compared in this order. An axis of -1 is a leaf."""
START, END, BOUND, ZONE = range(4)
"""The entries of a block. It stands for the cuts inside it and the one after it."""
MIDDLE, MARGIN = 0, 1
"""A block near either end of a long axis leaves one side so few rows that it rules out no cell, so such
blocks are zoomed apart from the rest."""

LONG_AXIS, _MARGIN = 4000, 12
_CAUTION, _GROWTH = 0.6, 4
"""A block takes this share of the rows that it could likely leave out, and grows by at most this factor."""


class Aim(NamedTuple):
    """Look only for trees that lose at most `cutoff`, and at least `slack` less than the incumbent."""

    cutoff: int
    slack: int
    min_leaf: int
    best: Wholes


class Course(NamedTuple):
    """Cut each of these spans of a root axis's rows into about so many blocks."""

    axis: int
    rows: Rows
    spans: Wholes
    parts: int
    own: Wholes
    """For each side and place, the best stump on the root axis itself, where the grid has no cells for it."""


class Swept(NamedTuple):
    blocks: Wholes
    hope: Wholes
    """zones × cells: the least bound of a tree that cuts there, among those that could still be wanted."""
    stake: Wholes
    """zones × cells: the most loss inside the cell that such a bound left out."""


class _Work(NamedTuple):
    histogram: Wholes
    narrow: Bools
    sums: Wholes
    """For a block's two ends in turn, for each side: channels × cells."""
    bounds: Wholes
    """Likewise, and once more for exact values: the output of `bound_stumps`."""


def no_tree() -> Wholes:
    return np.array([NEVER, -1, 0, 0, 0])


@inner
def bar_of(aim: Aim) -> int:
    return min(aim.cutoff, aim.best[LOSS] - aim.slack)


@inner
def _own(own: Wholes, place: int) -> int:
    return own[place] if len(own) else NEVER


@inner
def _axis_with(table: Table, grid: Grid, sums: Wholes, bound: Wholes, loss: int) -> int:
    """The first axis whose stump has this loss, or -1 if a leaf has."""
    for arm in range(table.loss.shape[1]):
        if sums[arm, 0] == loss:
            return -1
    cell = 1
    while bound[cell] + table.split_cost != loss:
        cell += 1
    return int64(grid.axis[cell])


@inner
def _attain(
    table: Table, grid: Grid, course: Course, place: int, sums: Wholes, aim: Aim, work: _Work
) -> None:
    """Offer the incumbent the best tree with its root at this place and its other cuts between cells."""
    axis, best, ones, twos = course.axis, aim.best, work.bounds[2, LEFT], work.bounds[2, RIGHT]
    left = bound_stumps(table, grid, sums[LEFT], work.narrow, aim.min_leaf, ones)
    right = bound_stumps(table, grid, sums[RIGHT], work.narrow, aim.min_leaf, twos)
    own_left, own_right = _own(course.own[LEFT], place), _own(course.own[RIGHT], place)
    loss = min(left, own_left) + min(right, own_right) + table.split_cost
    if loss > best[LOSS]:
        return
    if table.load.size:
        sides = (sums[LEFT], ones[0], left), (sums[RIGHT], twos[0], right)
        loss, left, right = match(
            table, grid, sides[0], sides[1], work.narrow, int64(0), bar_of(aim), ones[1]
        )
        if loss > bar_of(aim):
            return
    else:
        one, two = (
            _axis_with(table, grid, sums[LEFT], ones[0], left),
            _axis_with(table, grid, sums[RIGHT], twos[0], right),
        )
        left = axis if (own_left, axis) < (left, one) else one
        right = axis if (own_right, axis) < (right, two) else two
    tree = loss, axis, int64(table.codes[axis, course.rows[place - 1]]), left, right
    if tree < (best[LOSS], best[AXIS], best[CUT], best[LEFT_AXIS], best[RIGHT_AXIS]):
        best[LOSS], best[AXIS], best[CUT], best[LEFT_AXIS], best[RIGHT_AXIS] = tree


@inner
def _weigh(table: Table, rows: Rows) -> tuple[int, int]:
    """How many people the rows stand for, and the most load that they can carry."""
    people = load = 0
    for row in rows:
        most = 0
        for arm in range(table.load.shape[1]):
            most = max(most, table.load[row, arm])
        people, load = people + table.people[row], load + most
    return people, load


@inner
def _walk(table: Table, grid: Grid, course: Course, aim: Aim, work: _Work, out: Swept) -> int:
    """Returns the number of blocks. `now` tells which of the two sets of sums and bounds is the later."""
    codes, rows, spans, parts = table.codes[course.axis], course.rows, course.spans, course.parts
    split_cost, min_leaf, sums, bounds = table.split_cost, aim.min_leaf, work.sums, work.bounds
    found = now = moved = left = stride = int64(0)
    for span in range(len(spans)):
        start, last = spans[span, START], spans[span, END]
        shortest, longest = (last - start + parts - 1) // parts, (last - start + 1) // 2
        while start < last and not table.stop[0]:
            end = next_edge(codes, rows, start, max(shortest, min(stride, longest)), last)
            wide = codes[rows[start]] != codes[rows[end - 1]]
            if end == len(rows) and not wide:
                break
            weighed = wide and len(grid.sums) > table.loss.shape[1]
            people, spare = _weigh(table, rows[start : end if weighed else start])

            # Bound the left side at the block's start, unless the last block has, then both sides at its end.
            if wide and (moved < start or not found or min_leaf > 1):
                advance(table, grid, rows[moved:start], work.histogram, sums[now])
                left = bound_stumps(
                    table, grid, sums[now, LEFT], grid.wide, min_leaf - people, bounds[now, LEFT]
                )
                moved = start
            earlier, now = min(left, _own(course.own[LEFT], start)), 1 - now
            advance(table, grid, rows[moved:end], work.histogram, sums[now])
            left = bound_stumps(table, grid, sums[now, LEFT], grid.wide, min_leaf, bounds[now, LEFT])
            right = bound_stumps(
                table, grid, sums[now, RIGHT], grid.wide, min_leaf - people, bounds[now, RIGHT]
            )
            left, right = min(left, _own(course.own[LEFT], end)), min(right, _own(course.own[RIGHT], end))

            # Whichever cut of the block is taken, each side keeps the rows outside the block.
            then, earlier = (1 - now, earlier) if wide else (now, left)
            bound, gap = earlier + right + split_cost, left + right + split_cost - bar_of(aim)
            on_left, on_right = sums[now, LEFT, -1, 0], sums[now, RIGHT, -1, 0]
            if min_leaf > 1 and min(on_left, on_right + people) < min_leaf:
                bound = NEVER

            # Note which cells a tree through this block could still use, and try the cut at its end.
            margin = len(rows) > LONG_AXIS and min(start, len(rows) - end) < _MARGIN * (end - start)
            zone, bar = MARGIN if margin else MIDDLE, bar_of(aim)
            hope, stake = out.hope[zone], out.stake[zone]
            ones, twos = bounds[then, LEFT, 0], bounds[now, RIGHT, 0]
            if bound <= bar and table.load.size:
                sides = (sums[then, LEFT], ones, earlier), (sums[now, RIGHT], twos, right)
                bound = match(table, grid, sides[0], sides[1], grid.wide, spare, bar, hope)[0]
            elif bound <= bar:
                note_hope(hope, stake, ones, right + 2 * split_cost, bar, sums[now, LEFT])
                note_hope(hope, stake, twos, earlier + 2 * split_cost, bar, sums[then, RIGHT])
            if gap <= 0 and bound <= bar and end < len(rows) and (min_leaf == 1 or on_right >= min_leaf):
                _attain(table, grid, course, end, sums[now], aim, work)

            # Far from the incumbent, a long block can be left out and still be ruled out.
            stride = int(min(_CAUTION * gap * len(rows) / (left + right + 1), _GROWTH * (end - start)))
            block = out.blocks[found]
            block[START], block[END], block[BOUND], block[ZONE] = start, end, bound, margin
            found, start, moved = found + 1, end, end
    return found


@kernel
def sweep(table: Table, grid: Grid, course: Course, aim: Aim) -> Swept:
    channels, cells = len(grid.sums), len(grid.end)
    sums, bounds = np.empty((2, 2, channels, cells), np.int64), np.empty((3, 2, 3, cells), np.int64)
    work = _Work(np.zeros(cells * channels, np.int64), np.zeros(cells, np.bool_), sums, bounds)
    blocks = np.empty((min(len(course.rows), 2 * course.parts * len(course.spans)), 4), np.int64)
    out = Swept(blocks, np.empty((2, cells), np.int64), np.zeros((2, cells), np.int64))
    for cell in range(cells):
        out.hope[MIDDLE, cell] = out.hope[MARGIN, cell] = NEVER
    found = _walk(table, grid, course, aim, work, out)
    return Swept(blocks[:found], out.hope, out.stake)
