"""The best tree of depth 2, by sweeping each root axis against histograms that zoom in where it matters.

The root axis is cut into blocks of rows, and each child axis into cells. One pass along the root bounds
every pair of a block and a cell, by leaving out the rows inside the two. Only those whose bound could
beat the incumbent are cut finer for the next pass, until they hold one code each and the bound is exact.
"""

from typing import NamedTuple

import numpy as np

from welmax_solvers.trees.axes import ANYWHERE, UNORDERED, Bools
from welmax_solvers.trees.compiling import inner, int64, kernel
from welmax_solvers.trees.grid import Grid, advance, bound_stumps, divide, first_grid, next_edge, note_hope
from welmax_solvers.trees.matching import match
from welmax_solvers.trees.memory import BATCH, fetch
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

_LONG_AXIS, _MARGIN = 4000, 12
_ZOOM = 5
_CAUTION, _GROWTH = 0.6, 4
"""A block takes this share of the rows that it could likely leave out, and grows by at most this factor."""


class Aim(NamedTuple):
    """Look only for trees that lose at most `cutoff`, and at least `slack` less than the incumbent."""

    cutoff: int
    slack: int
    min_leaf: int
    best: Wholes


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
    own: Wholes
    """For each side and place, the best stump on the root axis itself, where the grid has no cells for it."""


def no_tree() -> Wholes:
    return np.array([NEVER, -1, 0, 0, 0])


@inner
def _bar(aim: Aim) -> int:
    return min(aim.cutoff, aim.best[LOSS] - aim.slack)


@inner
def _own(own: Wholes, place: int) -> int:
    return own[place] if len(own) else NEVER


@inner
def _own_stumps(table: Table, axis: int, rows: Rows, own: Wholes, runs: Wholes) -> None:
    """Beside every block, some cell of the root axis is hopeful. So it is quicker to do without its cells."""
    codes, arms = table.codes[axis], table.loss.shape[1]
    for side in range(2):
        for arm in range(arms):
            runs[0, arm] = runs[1, arm] = 0
        leaf, code, own[side, side * len(rows)] = 0, -1, NEVER
        for step in range(len(rows)):
            place = step if side == LEFT else len(rows) - 1 - step
            if step % BATCH == 0:
                ahead = rows[place : place + BATCH] if side == LEFT else rows[max(0, place - BATCH) : place]
                fetch(table.loss, ahead)
                fetch(codes, ahead)
            # A stump's second arm can take over from the best leaf wherever the code changes.
            row, before, leaf, stump = rows[place], leaf, NEVER, NEVER
            before, code = NEVER if codes[row] == code else before, codes[row]
            for arm in range(arms):
                runs[0, arm] += table.loss[row, arm]
                runs[1, arm] = min(runs[1, arm], before) + table.loss[row, arm]
                leaf, stump = min(leaf, runs[0, arm]), min(stump, runs[1, arm])
            own[side, place + 1 - side] = stump + table.split_cost


@inner
def _axis_with(table: Table, grid: Grid, sums: Wholes, bound: Wholes, loss: int) -> int:
    for arm in range(table.loss.shape[1]):
        if sums[arm, 0] == loss:
            return -1
    cell = 1
    while bound[cell] + table.split_cost != loss:
        cell += 1
    return int64(grid.axis[cell])


