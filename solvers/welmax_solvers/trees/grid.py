"""Histograms of a node's rows over cells of its axes, and the bounds that they put on a last split."""

from typing import NamedTuple

import numpy as np

from welmax_solvers.arrays import Bools
from welmax_solvers.jit import brief_inner, inlined, inner, int64, kernel, uint64
from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED
from welmax_solvers.trees.memory import BATCH, fetch
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Codes

_MOST_SUMS = 2**16
"""A first grid beyond this size would not stay in the processor's cache."""


class Grid(NamedTuple):
    """The cells of several axes, end to end. A cell stands for the cuts inside it and the one after it.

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
    """channels × cells, cumulative along each axis: each arm's loss, any loads, and the count if needed."""
    heads: Wholes
    """One for each axis, then the number of cells."""
    slot: Rows
    """rows × axes: where in a flat histogram each row belongs."""


@brief_inner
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


@inlined
def _channel(table: Table, channel: int) -> Wholes:
    arms = table.loss.shape[1]
    if channel < arms:
        return table.loss[:, channel]
    return table.load[:, channel - arms] if channel < arms + table.load.shape[1] else table.people[:]


@inner
def _sum_up(table: Table, rows: Rows, sums: Wholes, before: int, cell: int) -> None:
    for channel in range(len(sums)):
        total, amounts = sums[channel, before], _channel(table, channel)
        for place in range(len(rows)):
            total += amounts[rows[place]]
        sums[channel, cell] = total


@inner
def _cut_cells(table: Table, order: Rows, old: Grid, parts: Wholes, alive: Bools, new: Grid) -> None:
    last = line = 0
    for cell in range(1, len(old.end)):
        axis, start, end = old.axis[cell], old.end[cell - 1], old.end[cell]
        if not alive[axis]:
            continue
        codes, rows, unordered = table.codes[axis], order[axis], table.role[axis] == UNORDERED
        if end == 0 or not (parts[cell] or unordered):
            if end == 0:
                new.heads[line], line = last + 1, line + 1
            last += end == 0 or new.end[last] == 0 or new.barred[last] == 0
            new.axis[last], new.end[last], new.barred[last] = axis, end, NEVER
            for channel in range(len(new.sums)):
                new.sums[channel, last] = old.sums[channel, cell]
            continue
        step = 1 if unordered else (end - start - 1) // parts[cell] + 1
        while start < end:
            edge, last = next_edge(codes, rows, start, step, end), last + 1
            new.axis[last], new.end[last], new.barred[last] = axis, edge, NEVER if unordered else 0
            new.wide[last] = codes[rows[start]] != codes[rows[edge - 1]]
            _sum_up(table, rows[start:edge], new.sums, last - 1, last)
            start = edge
    new.heads[line] = last + 1
    for channel in range(len(new.sums)):
        new.sums[channel, 0] = old.sums[channel, 0]
    for line in range(len(new.heads) - 1):
        rows, slot = order[new.axis[new.heads[line]]], new.slot[:, line]
        for cell in range(new.heads[line] + 1, 0 if table.stop[0] else new.heads[line + 1]):
            for place in range(uint64(new.end[cell - 1]), uint64(new.end[cell])):
                slot[rows[place]] = cell * len(new.sums)


@kernel
def _blank(cells: int, channels: int, rows: int, axes: int) -> Grid:
    axis, end, barred = np.zeros(cells, np.int64), np.zeros(cells, np.int64), np.zeros(cells, np.int64)
    sums, slot = np.zeros((channels, cells), np.int64), np.empty((rows, axes), np.uint32)
    return Grid(axis, end, np.zeros(cells, np.bool_), barred, sums, np.zeros(axes + 1, np.int64), slot)


@kernel
def divide(table: Table, order: Rows, grid: Grid, parts: Wholes) -> Grid:
    """Cut each cell into about so many `parts`. Cells with 0 are ruled out, and so are axes with only those.

    After a stop, the new grid's slots may be unset.
    """
    alive, room, axes = np.zeros(len(order), np.bool_), len(grid.end), int64(0)
    for cell in range(1, len(grid.end)):
        if parts[cell]:
            axis = grid.axis[cell]
            axes += not alive[axis]
            alive[axis] = True
            codes = table.codes[axis, order[axis, -1]] + 1
            room += codes if table.role[axis] == UNORDERED else min(2 * parts[cell], codes)
    new = _blank(room, len(grid.sums), len(table.loss), axes)
    _cut_cells(table, order, grid, parts, alive, new)
    cells = new.heads[-1]
    return Grid(
        new.axis[:cells], new.end[:cells], new.wide[:cells], new.barred[:cells], new.sums, new.heads, new.slot
    )


