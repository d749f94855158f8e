"""The best tree of depth 2, by sweeps that zoom in where it matters.

Only the blocks and cells whose bound could beat the incumbent are cut finer for the next sweep, until they
hold one code each and the bound is exact.
"""

import numpy as np

from welmax_solvers.jit import inner, int64, kernel
from welmax_solvers.trees.axes import ANYWHERE, UNORDERED
from welmax_solvers.trees.grid import Grid, bound_stumps, divide, first_grid
from welmax_solvers.trees.memory import BATCH, fetch
from welmax_solvers.trees.sweep import (
    BOUND,
    END,
    LEFT,
    LONG_AXIS,
    LOSS,
    MARGIN,
    MIDDLE,
    START,
    ZONE,
    Aim,
    Course,
    Swept,
    bar_of,
    sweep,
)
from welmax_solvers.trees.table import Rows, Table, Wholes
from welmax_solvers.trees.tree import NEVER

_ZOOM = 5
"""The parts that a block or a cell is cut into."""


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


@kernel
def first_sweep(table: Table, order: Rows, grid: Grid, axis: int, aim: Aim) -> tuple[int, Swept]:
    """Sweep a whole root axis. Also returns the least of its bounds."""
    whole, least = np.zeros((1, 4), np.int64), NEVER
    whole[0, END] = order.shape[1]
    course = Course(axis, order[axis], whole, int(2 * order.shape[1] ** 0.5), np.empty((2, 0), np.int64))
    swept = sweep(table, grid, course, aim)
    for block in range(len(swept.blocks)):
        least = min(least, swept.blocks[block, BOUND])
    return least, swept


@inner
def _survivors(
    table: Table, grid: Grid, course: Course, swept: Swept, zone: int, bar: int, parts: Wholes
) -> int:
    """List a zone's blocks within the bar as the course's spans, and write the `parts` for each cell.

    Returns how many blocks, or 0 if all is exact.
    """
    codes, rows, spans, blocks = table.codes[course.axis], course.rows, course.spans, swept.blocks
    kept = unsure = most = 0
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
    apart = len(rows) > LONG_AXIS and len(grid.sums) == arms and table.role[axis] == ANYWHERE
    own = np.empty((2, len(rows) + 1 if apart else 0), np.int64)
    if apart:
        _own_stumps(table, axis, rows, own, np.empty((2, arms), np.int64))
    zone, put_off = int64(MIDDLE), (grid, swept)
    while not table.stop[0]:
        spans, parts = np.empty((len(swept.blocks), 4), np.int64), np.empty(len(grid.end), np.int64)
        kept = _survivors(
            table, grid, Course(axis, rows, spans, int64(_ZOOM), own), swept, zone, bar_of(aim), parts
        )
        if kept:
            for cell in range(len(parts) if apart else 0):
                parts[cell] *= grid.axis[cell] != axis
            grid = divide(table, order, grid, parts)
            swept = sweep(table, grid, Course(axis, rows, spans[:kept], int64(_ZOOM), own), aim)
            if zone == MARGIN:  # only a margin has margins among its parts
                zone, put_off = MIDDLE, (grid, swept)
        elif zone == MIDDLE:
            zone, (grid, swept) = MARGIN, put_off
        else:
            return bar_of(aim)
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
            if axis < 0 or floors[axis] > bar_of(aim):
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
