"""The best tree of depth 2, by sweeping each root axis against histograms that zoom in where it matters.

The root axis is cut into blocks of rows, and each child axis into cells. One pass along the root bounds
every pair of a block and a cell, by leaving out the rows inside the two. Only those whose bound could
beat the incumbent are cut finer for the next pass, until they hold one code each and the bound is exact.
"""

import functools
from typing import NamedTuple

import numpy as np

from welmax_solvers.jit import kernel
from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED, Bools, Codes
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER

# These allocate nothing, and without reference counting their array views are free.
_inner = functools.partial(kernel, _nrt=False, no_cfunc_wrapper=True)

LEFT, RIGHT = 0, 1
MIDDLE, MARGIN = 0, 1
"""Zones of the root axis. A block near either end leaves one side so few rows that it rules out no cell, so
such blocks are zoomed apart from the rest."""
LOSS, AXIS, CUT, LEFT_AXIS, RIGHT_AXIS = range(5)
"""The entries of an incumbent, compared in this order. An axis of -1 is a leaf."""


class Aim(NamedTuple):
    """Look only for trees that lose at most `cutoff`, and at least `slack` less than the incumbent."""

    cutoff: int
    slack: int
    min_leaf: int


class Grid(NamedTuple):
    """The cells of the child axes, end to end. A cell stands for the cuts inside it and the one after it.

    Cell 0 holds all rows. Each axis then starts with an empty cell, its head.
    """

    axis: Wholes
    end: Wholes
    """Where each cell ends in its axis's order."""
    wide: Bools
    """Whether it has cuts inside."""
    barred: Wholes
    """NEVER where its cuts are ruled out, otherwise 0."""
    sums: Wholes
    """channels × cells, cumulative along each axis: the loss of each arm, then the row count if needed."""
    heads: Wholes
    slot: Rows
    """rows × axes: where in a flat histogram each row belongs."""


def no_tree(loss: int = NEVER) -> Wholes:
    """An incumbent that is a leaf."""
    return np.array([loss, -1, 0, 0, 0])


def no_hope(grid: Grid) -> Wholes:
    """Room for a sweep's bounds on the cells."""
    return np.empty((2, len(grid.end)), np.int64)


@_inner
def next_edge(codes: Codes, rows: Rows, start: int, step: int, end: int) -> int:
    """A place near `start + step` where the code changes. It is before `end` if step and codes allow."""
    if start + step >= end:
        return end
    code = codes[rows[start + step]]
    low, high = start, start + step
    if codes[rows[start]] == code:
        low, high, code = high, end, code + 1
    elif codes[rows[high - 1]] < code:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if codes[rows[middle]] < code else (low, middle)
    return high


