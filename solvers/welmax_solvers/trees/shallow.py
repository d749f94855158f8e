"""Trees of depth 1, and of depth 2 where cuts are few, read off sums of the losses and the loads.

The rows are added up once, by feature and not by axis. After that every tree's loss and load are at hand,
so a budget needs no price. Each search returns its best tree, if any is feasible, and a bound on the loss
of all trees.
"""

import itertools
from typing import NamedTuple

import numpy as np

from welmax_solvers.jit import inner, int64, kernel, uint64
from welmax_solvers.trees import pairs
from welmax_solvers.trees.axes import Axes
from welmax_solvers.trees.cuts import Cuts
from welmax_solvers.trees.stump import totals
from welmax_solvers.trees.table import Ledger, Table, Wholes, sum_by
from welmax_solvers.trees.tree import NEVER, Fork, Node

LOAD, LOSS, CUT, ONE, OTHER = range(5)
"""The entries of a subtree: a stump's cut and its two arms. A leaf has the same arm twice."""


class _Sums(NamedTuple):
    """As from `pairs.pair_sums`, so over arm 0's, and what the load may total."""

    loss: Wholes
    load: Wholes
    limit: int


def one_level(table: Table, axes: Axes, min_leaf: int, ledger: Ledger) -> tuple[Node | None, int]:
    """The best leaf or stump within a budget, on ordered axes."""
    everyone = np.arange(axes.rows, dtype=np.uint32)
    tree, least = _best_leaf(totals(ledger.loss, everyone), totals(ledger.load, everyone), ledger.limit)
    amounts = ledger.loss, ledger.load, table.people[:, None]
    for feature, own in itertools.groupby(enumerate(axes.each), lambda each: each[1].feature):
        if table.stop[0]:
            return tree, 0
        count, ranks = axes.rank_counts[feature], axes.ranks[feature]
        by_rank = [sum_by(ranks, count, each) for each in amounts]
        for number, axis in own:
            loss, load, people = (
                each if axis.recode is None else sum_by(axis.recode, axis.size, each) for each in by_rank
            )
            least, cut, one, other = _best_stump(
                ledger._replace(loss=loss, load=load), people, min_leaf, least
            )
            tree = tree if cut < 0 else Fork(number, cut, one, other)
    return tree, least


def two_levels(
    table: Table, cuts: Cuts, min_leaf: int, ledger: Ledger | None, threads: int
) -> tuple[Node | None, int]:
    """The best tree of depth 2, within the budget if there is one."""
    everyone = np.arange(len(table.loss), dtype=np.uint32)
    loss, losses = totals(table.loss, everyone), pairs.pair_sums(table, cuts, everyone, min_leaf, threads)
    if ledger:
        load, limit = totals(ledger.load, everyone), ledger.limit
        loads = pairs.pair_sums(table._replace(loss=ledger.load), cuts, everyone, 1, threads)
        roots = np.arange(len(cuts.axis) - 1)
    else:
        load, limit, loads = np.zeros_like(loss), 0, np.zeros(losses.shape, np.int64)
        roots = np.array([max(0, pairs.two_levels(table, losses, min_leaf)[1])])
    tree, least = _best_leaf(loss, load, limit)

    def subtree(cut: int, one: int, other: int) -> Node:
        return one if one == other else Fork(int(cuts.axis[cut]), int(cuts.code[cut]), one, other)

    sums, sides = _Sums(losses, loads, limit - int(load[0])), np.empty((2, 5), np.int64)
    over_baseline, root = _best_root(table, sums, roots, min_leaf, least - int(loss[0]), sides)
    if root >= 0:
        left, right = (subtree(*side[CUT:]) for side in sides.tolist())
        tree = Fork(int(cuts.axis[root]), int(cuts.code[root]), left, right)
    return tree, 0 if table.stop[0] else int(loss[0]) + over_baseline


def _best_leaf(loss: Wholes, load: Wholes, limit: int) -> tuple[Node | None, int]:
    allowed = np.where(load <= limit, loss, NEVER)
    least = int(allowed.min())
    return int(allowed.argmin()) if least < NEVER else None, least


@kernel
def _best_stump(ledger: Ledger, people: Wholes, min_leaf: int, bar: int) -> tuple[int, int, int, int]:
    """The least loss below `bar` on an axis with a line for each code, and its cut, or -1, and arms."""
    (codes, arms), best = ledger.loss.shape, (bar, -1, 0, 0)
    left, right = np.zeros((2, arms), np.int64), np.zeros((2, arms), np.int64)
    on_left = on_right = 0
    for code in range(codes):
        on_right += people[code, 0]
        for arm in range(arms):
            right[LOAD, arm] += ledger.load[code, arm]
            right[LOSS, arm] += ledger.loss[code, arm]
    for cut in range(codes - 1):
        on_left, on_right, least_right = on_left + people[cut, 0], on_right - people[cut, 0], NEVER
        for arm in range(arms):
            load, loss = ledger.load[cut, arm], ledger.loss[cut, arm]
            left[LOAD, arm], right[LOAD, arm] = left[LOAD, arm] + load, right[LOAD, arm] - load
            left[LOSS, arm], right[LOSS, arm] = left[LOSS, arm] + loss, right[LOSS, arm] - loss
            least_right = min(least_right, right[LOSS, arm])
        for one in range(arms if min(on_left, on_right) >= min_leaf else 0):
            hopeful = left[LOSS, one] + least_right < best[0] and left[LOAD, one] <= ledger.limit
            for other in range(arms if hopeful else 0):
                loss = left[LOSS, one] + right[LOSS, other] + ledger.split_cost
                if loss < best[0] and left[LOAD, one] + right[LOAD, other] <= ledger.limit:
                    best = loss, cut, one, other
    return best


