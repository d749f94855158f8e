"""Kernels that pass over all the points: merging, whitening, sweeping, turning and annealing."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.jit import kernel
from welmax_solvers.linear.terms import Bools, Floats, Ints

summing = partial(kernel, fastmath={"reassoc", "nsz", "contract"})

REDUNDANT = 1e-9
"""A coordinate this close to a combination of the earlier ones, at every point, counts as that combination."""

BINS = 64
SPAN = 4.0
"""`turn` covers thresholds up to this size, in whitened units."""


@kernel
def refine(groups: Ints, x: Floats, first: Ints) -> int:
    """Split the `groups` by the value of `x`, NaN being one value, and count them. `first` gets a row of each."""
    size = 16
    while size < 2 * len(x):
        size *= 2
    slots, before, count = np.empty(size, np.int32), np.empty(len(x), np.intp), 0
    for slot in range(size):
        slots[slot] = -1
    for i in range(len(x)):
        value = x[i] + 0.0 if x[i] == x[i] else np.inf
        mixed = np.float64(value).view(np.int64) + groups[i] * 0x2545F4914F6CDD1D
        slot = ((mixed ^ mixed >> 32) * 0x1E3779B97F4A7C15 >> 32) & (size - 1)
        while slots[slot] >= 0:
            other = x[first[slots[slot]]]
            if before[slots[slot]] == groups[i] and value == (other if other == other else np.inf):
                break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], first[count], before[count] = count, i, groups[i]
            count += 1
        groups[i] = slots[slot]
    return count


@summing
def whiten(table: Floats, transform: Floats) -> None:
    """Map the points, in place, to ones of length 1 that spread evenly over all directions.

    A linear map and a positive factor per point change no point's side. Coefficients w for the new points
    are w @ transform for the old; `transform` comes in as the identity. The map is Gram-Schmidt on the
    coordinates, once every point has length 1, so that no outlier sways it.
    """
    dims, m = len(transform), table.shape[1]
    factors = np.empty(m)
    for last in (False, True):
        for i in range(m):
            factors[i] = 1e-300
        for j in range(dims):
            own = table[j]
            for i in range(m):
                factors[i] += own[i] ** 2
        for i in range(m):
            factors[i] = 1 / np.sqrt(factors[i])
        for j in range(dims):
            own = table[j]
            for i in range(m):
                own[i] *= factors[i]
        for j in range(0 if last else dims):
            own, beyond = table[j], 0
            for earlier in range(j + 1):
                other, product = table[earlier], 0.0
                for i in range(m):
                    product += own[i] * other[i]
                if earlier < j:
                    for i in range(m):
                        own[i] -= product * other[i]
                    for k in range(j):
                        transform[j, k] -= product * transform[earlier, k]
            for i in range(m):
                beyond += abs(own[i]) > REDUNDANT
            stretch = 1 / np.sqrt(product) if beyond else 0.0
            for i in range(m):
                own[i] *= stretch
            for k in range(j + 1):
                transform[j, k] *= stretch


@kernel
def sweep(
    order: Ints, x: Floats, groups: Ints, count: int, costs: Floats, sign: float, treated: Bools
) -> float:
    """The least cost if each group treats those above a threshold of its own on sign × x, and who they are."""
    running, least, last, cut = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for g in range(count):
        running[g], least[g], last[g], cut[g] = 0.0, 0.0, np.inf, np.inf
    for step in range(len(order)):
        i = order[len(order) - 1 - step if sign > 0 else step]
        g, value = groups[i], sign * x[i] if x[i] == x[i] else 0.0
        if value != last[g] and running[g] < least[g]:
            least[g], cut[g] = running[g], last[g]
        running[g] += costs[i]
        last[g] = value
    total = 0.0
    for g in range(count):
        if running[g] < least[g]:
            least[g], cut[g] = running[g], last[g]
        total += least[g]
    for i in range(len(x)):
        treated[i] = (sign * x[i] if x[i] == x[i] else 0.0) >= cut[groups[i]]
    return total


@summing
def turn(table: Floats, room: Floats, boxes: Floats, hint: Floats) -> int:
    """With two terms, turn the line through half a circle, and list the boxes that may hold a wanted rule.

    Over a step, each point's score spans an interval. A histogram of the intervals' cheaper ends gives a
    floor for every threshold at once, and one of their dearer ends does so for the opposite side. Each
    step is as long as the last one suggests can be ruled out. A box is (centre, half-widths, floor),
    and `hint` gets the coefficients that look best.
    """
    m, costs = table.shape[1], len(room)
    bins = int(10 * np.sqrt(m)) + 16
    per_unit, shortest = bins / (2 * SPAN), 2 / np.sqrt(m)
    plane, weights = np.empty((2, m), np.float32), np.empty((costs, m))
    cheap, dear = np.empty(m, np.uint32), np.empty(m, np.uint32)
    sums, leads, floors = np.empty((2, bins + 2)), np.empty((2, bins + 1)), np.empty((2, bins + 1))
    guesses = np.empty((2, bins + 1))
    for i in range(m):
        factor = per_unit / max(table[0, i], 1e-30)
        plane[0, i], plane[1, i] = table[1, i] * factor, table[2, i] * factor
    for q in range(costs):
        for i in range(m):
            weights[q, i] = table[3 + q, i] if table[0, i] > 0 else 0.0  # a sign's point is left to the boxes
    count, last, promise = 0, np.float32(bins + 1), np.inf
    for axis in range(2):
        x, y, start, failures, step = plane[axis], plane[1 - axis], -1.0, 0, 6 * shortest
        while start < 1:
            step = max(min(step, 1 - start), 1e-9)
            slope, half, shift = np.float32(start + step / 2), np.float32(step / 2), np.float32(bins / 2 + 1)
            for q in range(costs):
                cost = weights[q]
                for i in range(m):
                    middle = x[i] + slope * y[i] + shift
                    radius = half * abs(y[i]) + np.float32(1e-6) * (abs(x[i]) + abs(y[i])) + np.float32(0.51)
                    radius = radius if cost[i] < 0 else -radius
                    cheap[i] = np.int32(min(max(middle + radius, np.float32(0)), last))
                    dear[i] = np.int32(min(max(middle - radius, np.float32(0)), last))
                for k in range(bins + 2):
                    sums[0, k] = sums[1, k] = 0.0
                for i in range(m):
                    sums[0, cheap[i]] += cost[i]
                    sums[1, dear[i]] += cost[i]
                for k in range(bins, -1, -1):
                    sums[0, k] += sums[0, k + 1]
                    sums[1, k] += sums[1, k + 1]
                # A lead is the expected excess over the room, in units of the doubt. Above 1, it is certain.
                for side in range(2):
                    total, sign, least = sums[0, 0] * side, 1 - 2 * side, sums[side]
                    for k in range(bins + 1):
                        floor = total + sign * least[k + 1]
                        doubt = abs(sums[1, k + 1] - sums[0, k + 1]) / 2 + 1e-12
                        lead = 1 + (floor - room[q]) / doubt
                        guess = guesses[side, k] if lead < 0 else np.inf
                        guesses[side, k] = guess if q else floor + doubt
                        leads[side, k] = max(leads[side, k], lead) if q else lead
                        floors[side, k] = floors[side, k] if q else floor
            worst = np.inf
            for side in range(2):
                for k in range(bins + 1):
                    worst = min(worst, leads[side, k])
            if worst <= 1 and not failures and 0.8 * worst * step > shortest:
                step *= 0.8 * worst
                continue
            for side in range(2 if worst <= 1 else 0):
                low, high, floor, sign = bins, -1, np.inf, 1 - 2 * side
                for k in range(bins + 1):
                    if leads[side, k] <= 1:
                        low, high, floor = min(low, k), k, min(floor, floors[side, k])
                        if guesses[side, k] < promise:
                            promise, hint[0] = guesses[side, k], sign * (bins / 2 - k + 0.01) / per_unit
                            hint[1 + axis], hint[2 - axis] = sign, sign * (start + step / 2)
                if high >= 0:
                    box, count = boxes[count], count + 1
                    box[0], box[3] = (
                        sign * (bins - low - high) / 2 / per_unit,
                        (high - low + 1) / 2 / per_unit,
                    )
                    box[1 + axis], box[4 + axis] = sign, 0.0
                    box[2 - axis], box[5 - axis], box[6] = sign * (start + step / 2), step / 2, floor
            start, failures = start + step, (failures + 1) * (worst <= 1)
            step = max(
                shortest, step * (1.3 if failures > 1 else 1.0 if failures else min(2.0, 0.85 * worst))
            )
    return count


@summing
def anneal(
    table: Floats, room: Floats, w: Floats, axes: Ints, ranges: Floats, noise: Floats, flag: NDArray[np.uint8]
) -> None:
    """Move the coefficients `w` along one axis at a time, and leave in it the best place that was seen.

    Each step finds the costs at BINS + 1 evenly spaced places, and goes to the one that is cheapest once
    `noise` and a penalty for exceeding a load's room are added.
    """
    dims, m, costs = len(w), table.shape[1], len(room)
    score, here, spent, change = np.empty(m), np.empty(dims), np.empty(costs), np.empty((costs, BINS + 1))
    for i in range(m):
        score[i] = 0.0
    for j in range(dims):
        here[j] = w[j]
        for i in range(m):
            score[i] += w[j] * table[j, i]
    for q in range(costs):
        spent[q] = 0.0
        for i in range(m):
            spent[q] += table[dims + q, i] if score[i] > 0 else 0.0
    record = np.inf
    for step in range(len(axes)):
        if flag[0]:
            break
        along, length = table[axes[step]], 0.0
        for j in range(dims):
            length += here[j] ** 2
        reach = ranges[step] * np.sqrt(length)
        for q in range(costs):
            for b in range(BINS + 1):
                change[q, b] = 0.0
        for i in range(m):
            if abs(score[i]) < reach * abs(along[i]):
                b = 1 + max(0, min(BINS - 1, int((1 - score[i] / (reach * along[i])) * (BINS // 2))))
                for q in range(costs):
                    change[q, b] += table[dims + q, i] * np.copysign(1.0, along[i])
        for q in range(costs):
            for b in range(BINS):
                change[q, b + 1] += change[q, b]
        chosen, lowest, move = BINS // 2, np.inf, 2 * reach / BINS
        for b in range(BINS + 1):
            cost = spent[0] + change[0, b] - change[0, BINS // 2]
            for q in range(1, costs):
                over = spent[q] + change[q, b] - change[q, BINS // 2] - room[q]
                cost += over + 1 / m if over > 0 else 0.0
            if cost + noise[step, b] < lowest:
                chosen, lowest = b, cost + noise[step, b]
        move *= chosen - BINS // 2
        here[axes[step]] += move
        for i in range(m):
            score[i] += move * along[i]
        rank = 0.0
        for q in range(costs):
            spent[q] += change[q, chosen] - change[q, BINS // 2]
            rank += spent[0] if q == 0 else 8 + spent[q] - room[q] if spent[q] > room[q] else 0.0
        if rank < record:
            record = rank
            for j in range(dims):
                w[j] = here[j]