@kernel
def first_grid(table: Table, order: Rows, min_leaf: int) -> Grid:
    """About 2√rows cells on each axis that a last split can use."""
    (axes, rows), channels = order.shape, table.loss.shape[1] + table.load.shape[1] + (min_leaf > 1)
    whole = _blank(2 * axes + 1, channels, int64(0), axes)
    _sum_up(table, order[0], whole.sums, int64(0), int64(0))
    parts = np.zeros(2 * axes + 1, np.int64)
    for axis in range(axes):
        whole.axis[2 * axis + 1] = whole.axis[2 * axis + 2] = axis
        whole.end[2 * axis + 2] = rows
        if table.role[axis] != ABOVE_LAST:
            parts[2 * axis + 2] = min(int(2 * rows**0.5), max(32, _MOST_SUMS // (axes * channels)))
    return divide(table, order, whole, parts)


@inner
def _scatter(slot: Rows, row: int, channel: int, amount: int, histogram: Wholes) -> None:
    histogram[channel] += amount
    for line in range(slot.shape[1]):
        histogram[slot[row, line] + channel] += amount


@inner
def advance(table: Table, grid: Grid, rows: Rows, histogram: Wholes, sides: Wholes) -> None:
    """Move `rows` to the left of the root's cut, and write the cumulative sums of both `sides`."""
    arms, channels, slot = table.loss.shape[1], len(grid.sums), grid.slot
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        fetch(slot, batch)
        fetch(table.loss, batch)
        fetch(table.best_arm, batch)
        for other in range(1, arms):
            for place in range(len(batch)):
                row = batch[place]
                arm = uint64(other - (other <= table.best_arm[row]))  # the best arm has no loss to add
                _scatter(slot, row, arm, table.loss[row, arm], histogram)
        for channel in range(arms, channels):
            amounts = _channel(table, channel)
            for place in range(len(batch)):
                if amounts[batch[place]]:
                    _scatter(slot, batch[place], uint64(channel), amounts[batch[place]], histogram)
    for channel in range(channels):
        shifted = histogram[channel:]
        for line in range(slot.shape[1]):
            shifted[grid.heads[line] * channels] = -shifted[0]  # restarts the running sum
        running, whole, left, right = 0, grid.sums[channel], sides[0, channel], sides[1, channel]
        for cell in range(len(left)):
            running += shifted[uint64(cell * channels)]
            left[cell] = running
        for cell in range(len(left)):
            right[cell] = whole[cell] - left[cell]


@inner
def bound_stumps(table: Table, grid: Grid, sums: Wholes, wide: Bools, min_leaf: int, out: Wholes) -> int:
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
    # Each further arm pairs with the best of the earlier ones, before the cut or after it.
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
        count, least = sums[-1], NEVER
        for c in range(cells - 1):
            at, ahead = count[c + 1], count[c]
            loss = bound[c + 1] | NEVER * (min(at, count[0] - (ahead if wide[c + 1] else at)) < min_leaf)
            bound[c + 1], least = loss, min(least, loss)
    for line in range(len(grid.heads) - 1):
        head = grid.heads[line]
        # On an unordered axis each level goes to the better of two arms. The head cell keeps the result.
        for a in range(arms if table.role[grid.axis[head]] == UNORDERED else 0):
            for b in range(a):
                loss = 0
                for c in range(uint64(head + 1), uint64(grid.heads[line + 1])):
                    loss += min(sums[a, c] - sums[a, c - uint64(1)], sums[b, c] - sums[b, c - uint64(1)])
                bound[head], least = min(bound[head], loss), min(least, loss)
    return min(leaf, least + table.split_cost)


@inner
def note_hope(hope: Wholes, stake: Wholes, bound: Wholes, rest: int, bar: int, most: Wholes) -> None:
    """Note each cell's `bound` plus that of the `rest` of the tree, and the loss that the bound leaves out.

    A cell that is empty even with the `most` rows that its side can get repeats the cut before it.
    """
    for channel in range(len(most)):
        sums = most[channel]
        for c in range(len(hope) - 1):
            inside, loss = sums[c + 1] - sums[c], bound[c + 1] + rest
            hope[c + 1] = min(hope[c + 1], loss | NEVER * (inside == 0))
            stake[c + 1] = max(stake[c + 1], inside * (loss <= bar))
