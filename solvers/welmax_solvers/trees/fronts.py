"""Fronts: the subtrees of a node that no other beats on both load and loss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from welmax_solvers.jit import inner, int64, kernel
from welmax_solvers.trees.stump import totals
from welmax_solvers.trees.table import Ledger, Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER, Fork, Node

LOAD, LOSS, PRICED = range(3)
_STEPS = 512


class Front(NamedTuple):
    points: Wholes
    """Lines that start with LOAD, LOSS and PRICED, by rising load and falling loss."""
    tree: Callable[[list[int]], Node]
    """The subtree that a line stands for."""

    @classmethod
    def of(cls, points: Wholes, tree: Callable[[list[int]], Node]) -> Self:
        """Of equal points, the first is kept."""
        order = np.lexsort((points[:, LOSS], points[:, LOAD]))
        least = np.minimum.accumulate(points[order, LOSS])
        return cls(points[order[np.flatnonzero(np.diff(least, prepend=NEVER))]], tree)

    @classmethod
    def union(cls, fronts: Sequence[Self]) -> Self:
        lines = [
            (*line[:3], k, place)
            for k, f in enumerate(fronts)
            for place, line in enumerate(f.points.tolist())
        ]
        points = np.array(lines, np.int64).reshape(-1, 5)
        return cls.of(points, lambda line: fronts[line[3]].at(line[4]))

    def at(self, place: int) -> Node:
        return self.tree(self.points[place].tolist())


def best_pair(left: Front, right: Front, limit: int) -> tuple[int, int, int]:
    """The least loss of one subtree from each that together keep within the limit, and their places."""
    return _best_pair(left.points, right.points, limit)


def joined(
    axis: int, cut: int, left: Front, right: Front, table: Table, ledger: Ledger, allowance: int
) -> Front:
    """The front of a split."""
    points = _collect(
        lambda steps, out: _pairs(table, left.points, right.points, ledger, allowance, steps, out)
    )
    return Front.of(points, lambda line: Fork(axis, cut, left.at(line[3]), right.at(line[4])))


def stumps(
    table: Table, ledger: Ledger, rows: Rows, order: Rows, axes: range, min_leaf: int, allowance: int
) -> Front:
    """The front of the leaves and stumps whose priced loss, the one in `table`, is within `allowance`.

    `order` has the lines of `rows` for `axes` only.
    """
    whole = totals(ledger.load, rows), totals(ledger.loss, rows), totals(table.loss, rows)
    points = _collect(
        lambda steps, out: _stumps(table, ledger, order, axes.start, whole, min_leaf, allowance, steps, out)
    )
    return Front.of(points, lambda line: Fork(*line[3:]) if line[3] >= 0 else line[5])


def _collect(fill: Callable[[Wholes, Wholes], int]) -> Wholes:
    """Run a kernel until its points fit. A second run finds the steps in place, and so keeps fewer."""
    steps, room = np.full(_STEPS + 1, NEVER), 2048
    while (count := fill(steps, out := np.empty((room, 7), np.int64))) > room:
        room = min(count, 8 * room)
    return out[:count]


@inner
def _admit(steps: Wholes, limit: int, load: int, loss: int) -> bool:
    """A quick test that drops most beaten points. `steps` has the least loss seen below each band of loads."""
    if load > limit:
        return False
    band = int(load * (_STEPS / (limit + 1.0)))
    if loss >= steps[band]:
        return False
    for above in range(band + 1, len(steps)):
        if steps[above] <= loss:
            break
        steps[above] = loss
    return True


@inner
def _keep(out: Wholes, count: int, point: tuple[int, ...]) -> int:
    for entry in range(len(point) if count < len(out) else 0):
        out[count, entry] = point[entry]
    return count + 1


@kernel
def _stumps(
    table: Table,
    ledger: Ledger,
    order: Rows,
    first: int,
    whole: tuple[Wholes, Wholes, Wholes],
    min_leaf: int,
    allowance: int,
    steps: Wholes,
    out: Wholes,
) -> int:
    (all_load, all_loss, all_priced), count = whole, int64(0)
    arms, people = len(all_load), 0
    for arm in range(arms):
        if all_priced[arm] <= allowance and _admit(steps, ledger.limit, all_load[arm], all_loss[arm]):
            count = _keep(out, count, (all_load[arm], all_loss[arm], all_priced[arm], -1, 0, arm, arm))
    for place in range(order.shape[1] if len(order) else 0):
        people += table.people[order[0, place]]
    for line in range(len(order)):
        rows, codes, sums = order[line], table.codes[first + line], np.zeros((3, arms), np.int64)
        on_left = counted = 0
        for place in range(0 if table.stop[0] else len(rows) - 1):
            # The best pair of different arms, in one pass over the arms.
            row, least, before, after = rows[place], NEVER, NEVER, NEVER
            for arm in range(arms):
                left = sums[PRICED, arm] = sums[PRICED, arm] + table.loss[row, arm]
                least = min(least, left + after, before + all_priced[arm] - left)
                before, after = min(before, left), min(after, all_priced[arm] - left)
            if least > allowance or codes[row] == codes[rows[place + 1]]:
                continue
            for behind in range(counted, place + 1):
                passed = rows[behind]
                on_left += table.people[passed]
                for arm in range(arms):
                    sums[LOAD, arm] += ledger.load[passed, arm]
                    sums[LOSS, arm] += ledger.loss[passed, arm]
            counted = place + 1
            if min(on_left, people - on_left) < min_leaf:
                continue
            for one in range(arms):
                for other in range(arms if sums[PRICED, one] + after <= allowance else 0):
                    priced = sums[PRICED, one] + all_priced[other] - sums[PRICED, other]
                    load = sums[LOAD, one] + all_load[other] - sums[LOAD, other]
                    loss = sums[LOSS, one] + all_loss[other] - sums[LOSS, other] + ledger.split_cost
                    if one != other and priced <= allowance and _admit(steps, ledger.limit, load, loss):
                        count = _keep(
                            out, count, (load, loss, priced, first + line, int64(codes[row]), one, other)
                        )
    return count


@inner
def _pairs(
    table: Table, left: Wholes, right: Wholes, ledger: Ledger, allowance: int, steps: Wholes, out: Wholes
) -> int:
    count = int64(0)
    for one in range(len(left)):
        for other in range(0 if table.stop[0] else len(right)):
            load, priced = left[one, LOAD] + right[other, LOAD], left[one, PRICED] + right[other, PRICED]
            loss = left[one, LOSS] + right[other, LOSS] + ledger.split_cost
            if priced <= allowance and _admit(steps, ledger.limit, load, loss):
                count = _keep(out, count, (load, loss, priced, one, other, 0, 0))
    return count


@kernel
def _best_pair(left: Wholes, right: Wholes, limit: int) -> tuple[int, int, int]:
    least, best_one, best_other, other = NEVER, 0, 0, len(right) - 1
    for one in range(len(left)):
        while other >= 0 and left[one, LOAD] + right[other, LOAD] > limit:
            other -= 1
        if other >= 0 and left[one, LOSS] + right[other, LOSS] < least:
            least, best_one, best_other = left[one, LOSS] + right[other, LOSS], one, other
    return least, best_one, best_other
