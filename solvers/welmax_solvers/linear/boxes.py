"""Branch-and-bound over boxes of coefficients.

A `table` has a column per point: its coordinates, then its costs. The first cost is the negated gain and
the others are loads. Coefficients w treat the points with w·point > 0, and are wanted if each cost, summed
over those points, is at most its `room`. Every such find tightens the first room. An optional
last row numbers chains: runs of points in order along lines that are parallel.

Within a box a point's score spans an interval. If that excludes zero the point is settled for the whole
box, and otherwise it is open. The box's floor for a cost puts every open point on its cheaper side.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.jit import kernel
from welmax_solvers.linear.conflicts import Flag, solve_box
from welmax_solvers.linear.lanes import LANES, PACKED, halve, pack
from welmax_solvers.linear.terms import COLLINEAR, Floats

# A box is a row: its centre, its half-widths, and then these, counted from the end.
FLOOR, RANK, LEVEL = -3, -2, -1

MOST_HALVINGS = 24
MOST_CHILDREN = 256
MOST_FLATS = 16
WORTH_NARROWING = 24.0
"""Narrowing to the open points pays for itself in a box that is expected to need this many more splits."""

inner = partial(kernel, no_cpython_wrapper=True, no_cfunc_wrapper=True)
summing = partial(inner, fastmath={"reassoc", "nsz", "contract"})


@summing
def _rank(block: Floats, at: int, m: int, stride: int, dims: int) -> int:
    """The rank of every `stride`-th point, by Gram-Schmidt on the longest remainder."""
    count = m // stride
    rest, axis = np.empty((count, dims)), np.empty(dims)
    for i in range(count):
        for j in range(dims):
            rest[i, j] = block[j, at + i * stride]
    for j in range(dims):
        axis[j] = 0.0
    for rank in range(dims):
        longest, length = 0, 0.0
        for i in range(count):
            along = square = 0.0
            for j in range(dims):
                along += rest[i, j] * axis[j]
            for j in range(dims):
                rest[i, j] -= along * axis[j]
                square += rest[i, j] * rest[i, j]
            if square > length:
                longest, length = i, square
        if length < COLLINEAR * COLLINEAR:
            return rank
        for j in range(dims):
            axis[j] = rest[longest, j] / np.sqrt(length)
    return dims


@summing
def _measure(block: Floats, at: int, m: int, box: Floats, score: Floats, radius: Floats) -> None:
    """Each point's score at the box's centre, and how far that can move within the box."""
    dims = (len(box) - 3) // 2
    for i in range(m):
        score[i], radius[i] = 0.0, COLLINEAR
    for j in range(dims):
        values, centre, half = block[j, at : at + m], box[j], box[dims + j]
        for i in range(m):
            score[i] += centre * values[i]
            radius[i] += half * abs(values[i])


@summing
def _tally(costs: Floats, score: Floats, radius: Floats) -> tuple[float, float, float, int]:
    """A cost over the points settled as treated, its floor, its sum at the centre, and the ties there."""
    settled, floor, centre, ties = 0.0, 0.0, 0.0, 0
    for i in range(len(costs)):
        sure = costs[i] if score[i] > radius[i] else 0.0
        settled += sure
        floor += min(costs[i], 0.0) if abs(score[i]) <= radius[i] else sure
        centre += costs[i] if score[i] > 0 else 0.0
        ties += abs(score[i]) <= COLLINEAR
    return settled, floor, centre, ties


@inner
def _narrow(
    block: Floats, at: int, m: int, score: Floats, radius: Floats, kept: Flag, arena: Floats, to: int
) -> int:
    """Copy the open points into the arena, and count them."""
    for i in range(m):
        kept[i] = abs(score[i]) <= radius[i]
    whole, count = m - m % PACKED, 0
    for j in range(len(block)):
        count = pack(block, j * block.shape[1] + at, whole, kept, arena, j * arena.shape[1] + to)
        for i in range(whole, m):
            arena[j, to + count] = block[j, at + i]
            count += kept[i]
    return count


@inner
def _chain_excess(costs: Floats, chains: Floats) -> float:
    """What a floor gains because the treated are a head of every chain, or else a tail of every chain."""
    heads = tails = running = lowest = highest = cheapest = 0.0
    for i in range(len(costs)):
        running += costs[i]
        cheapest += min(costs[i], 0.0)
        lowest, highest = min(lowest, running), max(highest, running)
        if i + 1 == len(costs) or chains[i + 1] != chains[i]:
            heads, tails = heads + lowest, tails + running - highest
            running = lowest = highest = 0.0
    return min(heads, tails) - cheapest


@inner
def _flat_excess(
    members: Floats, solved: Floats, count: int, thorough: bool, box: Floats, score: Floats, radius: Floats
) -> float:
    """What a floor gains because the points of a solved flat cost at least that flat's optimum.

    A row of `solved` is a flat's first column in `members`, its size and its optimum. A flat is worth the pass
    if a sample of it is partly open or, when `thorough`, if it could hold nearly all `count` open points.
    """
    dims, excess = len(members) - 1, 0.0
    for f in range(len(solved)):
        at, m, still_open = int(solved[f, 0]), int(solved[f, 1]), 0
        for sample in range(5 if m <= 4 * count else 0):
            middle = reach = 0.0
            for j in range(dims):
                middle += box[j] * members[j, at + (2 * sample + 1) * m // 10]
                reach += box[dims + j] * abs(members[j, at + (2 * sample + 1) * m // 10])
            still_open += abs(middle) <= reach + COLLINEAR
        if still_open >= 2 or (thorough and m > count - dims):
            _measure(members, at, m, box, score, radius)
            excess = max(excess, solved[f, 2] - _tally(members[dims, at : at + m], score, radius)[1])
    return excess


@summing
def _lay_out(
    block: Floats, at: int, m: int, box: Floats, q: int, spare: float, score: Floats, radius: Floats,
    sheet: NDArray[np.float32], spreads: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Write, for one cost, what `halve` reads, and return the cost of a unit of weight and their total.

    The runs are: each point's weight, its coordinates, and its reach, which is how far onto its cheaper
    side the box can take it. Reaches are rounded up and weights down, so floors stay valid in 32 bits.
    """
    dims, padded = len(spreads), -(-m // LANES) * LANES
    costs, cap, total = block[dims + q, at : at + m], 1.01 * spare + 1e-300, 1e-290
    for i in range(m):
        total += min(abs(costs[i]), cap)
    weights, per_cost = sheet.view(np.int32), 2.0**30 / total
    for i in range(m):
        weights[i] = np.int32(min(abs(costs[i]), cap) * per_cost)
    for j in range(dims):
        values, run, half, spread = block[j, at : at + m], sheet[(1 + j) * padded :], box[dims + j], 0.0
        for i in range(m):
            run[i] = half * (values[i] if costs[i] < 0 else -values[i])
            spread += abs(values[i])
        spreads[j] = half * spread
    run = sheet[(1 + dims) * padded :]
    for i in range(m):
        run[i] = (score[i] if costs[i] < 0 else -score[i]) + radius[i] * (1 + 1e-5)
    for j in range(dims + 2):
        for i in range(j * padded + m, (j + 1) * padded):
            sheet[i] = 0.0
    return 1 / per_cost, total * per_cost


@inner
def _subdivide(
    block: Floats, at: int, m: int, box: Floats, floor: Floats, room: Floats, score: Floats, radius: Floats,
    sheet: NDArray[np.float32], few: int, deepest: int, stack: Floats, top: int,
) -> tuple[int, int]:  # fmt: skip
    """Halve a box again and again, and push the parts that survive, the most promising on top."""
    dims, costs, padded = (len(box) - 3) // 2, len(room), -(-m // LANES) * LANES
    page = (2 + dims + min(4 * dims, MOST_HALVINGS)) * padded
    spreads, widths, allowance = np.empty(dims), np.empty(dims), np.empty(costs)
    unit = total = 0.0
    for q in range(costs - 1, -1, -1):
        spare = room[q] - floor[q]
        unit, total = _lay_out(block, at, m, box, q, spare, score, radius, sheet[q * page :], spreads)
        allowance[q] = spare / unit

    # Each depth splits the side along which scores move most. A part is pushed when so much of its allowance
    # is left that it will need many more splits: in the end it loses about half of its open weight.
    sides, steps = np.empty(MOST_HALVINGS + 1, np.intp), np.empty(MOST_HALVINGS + 1)
    push_above = np.empty(MOST_HALVINGS + 1)
    whole, share, depths = 1e-300, 1.0, 0
    for j in range(dims):
        widths[j] = 1.0
        whole += spreads[j]
    sides[0], steps[0], patience = 0, 0.0, 1 - WORTH_NARROWING ** (-1 / (dims - 1))
    while depths < deepest and (depths == 0 or share * m > few):
        side = 0
        for j in range(dims):
            side = j if spreads[j] * widths[j] > spreads[side] * widths[side] else side
        depths += 1
        sides[depths], steps[depths] = side, widths[side]
        widths[side] /= 2
        share -= spreads[side] * widths[side] / whole
        push_above[depths] = share * total / 2 * patience if share < 0.55 else np.inf
    push_above[depths] = -1.0

    # A part is (depth, path, lost weight), where bit d of the path says which half it took at depth d.
    parts = np.empty((MOST_HALVINGS + 2, 3), np.intp)
    parts[0, 0] = parts[0, 1] = parts[0, 2] = 0
    pending, first, work = 1, top, 0
    while pending:
        pending -= 1
        depth, path, lost = parts[pending, 0], parts[pending, 1], parts[pending, 2]
        if depth and (
            allowance[0] - lost > push_above[depth] or top - first > MOST_CHILDREN or work > 1 << 26
        ):
            part_floor, place = max(box[FLOOR], floor[0] + lost * unit), top
            while place > first and stack[place - 1, FLOOR] < part_floor:
                for j in range(len(box)):
                    stack[place, j] = stack[place - 1, j]
                place -= 1
            for j in range(len(box)):
                stack[place, j] = box[j]
            stack[place, FLOOR] = part_floor
            for d in range(1, depth + 1):
                stack[place, dims + sides[d]] /= 2
                stack[place, sides[d]] += stack[place, dims + sides[d]] * (1 if path >> d & 1 else -1)
            top += 1
            continue
        entered_by = np.float32(-steps[depth] if path >> depth & 1 else steps[depth])
        low_fits = high_fits = True
        low = high = 0
        for q in range(costs - 1, -1, -1):
            start = q * page
            own = start + (1 + dims + depth) * padded
            low, high = halve(
                sheet, padded, start, own - padded if depth else own, own,
                start + (1 + sides[depth]) * padded, entered_by,
                start + (1 + sides[depth + 1]) * padded, np.float32(steps[depth + 1]),
            )  # fmt: skip
            low_fits &= low <= allowance[q]
            high_fits &= high <= allowance[q]
            work += padded + 128
            if not (low_fits or high_fits):
                break
        parts[pending, 0], parts[pending, 1], parts[pending, 2] = depth + 1, path, low
        pending += low_fits
        parts[pending, 0], parts[pending, 1], parts[pending, 2] = depth + 1, path | 2 << depth, high
        pending += high_fits
    return top, work


@kernel
def explore(
    table: Floats,
    members: Floats,
    solved: Floats,
    stack: Floats,
    top: int,
    room: Floats,
    best: Floats,
    few: int,
    budget: int,
    flag: Flag,
) -> tuple[int, int, int]:
    """Search `stack[:top]` depth first, for about `budget` units of work (a tenth of a nanosecond each).

    `best` receives the best coefficients; its extra, last entry is the least improvement that counts.
    Returns the boxes left, the number put aside at the stack's far end, and the work done. A box is put
    aside when its open points lie in a subspace of lower rank than its RANK: no halving would part them.
    """
    dims, costs, n = len(best) - 1, len(room), table.shape[1]
    # A level is a block of points that are open in some ancestor, with the costs of those settled there.
    arena, starts, sizes = (
        np.empty((len(table), 3 * n + PACKED)),
        np.empty(80, np.intp),
        np.empty(80, np.intp),
    )
    settled, floor, box = np.empty((80, costs)), np.empty(costs), np.empty(stack.shape[1])
    score, radius, kept = np.empty(n), np.empty(n), np.empty(n, np.uint8)
    sheet = np.empty(costs * (2 + dims + min(4 * dims, MOST_HALVINGS)) * (n + 2 * LANES), np.float32)
    sheet = sheet[-np.intp(sheet.ctypes.data) % 64 // 4 :]  # so that no vector straddles two cache lines
    starts[0], sizes[0], flats, work = 0, n, 0, 0
    for q in range(costs):
        settled[0, q] = 0.0
    for b in range(top):
        stack[b, LEVEL] = 0
    while top and not flag[0] and flats < MOST_FLATS and top + 2 * MOST_CHILDREN + flats < len(stack):
        level = int(stack[top - 1, LEVEL])
        block, at, m = arena if level else table, starts[level], sizes[level]
        # A box handed back is taken up again from all the points, so deep ones get more time.
        if work > budget * max(1.0, min(8.0, n / (4 * m))):
            break
        top -= 1
        if stack[top, FLOOR] > room[0]:
            continue
        for j in range(len(box)):
            box[j] = stack[top, j]
        _measure(block, at, m, box, score, radius)
        work += (m + 256) * 4 * len(table)
        hopeless, wanted, at_centre = False, True, 0.0
        for q in range(costs - 1, -1, -1):
            sure, least, at_centre, ties = _tally(block[dims + q, at : at + m], score, radius)
            settled[level + 1, q], floor[q] = settled[level, q] + sure, settled[level, q] + least
            hopeless |= floor[q] > room[q]
            wanted &= ties == 0 and settled[level, q] + at_centre <= room[q]
        if wanted:
            room[0] = settled[level, 0] + at_centre - best[dims]
            for j in range(dims):
                best[j] = box[j]
        size, whole = 0.0, True
        for j in range(dims):
            whole &= box[j] == 0
            size += box[dims + j]
        if hopeless or floor[0] > room[0] or size < COLLINEAR:
            continue

        to = at + m if level else 0
        count = _narrow(block, at, m, score, radius, kept, arena, to)
        rank = dims  # a sample of full rank spares the test of them all
        if count > few and _rank(arena, to, count, max(1, count // (dims + 2)), dims) < box[RANK]:
            rank = _rank(arena, to, count, min(count, 1), dims)
        excess = _flat_excess(members, solved, count, rank < box[RANK], box, score, radius)
        if len(table) > dims + costs:
            excess = max(excess, _chain_excess(arena[dims, to : to + count], arena[-1, to : to + count]))
        box[FLOOR] = max(box[FLOOR], floor[0] + excess)
        if box[FLOOR] > room[0]:
            continue
        # Halving knows nothing of chains and flats, so where they matter it prunes little.
        deepest = min(dims // 2 if excess > 0.3 * (room[0] - floor[0]) else 4 * dims - 4, MOST_HALVINGS)
        if count <= few:
            done, spent = solve_box(arena, to, count, box, floor, room, best, flag) if count else (True, 0)
            work += spent
            if done:
                continue
        if whole:  # the whole cube, whose centre no halving would leave: turn to its faces
            for face in range(2 * dims):
                for j in range(len(box)):
                    stack[top, j] = box[j]
                stack[top, face // 2], stack[top, dims + face // 2] = 1 - face % 2 * 2, 0.0
                top += 1
            continue
        if rank < box[RANK]:
            box[RANK] = rank
            flats += 1
            for j in range(len(box)):
                stack[-flats, j] = box[j]
            continue
        if count <= 0.75 * m:  # which keeps the levels within the arena
            box[LEVEL], starts[level + 1], sizes[level + 1] = level + 1, to, count
        _measure(arena, to, count, box, score, radius)
        top, spent = _subdivide(
            arena, to, count, box, floor, room, score, radius, sheet, few, deepest, stack, top
        )
        work += spent
    return top, flats, work
