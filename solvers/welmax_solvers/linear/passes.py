"""Kernels that pass over all the points: merging, whitening, sweeping and annealing."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.jit import kernel
from welmax_solvers.linear.terms import Bools, Floats, Ints

summing = partial(kernel, fastmath={"reassoc", "nsz", "contract"})

WHITENING_SAMPLE = 256
BINS = 64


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
    are w @ transform for the old; `transform` comes in as the identity. The ridge limits how far a thin
    direction is stretched, and so how far rounding errors are.
    """
    dims, m = len(transform), table.shape[1]
    stride = m // WHITENING_SAMPLE + 1
    count = -(-m // stride)
    sample, lengths = np.empty((dims, count)), np.empty(m)
    for j in range(dims):
        for i in range(count):
            sample[j, i] = table[j, i * stride]
    for _ in range(2):
        for i in range(count):
            square = 1e-300
            for j in range(dims):
                square += sample[j, i] ** 2
            for j in range(dims):
                sample[j, i] /= np.sqrt(square)
        for j in range(dims):  # Gram-Schmidt on the coordinates
            for other in range(j + 1):
                product = 0.0
                for i in range(count):
                    product += sample[j, i] * sample[other, i]
                if other == j:
                    product = 1 - 1 / np.sqrt(product + 1e-3 * count / dims)
                for i in range(count):
                    sample[j, i] -= product * sample[other, i]
                for k in range(other + 1):
                    transform[j, k] -= product * transform[other, k]
    for i in range(m):
        lengths[i] = 1e-300
    for j in range(dims - 1, -1, -1):
        mapped, factor = table[j], transform[j, j]
        for i in range(m):
            mapped[i] *= factor
        for k in range(j):
            source, factor = table[k], transform[j, k]
            for i in range(m):
                mapped[i] += factor * source[i]
        for i in range(m):
            lengths[i] += mapped[i] ** 2
    for i in range(m):
        lengths[i] = 1 / np.sqrt(lengths[i])
    for j in range(dims):
        mapped = table[j]
        for i in range(m):
            mapped[i] *= lengths[i]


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
