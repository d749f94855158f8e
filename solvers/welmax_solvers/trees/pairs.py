"""Trees of depth 2 and 3 on tables with few cuts, from the losses left of every pair of cuts.

Those sums settle every tree of depth 2, and a node's sums less one child's are the other child's. To get
them, a few axes at a time are packed into one pattern: a row adds its vector over the cuts once per pack,
and the patterns are then summed into cuts.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.jit import kernel
from welmax_solvers.trees.axes import UNORDERED
from welmax_solvers.trees.table import NEVER, Rows, Table, Wholes

_inner = functools.partial(kernel, _nrt=False, no_cfunc_wrapper=True)

_PATTERNS = 32


class Cuts(NamedTuple):
    """All cuts of all ordered axes. A last, extra one has every row on its left."""

    axis: Wholes
    code: Wholes
    left: NDArray[np.int8]
    """rows × cuts, padded to a whole number of vectors: -1 where the row goes left, otherwise 0."""
    pattern: Rows
    """rows × packs"""
    patterns: int
    starts: Wholes
    members: Wholes
    """From `starts[cut]` on, the patterns that this cut has on its left and the one before it has not."""

    @classmethod
    def of(cls, table: Table, sizes: list[int]) -> Self:
        packs: list[list[int]] = []
        for axis in np.flatnonzero(table.role != UNORDERED).tolist():
            if not packs or math.prod(sizes[k] for k in packs[-1]) * sizes[axis] > _PATTERNS:
                packs.append([])
            packs[-1].append(axis)
        cuts, members, pattern, patterns = [], [], [], 0
        for pack in packs:
            shape = [sizes[axis] for axis in pack]
            pattern.append(patterns + np.ravel_multi_index(tuple(table.codes[pack]), shape))
            numbers = patterns + np.arange(math.prod(shape)).reshape(shape)
            for digit, axis in enumerate(pack):
                cuts += [(axis, code) for code in range(sizes[axis] - 1)]
                members += [numbers.take(code, digit).ravel() for code in range(sizes[axis] - 1)]
            patterns += numbers.size
        members.append(numbers.ravel())
        left = np.zeros((len(cuts) // 8 * 8 + 8, len(table.loss)), np.int8)
        left[: len(cuts) + 1] = -1
        for cut, (axis, code) in enumerate(cuts):
            left[cut] *= table.codes[axis] <= code
        axes, codes = np.array([*cuts, (-1, 0)]).T.copy()
        starts = np.cumsum([0, *map(len, members)])
        by_row = np.array(pattern, np.uint32).T.copy()
        return cls(axes, codes, left.T.copy(), by_row, patterns, starts, np.concatenate(members))


@_inner
def _add(table: Table, cuts: Cuts, rows: Rows, by_pattern: Wholes, vector: Wholes) -> None:
    """A line holds a vector over the cuts for each arm's loss over arm 0's, then for the count if needed."""
    arms, width = table.loss.shape[1], cuts.left.shape[1]
    for row in rows:
        for channel in range(len(vector) // width):
            amount = table.loss[row, channel + 1] - table.loss[row, 0] if channel + 1 < arms else table.count[row]
            part = vector[channel * width :]
            for cut in range(width):
                part[cut] = amount & cuts.left[row, cut]
        for pack in range(cuts.pattern.shape[1]):
            line = by_pattern[cuts.pattern[row, pack]]
            for entry in range(len(vector)):
                line[entry] += vector[entry]


@_inner
def _gather(cuts: Cuts, by_pattern: Wholes, sums: Wholes) -> None:
    for cut in range(len(sums)):
        line, previous = sums[cut], sums[cut - 1]
        for entry in range(len(line)):
            line[entry] = previous[entry] if cuts.code[cut] else 0
        for member in cuts.members[cuts.starts[cut] : cuts.starts[cut + 1]]:
            source = by_pattern[member]
            for entry in range(len(line)):
                line[entry] += source[entry]


@_inner
def _two_levels(table: Table, sums: Wholes, width: int, min_leaf: int, work: Wholes) -> tuple[int, int]:
    """The least loss over arm 0's among trees of depth 2, and the root's cut, or -1 for a leaf."""
    arms, every, split_cost = table.loss.shape[1], len(sums) - 1, table.split_cost
    both, root_only, child_only, neither, left, right = work[0], work[1], work[2], work[3], work[4], work[5]
    for root in range(width):
        left[root] = right[root] = NEVER
        both[root] = root_only[root] = child_only[root] = neither[root] = 0
    # As a child, the extra cut stands for a leaf.
    for child in range(every + 1):
        for channel in range(sums.shape[1] // width):
            pair, single = sums[child, channel * width :], sums[every, channel * width :]
            of_child, of_all = pair[every], single[every]
            if channel + 1 < arms:
                for root in range(width):
                    inside, of_root = pair[root], single[root]
                    both[root] = min(both[root], inside)
                    root_only[root] = min(root_only[root], of_root - inside)
                    child_only[root] = min(child_only[root], of_child - inside)
                    neither[root] = min(neither[root], of_all - of_child - of_root + inside)
                continue
            rest = min_leaf if child < every else 0
            for root in range(width):
                inside, of_root = pair[root], single[root]
                if inside < min_leaf or of_root - inside < rest:
                    both[root] = NEVER
                if of_child - inside < min_leaf or of_all - of_child - of_root + inside < rest:
                    child_only[root] = NEVER
        cost = split_cost if child < every else 0
        for root in range(width):
            left[root] = min(left[root], both[root] + root_only[root] + cost)
            right[root] = min(right[root], child_only[root] + neither[root] + cost)
            both[root] = root_only[root] = child_only[root] = neither[root] = 0
    best, best_root = 0, -1
    for arm in range(arms - 1):
        best = min(best, sums[every, arm * width + every])
    for root in range(every):
        if left[root] + right[root] + split_cost < best:
            best, best_root = left[root] + right[root] + split_cost, root
    return best, best_root


@kernel
def few_levels(table: Table, cuts: Cuts, order: Rows, depth: int, min_leaf: int) -> tuple[int, int, int, int]:
    """The best tree's loss, and the cuts of its root and, at depth 3, of its children. -1 is a leaf."""
    width, every, rows = cuts.left.shape[1], len(cuts.axis) - 1, order.shape[1]
    entries = width * (table.loss.shape[1] - 1 + (min_leaf > 1))
    by_pattern, vector = np.zeros((cuts.patterns, entries), np.int64), np.zeros(entries, np.int64)
    sums, work = np.empty((2, every + 1, entries), np.int64), np.zeros((6, width), np.int64)
    whole, part, baseline = sums[0], sums[1], 0
    for row in order[0]:
        baseline += table.loss[row, 0]
    for start in range(0, rows, 4096):
        if table.stop[0]:
            return NEVER, -1, -1, -1
        _add(table, cuts, order[0, start : start + 4096], by_pattern, vector)
    _gather(cuts, by_pattern, whole)
    loss, root = _two_levels(table, whole, width, min_leaf, work)
    if depth == 2:
        return baseline + loss, root, -1, -1
    least, root, left, right = loss if root < 0 else NEVER, -1, -1, -1
    moved, backwards, first, last = 0, False, 0, 0
    for turn in range(every):
        if table.stop[0]:
            break
        line, codes = order[cuts.axis[turn]], table.codes[cuts.axis[turn]]
        if cuts.code[turn] == 0:
            # The rows at the far end of the axis are never added, so start from the end with fewer.
            first = last = turn
            while cuts.code[last + 1]:
                last += 1
            moved, backwards = 0, 2 * codes[line[rows // 2]] <= last - first
            for pattern in range(cuts.patterns):
                for entry in range(entries):
                    by_pattern[pattern, entry] = 0
        cut, start = first + last - turn if backwards else turn, moved
        while moved < rows and (codes[line[rows - 1 - moved if backwards else moved]] > cuts.code[cut]) == backwards:
            moved += 1
        if moved in (start, rows):
            continue
        _add(table, cuts, line[rows - moved : rows - start] if backwards else line[start:moved], by_pattern, vector)
        _gather(cuts, by_pattern, part)
        near, count = part[every, entries - width + every], whole[every, entries - width + every]
        if min_leaf > 1 and min(near, count - near) < min_leaf:
            continue
        near, near_root = _two_levels(table, part, width, min_leaf, work)
        for other in range(every + 1):
            for entry in range(entries):
                part[other, entry] = whole[other, entry] - part[other, entry]
        far, far_root = _two_levels(table, part, width, min_leaf, work)
        if near + far + table.split_cost < least:
            least, root = near + far + table.split_cost, cut
            left, right = (far_root, near_root) if backwards else (near_root, far_root)
    return baseline + least, root, left, right
