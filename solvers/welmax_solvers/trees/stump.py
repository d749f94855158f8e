"""Parting a node's rows, and the best tree of depth 1."""

import numpy as np

from welmax_solvers.jit import brief, kernel, uint64
from welmax_solvers.trees.axes import ABOVE_LAST, UNORDERED
from welmax_solvers.trees.memory import BATCH, fetch
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Codes, Fork, Node


@brief
def take(order: Rows, rows: Rows, of: int) -> Rows:
    """The node that holds only `rows`, whose numbers are below `of`."""
    wanted = np.zeros(of, np.uint8)
    for row in rows:
        wanted[row] = 1
    # Every row is written, and only a wanted one is kept: no branch to mispredict.
    flat, kept = np.empty(len(order) * len(rows) + 1, np.uint32), uint64(0)
    for axis in range(len(order)):
        for place in range(order.shape[1]):
            flat[kept] = order[axis, place]
            kept += wanted[order[axis, place]]
    return flat[:-1].reshape(len(order), len(rows))


@kernel
def totals(amounts: Wholes, rows: Rows) -> Wholes:
    sums = np.zeros(amounts.shape[1], np.int64)
    for arm in range(len(sums)):
        total = 0
        for row in rows:
            total += amounts[row, arm]
        sums[arm] = total
    return sums


def best_stump(table: Table, rows: Rows, order: Rows, axes: range, min_leaf: int) -> tuple[int, Node]:
    """The best leaf or single split of `rows`. `order` has their lines for `axes` only."""
    whole = totals(table.loss, rows)
    loss, axis, place = _best_cut(table, order, axes.start, whole, min_leaf)
    if loss >= whole.min():
        return int(whole.min()), int(whole.argmin())
    rows, codes = order[axis - axes.start], table.codes[axis]
    if table.role[axis] != UNORDERED:
        left = totals(table.loss, rows[:place])
        return loss, Fork(axis, int(codes[rows[place - 1]]), int(left.argmin()), int((whole - left).argmin()))
    one, other = divmod(place, len(whole))
    levels, starts = np.unique(codes[rows], return_index=True)
    prefer_one = np.add.reduceat(table.loss[rows, one] - table.loss[rows, other], starts) <= 0
    return loss, Fork(axis, tuple(levels[prefer_one].tolist()), one, other)


@kernel
def _best_cut(table: Table, order: Rows, first: int, whole: Wholes, min_leaf: int) -> tuple[int, int, int]:
    """Its loss, its axis and how many rows go left; or on an unordered axis, its two arms in one number."""
    arms, best, people = len(whole), (NEVER, 0, 0), 0
    for place in range(order.shape[1] if len(order) else 0):
        people += table.people[order[0, place]] if min_leaf > 1 else 1
    for line in range(len(order)):
        axis, rows = first + line, order[line]
        if table.role[axis] == ABOVE_LAST or table.stop[0]:
            continue
        codes: Codes = table.codes[axis]
        unordered, on_left, on_right = table.role[axis] == UNORDERED, 0, people
        sums, pairs = np.zeros(arms, np.int64), np.zeros(arms * arms, np.int64)
        for place in range(len(rows)):
            row, left, right = rows[place], NEVER, NEVER
            if place % BATCH == 0:
                fetch(table.loss, rows[place : place + BATCH])
            moved = table.people[row] if min_leaf > 1 else 1
            on_left, on_right = on_left + moved, on_right - moved
            for arm in range(arms):
                sums[arm] += table.loss[row, arm]
                left, right = min(left, sums[arm]), min(right, whole[arm] - sums[arm])
            if unordered and (on_right == 0 or codes[row] != codes[rows[place + 1]]):
                for one in range(arms):
                    for other in range(one, arms):
                        pairs[one * arms + other] += min(sums[one], sums[other])
                    sums[one] = 0
            better = not unordered and left + right < best[0] and min(on_left, on_right) >= min_leaf
            if better and codes[row] != codes[rows[place + 1]]:
                best = left + right, axis, place + 1
        for pair in range(len(pairs) * unordered):
            if pair // arms < pair % arms and pairs[pair] < best[0]:
                best = pairs[pair], axis, pair
    return best[0] + table.split_cost, best[1], best[2]
