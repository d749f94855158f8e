"""With two terms, turn the line through half a circle, and list the boxes that may hold a wanted rule.

Over a step, each point's score spans an interval. A histogram of the intervals' cheaper ends gives a floor
for every threshold at once, and one of their dearer ends does so for the opposite side. Each step is as
long as the last one suggests can be ruled out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from welmax_solvers.arrays import Floats
from welmax_solvers.linear.halfspace.bounds import FLOOR
from welmax_solvers.linear.halfspace.compiling import inner_summing, summing

Singles = NDArray[np.float32]

SPAN = 4.0
"""Thresholds up to this size are covered, in whitened units."""


class _Thresholds(NamedTuple):
    """What one step shows of each threshold: which side is treated × bins."""

    floors: Floats
    leads: Floats
    """The expected excess over a room, in units of the doubt. Above 1, it is certain."""
    guesses: Floats
    """The expected cost, or infinity if a load is not expected to fit."""


@summing
def turn(table: Floats, room: Floats, boxes: Floats, hint: Floats) -> int:
    """Fill the first rows of `boxes`, and count them. `hint` gets the coefficients that look best."""
    m, costs = table.shape[1], len(room)
    bins = int(10 * np.sqrt(m)) + 16
    per_unit, shortest = bins / (2 * SPAN), 2 / np.sqrt(m)
    plane, weights = np.empty((2, m), np.float32), np.empty((costs, m))
    ends, sums = np.empty((2, m), np.uint32), np.empty((2, bins + 2))
    seen = _Thresholds(np.empty((2, bins + 1)), np.empty((2, bins + 1)), np.empty((2, bins + 1)))
    for i in range(m):
        factor = per_unit / max(table[0, i], 1e-30)
        plane[0, i], plane[1, i] = table[1, i] * factor, table[2, i] * factor
    for q in range(costs):
        for i in range(m):
            weights[q, i] = table[3 + q, i] if table[0, i] > 0 else 0.0  # a sign's point is left to the boxes
    count, promise = 0, np.inf
    for axis in range(2):  # this term's coefficient is ±1, and the other's runs from -1 to 1
        start, failures, step = -1.0, 0, 6 * shortest
        while start < 1:
            step = max(min(step, 1 - start), 1e-9)
            slope, worst = start + step / 2, np.inf
            for q in range(costs):
                _histograms(plane[axis], plane[1 - axis], weights[q], slope, step / 2, ends, sums)
                worst = _judge(sums, q, room[q], seen)
            if worst <= 1 and not failures and 0.8 * worst * step > shortest:
                step *= 0.8 * worst
                continue
            for side in range(2 if worst <= 1 else 0):
                low, high, floor, sign = bins, -1, np.inf, 1 - 2 * side
                for k in range(bins + 1):
                    if seen.leads[side, k] <= 1:
                        low, high, floor = min(low, k), k, min(floor, seen.floors[side, k])
                        if seen.guesses[side, k] < promise:
                            promise, hint[0] = seen.guesses[side, k], sign * (bins / 2 - k + 0.01) / per_unit
                            hint[1 + axis], hint[2 - axis] = sign, sign * slope
                if high >= 0:
                    box, count = boxes[count], count + 1
                    box[0], box[3] = (
                        sign * (bins - low - high) / 2 / per_unit,
                        (high - low + 1) / 2 / per_unit,
                    )
                    box[1 + axis], box[4 + axis] = sign, 0.0
                    box[2 - axis], box[5 - axis], box[FLOOR] = sign * slope, step / 2, floor
            start, failures = start + step, (failures + 1) * (worst <= 1)
            growth = 1.3 if failures > 1 else 1.0 if failures else min(2.0, 0.85 * worst)
            step = max(shortest, step * growth)
    return count


@inner_summing
def _histograms(
    x: Singles, y: Singles, cost: Floats, slope: float, half: float, ends: NDArray[np.uint32], sums: Floats
) -> None:
    """For each bin, the cost of the points whose x + (slope ± half) × y has its cheaper end there or above.

    That is `sums[0]`, and `sums[1]` is the same for the dearer ends.
    """
    bins, cheap, dear = sums.shape[1] - 2, ends[0], ends[1]
    along, across = np.float32(slope), np.float32(half)
    shift, last = np.float32(bins / 2 + 1), np.float32(bins + 1)
    for i in range(len(x)):
        middle = x[i] + along * y[i] + shift
        # The slope's range, the rounding of 32 bits, and the threshold's place within its bin.
        radius = across * abs(y[i]) + np.float32(1e-6) * (abs(x[i]) + abs(y[i])) + np.float32(0.51)
        radius = radius if cost[i] < 0 else -radius
        cheap[i] = np.int32(min(max(middle + radius, np.float32(0)), last))
        dear[i] = np.int32(min(max(middle - radius, np.float32(0)), last))
    for k in range(bins + 2):
        sums[0, k] = sums[1, k] = 0.0
    for i in range(len(x)):
        sums[0, cheap[i]] += cost[i]
        sums[1, dear[i]] += cost[i]
    for k in range(bins, -1, -1):
        sums[0, k] += sums[0, k + 1]
        sums[1, k] += sums[1, k + 1]


@inner_summing
def _judge(sums: Floats, q: int, room: float, seen: _Thresholds) -> float:
    """Add cost q's histograms to what the earlier costs showed, and return the least lead so far."""
    (floors, leads, guesses), worst = seen, np.inf
    for side in range(2):
        total, sign, least = sums[0, 0] * side, 1 - 2 * side, sums[side]
        for k in range(leads.shape[1]):
            floor = total + sign * least[k + 1]
            doubt = abs(sums[1, k + 1] - sums[0, k + 1]) / 2 + 1e-12
            lead = 1 + (floor - room) / doubt
            guess = guesses[side, k] if lead < 0 else np.inf
            guesses[side, k] = guess if q else floor + doubt
            leads[side, k] = max(leads[side, k], lead) if q else lead
            floors[side, k] = floors[side, k] if q else floor
        for k in range(leads.shape[1]):
            worst = min(worst, leads[side, k])
    return worst
