"""Under a budget, the two sides of a root split must be chosen together.

The table's loss then has the load's price in it, and a tree's score is that priced loss plus the price of
the budget that it leaves unspent. Up to a constant and a factor, that is its true loss. With rows left out a
subtree's load is known only to lie in a range, and the score is bounded by the range's better end.
"""

import numpy as np

from welmax_solvers.arrays import Bools
from welmax_solvers.jit import inner, int64, kernel
from welmax_solvers.trees.grid import Grid
from welmax_solvers.trees.table import Table, Wholes
from welmax_solvers.trees.tree import NEVER

PRICED, LEAST_LOAD, MOST_SPENT, CELL, SCORE = range(5)
"""What is known of a candidate subtree. Spending is load times price, and cell 0 is a leaf."""

_RUN = 16
_ROUNDING = 1024


@inner
def _group_arms(loads: Wholes, kinds: Wholes) -> None:
    """Name each arm by the first with the same loads. Under a budget on a share, all treatments are alike."""
    for arm in range(len(kinds)):
        for first in range(arm + 1):
            cell = 0
            while cell < loads.shape[1] and loads[arm, cell] == loads[first, cell]:
                cell += 1
            if cell == loads.shape[1]:
                kinds[arm] = first
                break


@inner
def _least_priced(sums: Wholes, kinds: Wholes, one: int, two: int, ahead: int, cell: int) -> int:
    """Among the stumps with two different arms of these kinds or, in cell 0, among the leaves."""
    least = before = after = NEVER
    for arm in range(len(kinds)):
        first = sums[arm, ahead] if kinds[arm] == one else NEVER
        second = sums[arm, 0] - sums[arm, cell] if kinds[arm] == two else NEVER
        least = min(least, first + after, before + second) if cell else min(least, first + second)
        before, after = min(before, first), min(after, second)
    return least


@inner
def _list(
    table: Table, sums: Wholes, kinds: Wholes, cells: Wholes, wide: Bools, most: int, out: Wholes
) -> int:
    """Count the subtrees with a priced loss of at `most` so much, and write down those that fit in `out`."""
    arms, count = len(kinds), 0
    for one in range(arms):
        for two in range(arms):
            first, second = sums[arms + one], sums[arms + two]
            for cell in cells[: len(cells) if kinds[one] == one and kinds[two] == two else 0]:
                ahead = cell - wide[cell]
                priced = _least_priced(sums, kinds, one, two, ahead, cell) + (table.split_cost if cell else 0)
                load = first[ahead] + second[0] - second[cell]
                if priced <= most and load <= table.limit:
                    if count < len(out):
                        line, spent = out[count], int(table.price * (first[cell] + second[0] - second[ahead]))
                        line[PRICED], line[LEAST_LOAD], line[MOST_SPENT] = priced, load, spent
                        line[CELL], line[SCORE] = cell, NEVER
                    count += 1
    return count


@kernel
def _candidates(table: Table, sums: Wholes, bound: Wholes, wide: Bools, most: int) -> tuple[Wholes, Wholes]:
    """The subtrees of one side, and for each run of them one that is at least as good in every way."""
    arms, cells, hopeful = table.loss.shape[1], np.zeros(len(bound), np.int64), 1
    for cell in range(1, len(bound)):
        cells[hopeful] = cell
        hopeful += bound[cell] + table.split_cost <= most
    kinds, found = np.empty(arms, np.int64), np.empty((256, 5), np.int64)
    _group_arms(sums[arms : 2 * arms], kinds)
    count = _list(table, sums, kinds, cells[:hopeful], wide, most, found)
    if count > len(found):
        found = np.empty((count, 5), np.int64)
        _list(table, sums, kinds, cells[:hopeful], wide, most, found)
    runs = np.empty(((count + _RUN - 1) // _RUN, 5), np.int64)
    for each in range(count):
        run, fresh = each // _RUN, each % _RUN == 0
        runs[run, PRICED] = min(found[each, PRICED], NEVER if fresh else runs[run, PRICED])
        runs[run, LEAST_LOAD] = min(found[each, LEAST_LOAD], NEVER if fresh else runs[run, LEAST_LOAD])
        runs[run, MOST_SPENT] = max(found[each, MOST_SPENT], 0 if fresh else runs[run, MOST_SPENT])
    return found[:count], runs


@inner
def _score(left: Wholes, one: int, right: Wholes, two: int, limit: int, purse: int) -> int:
    unspent = max(0, purse - left[one, MOST_SPENT] - right[two, MOST_SPENT])
    over = left[one, LEAST_LOAD] + right[two, LEAST_LOAD] > limit
    return int64(left[one, PRICED] + right[two, PRICED] + unspent) | NEVER * int64(over)


@inner
def _pair_up(
    table: Table, grid: Grid, left: tuple[Wholes, Wholes], right: tuple[Wholes, Wholes], purse: int, most: int
) -> tuple[int, int, int]:
    (ones, left_runs), (twos, right_runs) = left, right
    least, left_axis, right_axis = most + 1, -1, -1
    for left_run in range(len(left_runs)):
        for right_run in range(0 if table.stop[0] else len(right_runs)):
            if _score(left_runs, left_run, right_runs, right_run, table.limit, purse) > most:
                continue
            for one in range(left_run * _RUN, min(left_run * _RUN + _RUN, len(ones))):
                if _score(ones, one, right_runs, right_run, table.limit, purse) > most:
                    continue
                for two in range(right_run * _RUN, min(right_run * _RUN + _RUN, len(twos))):
                    score = _score(ones, one, twos, two, table.limit, purse)
                    ones[one, SCORE], twos[two, SCORE] = (
                        min(ones[one, SCORE], score),
                        min(twos[two, SCORE], score),
                    )
                    if score <= least:
                        first = grid.axis[ones[one, CELL]] if ones[one, CELL] else -1
                        second = grid.axis[twos[two, CELL]] if twos[two, CELL] else -1
                        if score <= most and (score, first, second) < (least, left_axis, right_axis):
                            least, left_axis, right_axis = score, first, second
    return least, left_axis, right_axis


@kernel
def match(
    table: Table,
    grid: Grid,
    left: tuple[Wholes, Wholes, int],
    right: tuple[Wholes, Wholes, int],
    wide: Bools,
    spare: int,
    bar: int,
    hope: Wholes,
) -> tuple[int, int, int]:
    """The least score of a split and its subtrees' axes, or just over `bar`. Lowers the cells' `hope`.

    Each side comes as its sums, and the bounds on its priced loss for each cell and overall. The rows that
    are in neither can add `spare` to the load.
    """
    most = bar - table.split_cost
    ones = _candidates(table, left[0], left[1], wide, most - right[2])
    twos = _candidates(table, right[0], right[1], wide, most - left[2])
    purse = int(table.price * table.limit) - (int(table.price * spare) + _ROUNDING if spare else 0)
    least, left_axis, right_axis = _pair_up(table, grid, ones, twos, purse, most)
    for found in ones[0], twos[0]:
        for each in range(len(found)):
            hope[found[each, CELL]] = min(hope[found[each, CELL]], found[each, SCORE] + table.split_cost)
    return least + table.split_cost, left_axis, right_axis