@kernel
def first_grid(table: Table, order: Rows, min_leaf: int) -> Grid:
    axes, rows = order.shape
    arms = table.loss.shape[1]
    axis, end = np.zeros(2 * axes + 1, np.int64), np.zeros(2 * axes + 1, np.int64)
    hope, sums = np.zeros(2 * axes + 1, np.int64), np.zeros((arms + (min_leaf > 1), 2 * axes + 1), np.int64)
    _total(table, order[0], 0, rows, sums, 0)
    for k in range(axes):
        axis[2 * k + 1] = axis[2 * k + 2] = k
        end[2 * k + 2] = rows
        hope[2 * k + 1] = hope[2 * k + 2] = NEVER if table.role[k] == ABOVE_LAST else 0
    parts = min(int(table.tune[0] * rows**0.5) + 1, max(32, 2**16 // (axes * arms)))
    return _divide(table, order, axis, end, sums, hope, hope[0], parts)


@_inner
def _total(table: Table, rows: Rows, start: int, end: int, sums: Wholes, cell: int) -> None:
    arms, part = table.loss.shape[1], rows[start:end]
    for channel in range(len(sums)):
        total = sums[channel, cell]
        for row in part:
            total += table.loss[row, channel] if channel < arms else table.count[row]
        sums[channel, cell] = total


@kernel
def _divide(
    table: Table, order: Rows, axis: Wholes, end: Wholes, sums: Wholes, hope: Wholes, bar: int, parts: int
) -> Grid:
    """Cut the cells whose `hope` is within `bar` into parts. Merge the rest, and drop axes with none."""
    alive, room, axes = np.zeros(len(order), np.bool_), 1, 0
    for cell in range(1, len(end)):
        k = axis[cell]
        if hope[cell] <= bar:
            axes += not alive[k]
            alive[k] = True
            levels = table.codes[k, order[k, -1]] + 1
            room += levels if table.role[k] == UNORDERED else min(2 * parts, levels, end[cell])
    room += len(end)
    channels, rows = len(sums), order.shape[1]
    new_axis, new_end, barred = np.zeros(room, np.int64), np.zeros(room, np.int64), np.zeros(room, np.int64)
    wide, new_sums = np.zeros(room, np.bool_), np.zeros((channels, room), np.int64)
    heads, slot = np.zeros(axes + 1, np.int64), np.empty((len(table.loss), axes), np.uint32)
    last = line = 0
    for cell in range(1, len(end)):
        k = axis[cell]
        if not alive[k]:
            continue
        codes, unordered, start = table.codes[k], table.role[k] == UNORDERED, end[cell - 1]
        if end[cell] == 0 or (hope[cell] > bar and not unordered):
            if end[cell] == 0:
                heads[line], line = last + 1, line + 1
            last += end[cell] == 0 or new_end[last] == 0 or barred[last] == 0
            new_axis[last], new_end[last], barred[last] = k, end[cell], NEVER
            for channel in range(channels):
                new_sums[channel, last] = sums[channel, cell]
            continue
        step = 1 if unordered else (end[cell] - start + parts - 1) // parts
        while start < end[cell]:
            edge = next_edge(codes, order[k], start, step, end[cell])
            last += 1
            new_axis[last], new_end[last], barred[last] = k, edge, NEVER if unordered else 0
            wide[last] = codes[order[k, start]] != codes[order[k, edge - 1]]
            for channel in range(channels):
                new_sums[channel, last] = new_sums[channel, last - 1]
            _total(table, order[k], start, edge, new_sums, last)
            start = edge
    cells = heads[axes] = last + 1
    for line in range(axes):
        for cell in range(heads[line] + 1, heads[line + 1]):
            for row in order[new_axis[cell], new_end[cell - 1] : new_end[cell]]:
                slot[row, line] = cell * channels
    for channel in range(channels):
        new_sums[channel, 0] = sums[channel, 0]
    return Grid(new_axis[:cells], new_end[:cells], wide[:cells], barred[:cells], new_sums, heads, slot)


@_inner
def _advance(table: Table, grid: Grid, rows: Rows, histogram: Wholes, left: Wholes, right: Wholes) -> None:
    """Move `rows` to the left of the root's cut, and write both sides' cumulative sums."""
    arms, channels, slot = table.loss.shape[1], len(grid.sums), grid.slot
    for row in rows:
        for other in range(1, channels):
            channel = other - (other <= table.best_arm[row])  # the best arm has no loss to add
            amount = table.loss[row, channel] if channel < arms else table.count[row]
            shifted = histogram[channel:]
            shifted[0] += amount
            for line in range(slot.shape[1]):
                shifted[slot[row, line]] += amount
    for channel in range(channels):
        for line in range(slot.shape[1]):
            histogram[grid.heads[line] * channels + channel] = -histogram[channel]  # restarts the sum
        running, shifted = 0, histogram[channel:]
        for cell in range(len(grid.end)):
            running += shifted[np.uint64(cell * channels)]
            left[channel, cell] = running
            right[channel, cell] = grid.sums[channel, cell] - running


@_inner
def _stumps(table: Table, grid: Grid, sums: Wholes, wide: Bools, min_leaf: int, out: Wholes) -> int:
    """Bound one side's subtree: for each cell in `out[0]`, and overall. Rows in `wide` cells are left out.

    Only stumps with two different arms count, since a leaf beats the others.
    """
    arms, cells, barred = table.loss.shape[1], len(grid.end), grid.barred
    bound, before, after = out[0], out[1], out[2]
    one, two, least = sums[0], sums[1], NEVER
    all_one, all_two, leaf = one[0], two[0], min(one[0], two[0])
    for c in range(cells - 1):
        one_at, two_at, one_before, two_before = one[c + 1], two[c + 1], one[c], two[c]
        one_before, two_before = (one_before, two_before) if wide[c + 1] else (one_at, two_at)
        loss = min(one_before + all_two - two_at, two_before + all_one - one_at) | barred[c + 1]
        bound[c + 1], least = loss, min(least, loss)
    for c in range(cells - 1 if arms > 2 else 0):
        at, ahead = min(one[c + 1], two[c + 1]), min(one[c], two[c])
        before[c], after[c] = ahead if wide[c + 1] else at, min(all_one - one[c + 1], all_two - two[c + 1])
    for arm in range(2, arms):
        one, all_one = sums[arm], sums[arm, 0]
        leaf = min(leaf, all_one)
        for c in range(cells - 1):
            one_at, one_before = one[c + 1], one[c]
            one_before = one_before if wide[c + 1] else one_at
            loss = min(one_before + after[c], before[c] + all_one - one_at) | barred[c + 1]
            bound[c + 1], least = min(bound[c + 1], loss), min(least, loss)
            before[c], after[c] = min(before[c], one_before), min(after[c], all_one - one_at)
    if min_leaf > 1:
        count, least = sums[arms], NEVER
        for c in range(cells - 1):
            most_after = count[0] - (count[c] if wide[c + 1] else count[c + 1])
            loss = bound[c + 1] if min(count[c + 1], most_after) >= min_leaf else NEVER
            bound[c + 1], least = loss, min(least, loss)
    for line in range(len(grid.heads) - 1):
        head = grid.heads[line]
        if table.role[grid.axis[head]] == UNORDERED:
            # Each level goes to the better of two arms. The head cell keeps the result.
            for a in range(arms):
                for b in range(a):
                    loss = 0
                    for c in range(head, grid.heads[line + 1] - 1):
                        loss += min(sums[a, c + 1] - sums[a, c], sums[b, c + 1] - sums[b, c])
                    bound[head], least = min(bound[head], loss), min(least, loss)
    return min(leaf, least + table.split_cost)


@_inner
def _mark(hope: Wholes, bound: Wholes, rest: int, most: Wholes) -> None:
    """Note each cell's bound for a whole tree.

    A cell that is empty even with the `most` rows that this side can get repeats the cut before it.
    """
    for channel in range(len(most)):
        for c in range(len(hope) - 1):
            loss = bound[c + 1] + rest
            hope[c + 1] = min(hope[c + 1], loss if most[channel, c + 1] != most[channel, c] else NEVER)


@_inner
def _attain(table: Table, grid: Grid, sums: Wholes, narrow: Bools, aim: Aim, out: Wholes) -> tuple[int, int]:
    """The loss and the axis of one side's best subtree among the cuts between cells."""
    loss = _stumps(table, grid, sums, narrow, aim.min_leaf, out)
    for arm in range(table.loss.shape[1]):
        if sums[arm, 0] == loss:
            return loss, -1
    cell = 1
    while out[0, cell] + table.split_cost != loss:
        cell += 1
    return loss, grid.axis[cell]


@kernel
def sweep(
    table: Table, grid: Grid, axis: int, rows: Rows, spans: Wholes, parts: int, aim: Aim, best: Wholes, hope: Wholes
) -> Wholes:
    """Cut each span of the root axis into blocks, and return them as lines of (start, end, bound, zone).

    A span or a block stands for the cuts inside it and the one after it. This improves the incumbent `best`,
    and gives each cell its `hope`: the least bound of a tree that cuts there and could still be wanted.
    """
    codes, split_cost, min_leaf = table.codes[axis], table.split_cost, aim.min_leaf
    channels, cells = len(grid.sums), len(grid.end)
    histogram, narrow = np.zeros(cells * channels, np.int64), np.zeros(cells, np.bool_)
    # Both sides at the block's end are at `now`, and at its start at `1 - now`.
    sums, bounds = np.empty((2, 2, channels, cells), np.int64), np.empty((3, 2, 3, cells), np.int64)
    blocks = np.empty((min(len(rows), 2 * parts * len(spans)), 4), np.int64)
    found = now = moved = left = gap = 0
    ready = False
    for cell in range(cells):
        hope[MIDDLE, cell] = hope[MARGIN, cell] = NEVER
    for span in range(len(spans)):
        start, last = spans[span, 0], spans[span, 1]
        shortest, longest = (last - start + parts - 1) // parts, (last - start + 1) // 2
        while start < last and not table.stop[0]:
            # Far from the incumbent, a long block can be left out and still be ruled out.
            stride = int(min(table.tune[2] * max(gap, 0) * len(rows) / (min(best[LOSS], aim.cutoff) + 1), longest))
            end = next_edge(codes, rows, start, max(shortest, stride), last)
            wide = codes[rows[start]] != codes[rows[end - 1]]
            if end == len(rows) and not wide:
                break
            inside = 0
            if wide and min_leaf > 1:
                for row in rows[start:end]:
                    inside += table.count[row]
            if wide and (moved < start or not ready or inside):
                _advance(table, grid, rows[moved:start], histogram, sums[now, LEFT], sums[now, RIGHT])
                left = _stumps(table, grid, sums[now, LEFT], grid.wide, min_leaf - inside, bounds[now, LEFT])
                moved = start
            earlier, now = left, 1 - now
            _advance(table, grid, rows[moved:end], histogram, sums[now, LEFT], sums[now, RIGHT])
            moved, ready = end, True
            left = _stumps(table, grid, sums[now, LEFT], grid.wide, min_leaf, bounds[now, LEFT])
            right = _stumps(table, grid, sums[now, RIGHT], grid.wide, min_leaf - inside, bounds[now, RIGHT])
            then, earlier = (1 - now, earlier) if wide else (now, left)
            on_left, on_right = sums[now, LEFT, -1, 0], sums[now, RIGHT, -1, 0]
            legal = min_leaf == 1 or min(on_left, on_right) >= min_leaf
            gap = left + right + split_cost - min(aim.cutoff, best[LOSS] - aim.slack)
            if gap <= 0 and legal and end < len(rows):
                left_loss, left_axis = _attain(table, grid, sums[now, LEFT], narrow, aim, bounds[2, LEFT])
                right_loss, right_axis = _attain(table, grid, sums[now, RIGHT], narrow, aim, bounds[2, LEFT])
                tree = left_loss + right_loss + split_cost, axis, np.int64(codes[rows[end - 1]]), left_axis, right_axis
                if tree < (best[LOSS], best[AXIS], best[CUT], best[LEFT_AXIS], best[RIGHT_AXIS]):
                    best[LOSS], best[AXIS], best[CUT], best[LEFT_AXIS], best[RIGHT_AXIS] = tree
            # Whichever cut of the block is taken, each side keeps the rows outside the block.
            bound = earlier + right + split_cost
            if min_leaf > 1 and min(on_left, on_right + inside) < min_leaf:
                bound = NEVER
            zone = MARGIN if min(start, len(rows) - end) < table.tune[10] * (end - start) else MIDDLE
            if bound <= min(aim.cutoff, best[LOSS] - aim.slack):
                _mark(hope[zone], bounds[then, LEFT, 0], right + 2 * split_cost, sums[now, LEFT])
                _mark(hope[zone], bounds[now, RIGHT, 0], earlier + 2 * split_cost, sums[then, RIGHT])
            blocks[found, 0], blocks[found, 1], blocks[found, 2], blocks[found, 3] = start, end, bound, zone
            found, start = found + 1, end
    return blocks[:found]


@kernel
def zoom(
    table: Table, order: Rows, grid: Grid, axis: int, blocks: Wholes, hope: Wholes, aim: Aim, best: Wholes
) -> None:
    """Finish the search of a root axis that has had its first sweep."""
    codes, rows, parts = table.codes[axis], order[axis], int(table.tune[3])
    zone, put_off = np.int64(MIDDLE), (grid, blocks, hope)
    while not table.stop[0]:
        bar, spans = min(aim.cutoff, best[LOSS] - aim.slack), np.empty_like(blocks)
        kept, unsettled = 0, False
        for block in range(len(blocks)):
            if blocks[block, 2] <= bar and blocks[block, 3] == zone:
                start, end = blocks[block, 0], blocks[block, 1]
                spans[kept, 0], spans[kept, 1], kept = start, end, kept + 1
                unsettled |= codes[rows[start]] != codes[rows[end - 1]]
        for cell in range(len(grid.end) if kept else 0):
            unsettled |= grid.wide[cell] and hope[zone, cell] <= bar
        if unsettled:
            grid = _divide(table, order, grid.axis, grid.end, grid.sums, hope[zone], bar, parts)
            hope = np.empty((2, len(grid.end)), np.int64)
            blocks = sweep(table, grid, axis, rows, spans[:kept], parts, aim, best, hope)
            table.tune[4] += 1
            table.tune[5] += len(grid.heads) - 1
            table.tune[6] += len(grid.end) * len(blocks)
            if zone == MARGIN:  # only a margin has margins among its parts
                zone, put_off = MIDDLE, (grid, blocks, hope)
        elif zone == MIDDLE:
            zone, (grid, blocks, hope) = MARGIN, put_off
        else:
            return


@kernel
def first_sweep(table: Table, order: Rows, grid: Grid, axis: int, aim: Aim, best: Wholes, hope: Wholes) -> Wholes:
    whole = np.zeros((1, 4), np.int64)
    whole[0, 1] = order.shape[1]
    return sweep(table, grid, axis, order[axis], whole, int(table.tune[1] * order.shape[1] ** 0.5) + 1, aim, best, hope)


@kernel
def two_levels(table: Table, order: Rows, aim: Aim, floors: Wholes, best: Wholes) -> None:
    """Improve `best` over all root axes. `floors` bounds the trees of each root axis, and is raised."""
    grid = first_grid(table, order, aim.min_leaf)
    hope, swept = np.empty((len(order), 2, len(grid.end)), np.int64), [grid.sums for _ in range(len(order))]
    # All axes get their cheap first sweep before any zooms, so that the zooms have a good incumbent.
    for zooming in range(2):
        done = np.zeros(len(order), np.bool_)
        while not table.stop[0]:
            axis = -1
            for k in range(len(order)):
                if not done[k] and table.role[k] != UNORDERED and (axis < 0 or floors[k] < floors[axis]):
                    axis = k
            if axis < 0 or floors[axis] > min(aim.cutoff, best[LOSS] - aim.slack):
                break
            done[axis] = True
            if zooming:
                zoom(table, order, grid, axis, swept[axis], hope[axis], aim, best)
                floor = min(aim.cutoff, best[LOSS] - aim.slack)
            else:
                swept[axis], floor = first_sweep(table, order, grid, axis, aim, best, hope[axis]), NEVER
                table.tune[7] += 1
                table.tune[8] += len(grid.end) * len(swept[axis])
                for block in range(len(swept[axis])):
                    floor = min(floor, swept[axis][block, 2])
            floors[axis] = max(floors[axis], floor)
