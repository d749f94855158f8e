"""The search among a node's splits, above the levels that kernels solve.

No cut between two others can lose less than the left subtree of the first plus the right subtree of the
second. So each axis is halved, again and again, where that bound leaves hope.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from welmax_solvers.trees.agenda import Job
from welmax_solvers.trees.grid import next_edge
from welmax_solvers.trees.plans import Found, Path, Subproblem
from welmax_solvers.trees.stump import take
from welmax_solvers.trees.table import SPAN, Rows, Table
from welmax_solvers.trees.tree import NEVER

Reach: TypeAlias = Callable[[int, int, tuple[Rows, Rows], Found, Found], list[Job]]
"""Takes a split's axis and cut, the rows of its sides and their best subtrees. It may return more work."""

_MOST_REMEMBERED = 200_000
_NEARLY_PERFECT = SPAN >> 20
"""Below this loss, trees differ by little more than their size, which a bound with slack cannot see."""


@dataclass(eq=False, slots=True)
class Halving:
    table: Table
    node: Subproblem
    bar: Callable[[], int]
    reach: Reach
    solve: Callable[[Subproblem], Found]
    remembered: dict[tuple[Path, int], Found]
    """By path and `min_leaf`, so that a node that two paths reach is solved once."""

    def jobs(self, axes: Iterable[int]) -> list[Job]:
        """They `reach` every split on these axes whose best tree is within the `bar`."""
        return [self._between(axis, 0, self.node.order.shape[1], Found(0), Found(0)) for axis in axes]

    def _between(self, axis: int, low: int, high: int, before: Found, after: Found) -> Job:
        """The job for the cuts strictly between two places, given bounds for the rows outside them."""
        bound = before.least + after.least + self.table.split_cost
        return bound, partial(self._halve, axis, low, high, before, after)

    def _halve(self, axis: int, low: int, high: int, before: Found, after: Found) -> list[Job]:
        table, min_leaf = self.table, self.node.min_leaf
        line, codes = self.node.order[axis], table.codes[axis]
        first, last = codes[line[low]], codes[line[high - 1]]
        if first == last:
            return []
        middle = next_edge(codes, line, low, (high - low) // 2, high)
        cut, ones, twos = int(codes[line[middle - 1]]), line[:middle], line[middle:]
        if min_leaf > 1 and table.people[ones].sum() < min_leaf:
            return [self._between(axis, middle, high, before, after)]
        if min_leaf > 1 and table.people[twos].sum() < min_leaf:
            return [self._between(axis, low, middle, before, after)]

        # Bound both sides of the middle cut, and with them each half that has cuts of its own.
        lower = line[low : middle if first < cut else low]
        upper = line[middle : high if codes[line[middle]] < last else middle]
        room, on_left, on_right = self.bar() - table.split_cost, (axis, cut, 0), (axis, cut, 1)
        left = self._subtree(on_left, ones, upper, before, room - after.least)
        right = self._subtree(on_right, twos, lower, after, room - (before if len(lower) else left).least)
        jobs = [self._between(axis, low, middle, before, right)] if len(lower) else []
        jobs += [self._between(axis, middle, high, left, after)] if len(upper) else []
        if left.least + right.least > room:
            return jobs

        # The middle cut itself may be wanted, so turn its bounds into subtrees.
        if left.least < left.loss:
            left = self._subtree(on_left, ones, line[:0], left, room - right.least)
        if right.least < right.loss:
            right = self._subtree(on_right, twos, line[:0], right, room - left.least)
        return jobs + self.reach(axis, cut, (ones, twos), left, right)

    def _subtree(
        self, side: tuple[int, int, int], members: Rows, beyond: Rows, known: Found, cutoff: int
    ) -> Found:
        """Bound one side of a split, also for the cuts that add some of the rows `beyond` to it."""
        if known.least > cutoff:
            return known._replace(loss=NEVER)
        node = self.node
        # A leaf that is too small here may be large enough with those rows. Beside many, ignore its size.
        extra = 0 if node.min_leaf == 1 else int(self.table.people[beyond].sum())
        min_leaf = 1 if node.min_leaf <= 3 * extra else node.min_leaf - extra
        path = node.path | {side}
        found = self.remembered.get((path, min_leaf)) if node.path else None
        if found is None or (found.least < found.loss and found.least <= cutoff):
            order, slack = take(node.order, members, len(self.table.loss)), self._slack(len(beyond))
            found = self.solve(Subproblem(order, node.depth - 1, min_leaf, cutoff, slack, known.floors, path))
            if node.path and len(self.remembered) < _MOST_REMEMBERED:
                self.remembered[path, min_leaf] = Found(found.least, found.loss, found.plan)
        exact = min_leaf == node.min_leaf and found.least == found.loss
        return Found(max(found.least, known.least), found.loss if exact else NEVER, found.plan, found.floors)

    def _slack(self, left_out: int) -> int:
        """Leaving out so many rows loosens a bound by far more than this."""
        rows, bar = self.node.order.shape[1], self.bar()
        return int(min(left_out, 1.5 * rows**0.5) * bar / (10 * rows)) if bar > _NEARLY_PERFECT else 0