@inner
def _attain(
    table: Table, grid: Grid, axis: int, cut: int, place: int, sums: Wholes, aim: Aim, work: _Work
) -> None:
    """Offer the incumbent the best tree with this root whose other cuts fall between cells."""
    best, ones, twos = aim.best, work.bounds[2, LEFT], work.bounds[2, RIGHT]
    left = bound_stumps(table, grid, sums[LEFT], work.narrow, aim.min_leaf, ones)
    right = bound_stumps(table, grid, sums[RIGHT], work.narrow, aim.min_leaf, twos)
    own_left, own_right = _own(work.own[LEFT], place), _own(work.own[RIGHT], place)
    loss = min(left, own_left) + min(right, own_right) + table.split_cost
    if loss > best[LOSS]:
        return
    if table.load.size:
        sides = (sums[LEFT], ones[0], left), (sums[RIGHT], twos[0], right)
        loss, left, right = match(table, grid, sides[0], sides[1], work.narrow, int64(0), _bar(aim), ones[1])
        if loss > _bar(aim):
            return
    else:
        one, two = (
            _axis_with(table, grid, sums[LEFT], ones[0], left),
            _axis_with(table, grid, sums[RIGHT], twos[0], right),
        )
        left = axis if (own_left, axis) < (left, one) else one
        right = axis if (own_right, axis) < (right, two) else two
    tree = loss, axis, cut, left, right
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
def _walk(
    table: Table,
    grid: Grid,
    axis: int,
    rows: Rows,
    spans: Wholes,
    parts: int,
    aim: Aim,
    work: _Work,
    out: Swept,
) -> int:
    codes, split_cost, min_leaf, sums, bounds = (
        table.codes[axis],
        table.split_cost,
        aim.min_leaf,
        work.sums,
        work.bounds,
    )
    found = now = moved = left = stride = int64(0)
    for span in range(len(spans)):
        start, last = spans[span, START], spans[span, END]
        shortest, longest = (last - start + parts - 1) // parts, (last - start + 1) // 2
        while start < last and not table.stop[0]:
            end = next_edge(codes, rows, start, max(shortest, min(stride, longest)), last)
            wide = codes[rows[start]] != codes[rows[end - 1]]
            if end == len(rows) and not wide:
                break
            people, spare = _weigh(
                table, rows[start : end if wide and len(grid.sums) > table.loss.shape[1] else start]
            )
            if wide and (moved < start or not found or min_leaf > 1):
                advance(table, grid, rows[moved:start], work.histogram, sums[now])
                left = bound_stumps(
                    table, grid, sums[now, LEFT], grid.wide, min_leaf - people, bounds[now, LEFT]
                )
                moved = start
            earlier, now = min(left, _own(work.own[LEFT], start)), 1 - now
            advance(table, grid, rows[moved:end], work.histogram, sums[now])
            left = bound_stumps(table, grid, sums[now, LEFT], grid.wide, min_leaf, bounds[now, LEFT])
            right = bound_stumps(
                table, grid, sums[now, RIGHT], grid.wide, min_leaf - people, bounds[now, RIGHT]
            )
            left, right = min(left, _own(work.own[LEFT], end)), min(right, _own(work.own[RIGHT], end))

            # Whichever cut of the block is taken, each side keeps the rows outside the block.
            then, earlier = (1 - now, earlier) if wide else (now, left)
            bound, gap = earlier + right + split_cost, left + right + split_cost - _bar(aim)
            on_left, on_right = sums[now, LEFT, -1, 0], sums[now, RIGHT, -1, 0]
            if min_leaf > 1 and min(on_left, on_right + people) < min_leaf:
                bound = NEVER
            margin = len(rows) > _LONG_AXIS and min(start, len(rows) - end) < _MARGIN * (end - start)
            zone, bar = MARGIN if margin else MIDDLE, _bar(aim)
            hope, stake = out.hope[zone], out.stake[zone]
            ones, twos = bounds[then, LEFT, 0], bounds[now, RIGHT, 0]
            if bound <= bar and table.load.size:
                sides = (sums[then, LEFT], ones, earlier), (sums[now, RIGHT], twos, right)
                bound = match(table, grid, sides[0], sides[1], grid.wide, spare, bar, hope)[0]
            elif bound <= bar:
                note_hope(hope, stake, ones, right + 2 * split_cost, bar, sums[now, LEFT])
                note_hope(hope, stake, twos, earlier + 2 * split_cost, bar, sums[then, RIGHT])
            if gap <= 0 and bound <= bar and end < len(rows) and (min_leaf == 1 or on_right >= min_leaf):
                _attain(table, grid, axis, int64(codes[rows[end - 1]]), end, sums[now], aim, work)
            # Far from the incumbent, a long block can be left out and still be ruled out.
            stride = int(min(_CAUTION * gap * len(rows) / (left + right + 1), _GROWTH * (end - start)))
            block = out.blocks[found]
            block[START], block[END], block[BOUND], block[ZONE] = start, end, bound, margin
            found, start, moved = found + 1, end, end
    return found


@kernel
def _sweep(
    table: Table, grid: Grid, axis: int, rows: Rows, spans: Wholes, parts: int, aim: Aim, own: Wholes
) -> Swept:
    """Cut each span of the root axis into about so many blocks, bound them, and improve the incumbent."""
    channels, cells = len(grid.sums), len(grid.end)
    sums, bounds = np.empty((2, 2, channels, cells), np.int64), np.empty((3, 2, 3, cells), np.int64)
    work = _Work(np.zeros(cells * channels, np.int64), np.zeros(cells, np.bool_), sums, bounds, own)
    blocks = np.empty((min(len(rows), 2 * parts * len(spans)), 4), np.int64)
    out = Swept(blocks, np.empty((2, cells), np.int64), np.zeros((2, cells), np.int64))
    for cell in range(cells):
        out.hope[MIDDLE, cell] = out.hope[MARGIN, cell] = NEVER
    found = _walk(table, grid, axis, rows, spans, parts, aim, work, out)
    return Swept(blocks[:found], out.hope, out.stake)


