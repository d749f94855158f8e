"""A small dense LP that separates points or says which conflict, and the exact search built on it.

The kernels of `boxes` take in this code when they compile: after an edit here, clear their cache.
"""

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.jit import kernel
from welmax_solvers.linear.terms import COLLINEAR, Floats

Flag = NDArray[np.uint8]

MOST_WORK = 10**10


@kernel
def widest_margin(rows: Floats, enough: float, found: Floats, blame: NDArray[np.bool_]) -> bool:
    """Seek u in [-1, 1]ᵏ with row[:k]·u + row[k] > `enough` for every row, by the dual simplex method.

    On success u is in `found`, with a margin near the widest. Otherwise `blame` marks rows that conflict.
    """
    m, k = rows.shape[0], rows.shape[1] - 1
    # The unknowns are (u, margin). `edges` is the inverse of the basis; its last column holds the duals.
    edges, point, slope = np.empty((k + 1, k + 1)), np.empty(k + 1), np.empty(k + 1)
    basis = np.empty(k + 1, np.intp)
    point[k] = rows[0, k]
    for b in range(k + 1):
        for j in range(k + 1):
            edges[b, j] = 0.0
    for j in range(k):
        point[j] = edges[j, j] = 1.0 if rows[0, j] >= 0 else -1.0
        edges[j, k], basis[j] = abs(rows[0, j]), -1
        point[k] += abs(rows[0, j])
    edges[k, k], basis[k] = 1.0, 0
    for step in range(200 * (k + 1)):
        if point[k] <= enough:
            for i in range(m):
                blame[i] = False
            for b in range(k + 1):
                if basis[b] >= 0 and edges[b, k] > 0:
                    blame[basis[b]] = True
            return False
        entering, side, excess = -1, -1, 1e-9
        for j in range(k):
            if abs(point[j]) - 1 > excess:
                side, excess = j, abs(point[j]) - 1
        if side < 0:
            excess = 0.01 * min(point[k], point[k] - enough)
            for j in range(k):
                found[j] = max(-1.0, min(1.0, point[j]))
            for i in range(m):
                short = point[k] - rows[i, k]
                for j in range(k):
                    short -= rows[i, j] * found[j]
                # Late steps skip rows in a shifting pattern, which breaks cycles.
                if short > excess and (entering < 0 or step < 20 * k or (i + step) % 3 == 0):
                    entering, excess = i, short
            if entering < 0:
                return True
        steepest = 0.0
        for b in range(k + 1):
            if side >= 0:
                slope[b] = edges[b, side] if point[side] > 0 else -edges[b, side]
            else:
                slope[b] = edges[b, k]
                for j in range(k):
                    slope[b] -= rows[entering, j] * edges[b, j]
            steepest = max(steepest, abs(slope[b]))
        # Harris's ratio test: the largest pivot among the near ties.
        limit, leaving, pivot = np.inf, -1, 0.0
        for b in range(k + 1):
            if slope[b] > 1e-14 * steepest:
                limit = min(limit, (max(edges[b, k], 0.0) + 1e-14) / slope[b])
        for b in range(k + 1):
            if slope[b] > pivot and edges[b, k] <= limit * slope[b]:
                leaving, pivot = b, slope[b]
        if leaving < 0:
            break
        basis[leaving] = entering
        for j in range(k + 1):
            edges[leaving, j] /= pivot
            point[j] -= excess * edges[leaving, j]
        for b in range(k + 1):
            if b != leaving:
                for j in range(k + 1):
                    edges[b, j] -= slope[b] * edges[leaving, j]
    for i in range(m):
        blame[i] = True
    return False


@kernel
def solve_box(
    block: Floats, at: int, m: int, box: Floats, floor: Floats, room: Floats, best: Floats, flag: Flag
) -> tuple[bool, int]:
    """Solve a box exactly. All points start on their cheaper side; of any that conflict, one must move.

    Returns whether it finished, as it may not with many dimensions, and the work done.
    """
    dims, costs = len(best) - 1, len(room)
    rows, found, spent = np.empty((m, dims + 1)), np.empty(dims), np.empty(costs)
    treated, blame = np.empty(m, np.bool_), np.empty(m, np.bool_)
    state, trail = np.empty(m, np.intp), np.empty(m, np.intp)
    free, held, moved = 0, 1, 2
    size = 0.0
    for j in range(dims):
        size = max(size, box[dims + j])
    for i in range(m):
        treated[i], state[i], rows[i, dims] = block[dims, at + i] < 0, free, 0.0
        sign = (1 if treated[i] else -1) / size
        for j in range(dims):
            rows[i, j] = sign * box[dims + j] * block[j, at + i]
            rows[i, dims] += sign * box[j] * block[j, at + i]
    depth, steps = 0, 0
    per_step = 8 * m * dims * dims
    while not flag[0] and steps * per_step < MOST_WORK:
        hopeless, broken = False, -1
        for q in range(costs):
            least = spent[q] = floor[q]
            for i in range(m):
                cost = block[dims + q, at + i]
                if treated[i] != (cost < 0):
                    spent[q] += abs(cost)
                    least += abs(cost) if state[i] != free else 0.0
            hopeless |= least > room[q]
            broken = q if spent[q] > room[q] else broken
        if not hopeless:
            steps += 1
            if widest_margin(rows, COLLINEAR / size, found, blame):
                for i in range(m):
                    blame[i] = broken >= 0 and treated[i] != (block[dims + broken, at + i] < 0)
                if broken < 0:
                    room[0] = spent[0] - best[dims]
                    for j in range(dims):
                        best[j] = box[j] + box[dims + j] * found[j]
            # Hold them all, the dearest first, so that backtracking moves the cheapest first.
            first = depth
            for i in range(m):
                if blame[i] and state[i] == free:
                    state[i], place = held, depth
                    while place > first and abs(block[dims, at + trail[place - 1]]) < abs(
                        block[dims, at + i]
                    ):
                        trail[place] = trail[place - 1]
                        place -= 1
                    trail[place] = i
                    depth += 1
        while depth > 0:
            i = trail[depth - 1]
            treated[i] = not treated[i]
            for j in range(dims + 1):
                rows[i, j] = -rows[i, j]
            if state[i] == held:
                state[i] = moved
                break
            state[i] = free
            depth -= 1
        if depth == 0:
            return True, steps * per_step
    return False, steps * per_step