@inner
def _side(sums: Wholes, root: int, is_left: bool, out: Wholes) -> None:
    """One side's sums left of each cut, below a line of zeros for arm 0."""
    for channel in range(len(sums)):
        inside, whole, line = sums[channel, root], sums[channel, -1], out[channel + 1]
        for cut in range(len(line)):
            line[cut] = inside[cut] if is_left else whole[cut] - inside[cut]


@inner
def _list(table: Table, loss: Wholes, load: Wholes, min_leaf: int, out: Wholes) -> int:
    """Write down a side's leaves, then its stumps. Returns how many."""
    arms, every, people, count = table.loss.shape[1], loss.shape[1] - 1, loss[-1], uint64(0)
    if min_leaf > 1 and people[every] < min_leaf:
        return int64(0)
    for arm in range(arms):
        out[count, LOAD], out[count, LOSS] = load[arm, every], loss[arm, every]
        out[count, CUT], out[count, ONE], out[count, OTHER] = every, arm, arm
        count += uint64(1)
    last = uint64(every)
    for cut in range(every):
        if min_leaf > 1 and min(people[cut], people[last] - people[cut]) < min_leaf:
            continue
        for one in range(arms):
            for other in range(arms):
                if one != other:
                    out[count, LOAD] = load[one, cut] + load[other, last] - load[other, cut]
                    out[count, LOSS] = (
                        loss[one, cut] + loss[other, last] - loss[other, cut] + table.split_cost
                    )
                    out[count, CUT], out[count, ONE], out[count, OTHER] = cut, one, other
                    count += uint64(1)
    return int64(count)


@inner
def _best_pair(left: Wholes, right: Wholes, limit: int, bar: int, work: Wholes) -> tuple[int, int, int]:
    """The least loss below `bar` of two subtrees within the limit, and their places, or -1.

    In place of a sort, the right ones are chained by bands of load. All of a lower band fit beside a left
    one, so only the band in which its room ends has to be looked through.
    """
    head, least, chain = work[0], work[1], work[2]
    low, high = NEVER, -NEVER
    for two in range(len(right)):
        low, high = min(low, right[two, LOAD]), max(high, right[two, LOAD])
    shift = 0
    while (high - low) >> shift >= len(right):
        shift += 1
    bands = ((high - low) >> shift) + 1
    for band in range(bands):
        head[band], least[band] = -1, NEVER
    for two in range(len(right)):
        band = uint64((right[two, LOAD] - low) >> shift)
        chain[two], head[band], least[band] = head[band], two, min(least[band], right[two, LOSS])
    running = NEVER
    for band in range(bands):
        least[band] = running = min(running, least[band])

    chosen = -1
    for one in range(len(left)):
        room = limit - left[one, LOAD]
        band = (min(room, high) - low) >> shift
        if band < 0 or left[one, LOSS] + least[band] >= bar:
            continue
        best, two = least[band - 1] if band else NEVER, head[band]
        best = least[band] if room >= high else best
        while two >= 0 and best > least[band]:
            best, two = min(best, right[two, LOSS] if right[two, LOAD] <= room else NEVER), chain[two]
        if best < NEVER and left[one, LOSS] + best < bar:
            bar, chosen = left[one, LOSS] + best, one
    for two in range(len(right) if chosen >= 0 else 0):
        if left[chosen, LOSS] + right[two, LOSS] == bar and left[chosen, LOAD] + right[two, LOAD] <= limit:
            return bar, chosen, two
    return bar, -1, -1


@kernel
def _best_root(
    table: Table, sums: _Sums, roots: Wholes, min_leaf: int, bar: int, sides: Wholes
) -> tuple[int, int]:
    """The least loss below `bar` of the trees with these `roots`, and its root, or -1. Writes its `sides`."""
    arms, cuts, best_root = table.loss.shape[1], sums.loss.shape[1], -1
    loss, load = (
        np.zeros((len(sums.loss) + 1, cuts), np.int64),
        np.zeros((len(sums.load) + 1, cuts), np.int64),
    )
    most, counts = arms + cuts * arms * (arms - 1), np.zeros(2, np.int64)
    subtrees, work = np.empty((2, most, 5), np.int64), np.empty((3, most), np.int64)
    for root in roots:
        if table.stop[0]:  # the sums may be incomplete
            break
        for side in range(2):
            _side(sums.loss, root, side == 0, loss)
            _side(sums.load, root, side == 0, load)
            counts[side] = _list(table, loss, load, min_leaf, subtrees[side])
        if not (counts[0] and counts[1]):
            continue
        left, right = subtrees[0, : counts[0]], subtrees[1, : counts[1]]
        least, one, two = _best_pair(left, right, sums.limit, bar - table.split_cost, work)
        if one >= 0:
            bar, best_root = least + table.split_cost, root
            for entry in range(5):
                sides[0, entry], sides[1, entry] = left[one, entry], right[two, entry]
    return bar, best_root