@kernel
def first_sweep(table: Table, order: Rows, grid: Grid, axis: int, aim: Aim) -> tuple[int, Swept]:
    """Sweep a whole root axis. Also returns the least of its bounds."""
    whole, least = np.zeros((1, 4), np.int64), NEVER
    whole[0, END] = order.shape[1]
    swept = _sweep(
        table, grid, axis, order[axis], whole, int(2 * order.shape[1] ** 0.5), aim, np.empty((2, 0), np.int64)
    )
    for block in range(len(swept.blocks)):
        least = min(least, swept.blocks[block, BOUND])
    return least, swept


@inner
def _survivors(
    table: Table,
    grid: Grid,
    axis: int,
    rows: Rows,
    swept: Swept,
    zone: int,
    bar: int,
    spans: Wholes,
    parts: Wholes,
) -> int:
    """List a zone's blocks within the bar, and the parts for each cell. Returns how many, or 0 if all is exact."""
    codes, blocks, kept, unsure, most = table.codes[axis], swept.blocks, 0, 0, 0
    for block in range(len(blocks)):
        if blocks[block, BOUND] <= bar and blocks[block, ZONE] == zone:
            start, end = blocks[block, START], blocks[block, END]
            spans[kept, START], spans[kept, END], kept = start, end, kept + 1
            unsure += (end - start) * (codes[rows[start]] != codes[rows[end - 1]])
    for arm in range(0 if table.load.size else table.loss.shape[1]):
        most = max(most, grid.sums[arm, 0])
    # Cutting a cell is no use while it leaves out much less than the new blocks will.
    grain = most / len(rows) * unsure / max(kept, 1) / (2 * _ZOOM)
    for cell in range(len(parts) if kept else 0):
        wanted = swept.hope[zone, cell] <= bar
        parts[cell] = wanted * (1 + int(min(_ZOOM - 1, swept.stake[zone, cell] / grain)) if grain else _ZOOM)
        unsure += wanted and grid.wide[cell]
    return kept if unsure else 0


@kernel
def zoom(table: Table, order: Rows, grid: Grid, axis: int, swept: Swept, aim: Aim) -> int:
    """Finish the search of a root axis that has had its first sweep. Returns a bound on its trees."""
    rows, arms = order[axis], table.loss.shape[1]
    apart = len(rows) > _LONG_AXIS and len(grid.sums) == arms and table.role[axis] == ANYWHERE
    own = np.empty((2, len(rows) + 1 if apart else 0), np.int64)
    if apart:
        _own_stumps(table, axis, rows, own, np.empty((2, arms), np.int64))
    zone, put_off = int64(MIDDLE), (grid, swept)
    while not table.stop[0]:
        spans, parts = np.empty((len(swept.blocks), 4), np.int64), np.empty(len(grid.end), np.int64)
        kept = _survivors(table, grid, axis, rows, swept, zone, _bar(aim), spans, parts)
        if kept:
            for cell in range(len(parts) if apart else 0):
                parts[cell] *= grid.axis[cell] != axis
            grid = divide(table, order, grid, parts)
            swept = _sweep(table, grid, axis, rows, spans[:kept], int64(_ZOOM), aim, own)
            if zone == MARGIN:  # only a margin has margins among its parts
                zone, put_off = MIDDLE, (grid, swept)
        elif zone == MIDDLE:
            zone, (grid, swept) = MARGIN, put_off
        else:
            return _bar(aim)
    return 0


@kernel
def two_levels(table: Table, order: Rows, aim: Aim, floors: Wholes) -> None:
    """Search all root axes, the most promising first. `floors` bounds each one's trees, and is raised."""
    grid = first_grid(table, order, aim.min_leaf)
    for arm in range(table.loss.shape[1]):
        aim.best[LOSS] = min(aim.best[LOSS], grid.sums[arm, 0])
    swept = [Swept(grid.sums, grid.sums, grid.sums) for _ in range(len(order))]
    # All axes get their cheap first sweep before any zooms, so that the zooms have a good incumbent.
    for zooming in range(2):
        done = np.zeros(len(order), np.bool_)
        while not table.stop[0]:
            axis = int64(-1)
            for k in range(len(order)):
                if not done[k] and table.role[k] != UNORDERED and (axis < 0 or floors[k] < floors[axis]):
                    axis = k
            if axis < 0 or floors[axis] > _bar(aim):
                break
            if zooming:
                floor = zoom(table, order, grid, axis, swept[axis], aim)
            else:
                floor, swept[axis] = first_sweep(table, order, grid, axis, aim)
            floors[axis], done[axis] = max(floors[axis], floor), True
    # The floors must hold with more rows too, where a cut can leave all of these on one side.
    stump = bound_stumps(
        table, grid, grid.sums, grid.wide, aim.min_leaf, np.empty((3, len(grid.end)), np.int64)
    )
    for axis in range(len(order)):
        floors[axis] = min(floors[axis], stump)
