"""One arm for each cell under one linear limit: the multiple-choice knapsack, with real numbers of any sign.

At any price p >= 0, a choice within the limit is worth at most `ceiling(p) - its losses`, where a cell's
loss is how far its arm falls short of the best in `gains - p * loads`. At the best price few cells have a
second arm whose loss fits in the gap, and a dynamic programme over just those closes it.
"""

import math
from dataclasses import dataclass

import numpy as np

from welmax_solvers.arrays import Floats, Ints
from welmax_solvers.monitor import Monitor

MAX_STATES = 20_000_000
"""Partial choices to hold, in all. Only gains almost proportional to loads come near it."""


@dataclass(frozen=True)
class Packing:
    arms: Ints | None
    """None if no choice meets the limit."""
    bound: float
    finished: bool = True


def pack(gains: Floats, loads: Floats, limit: float, tolerance: float, monitor: Monitor) -> Packing:
    """The best choice, to within `tolerance`. `gains` and `loads` are cells × arms."""
    price, arms = best_price(gains, loads, limit, tolerance)
    if arms is None:
        return Packing(None, -math.inf)
    if np.array_equal(arms, best_arms(gains, tolerance)):
        return Packing(arms, gains.max(axis=1).sum())
    return _close_gap(gains, loads, limit, arms, price, tolerance, monitor)


def best_price(gains: Floats, loads: Floats, limit: float, tolerance: float) -> tuple[float, Ints | None]:
    """The price with the lowest ceiling, and a choice within the limit that loses nothing at it, if any fits."""
    cells = np.arange(len(gains))
    heavy = best_arms(gains, tolerance)
    if loads[cells, heavy].sum() <= limit:
        return 0.0, heavy
    light = np.where(loads == loads.min(axis=1, keepdims=True), gains, -np.inf).argmax(axis=1)
    if loads[cells, light].sum() > limit:
        return 0.0, None

    # The best price is where a choice over the limit and one within it tie, and none beats them.
    while True:
        extra = loads[cells, heavy] - loads[cells, light]
        price = max(0.0, float((gains[cells, heavy] - gains[cells, light]).sum() / extra.sum()))
        priced = gains - price * loads
        middle = priced.argmax(axis=1)
        no_gain = (priced[cells, middle] - priced[cells, light]).sum() <= tolerance
        if no_gain or np.array_equal(middle, heavy):
            # Many cells may tie at this price. Filling the room with them leaves less than one to settle.
            tied = np.flatnonzero(extra > 0)
            fitting = tied[extra[tied].cumsum() <= limit - loads[cells, light].sum()]
            light[fitting] = heavy[fitting]
            return price, light
        heavy, light = (middle, light) if loads[cells, middle].sum() > limit else (heavy, middle)


def best_arms(gains: Floats, tolerance: float) -> Ints:
    """Each cell's first best arm, so that rounding never turns a tie with the baseline into a treatment."""
    near_best = gains >= gains.max(axis=1, keepdims=True) - tolerance / len(gains)
    return np.asarray(near_best.argmax(axis=1), dtype=np.intp)


def _close_gap(
    gains: Floats, loads: Floats, limit: float, base: Ints, price: float, tolerance: float, monitor: Monitor
) -> Packing:
    """Search changes to `base`, a choice within the limit, cell by cell in order of their least loss."""
    cells = np.arange(len(gains))
    worth, room = gains[cells, base].sum(), limit - loads[cells, base].sum()
    gains, loads = gains - gains[cells, base, None], loads - loads[cells, base, None]
    # An arm that is neither better nor lighter than the base's is never needed.
    losses = np.where((gains > 0) | (loads < 0), price * loads - gains, np.inf)
    least = losses.min(axis=1)
    ceiling = price * room - np.minimum(least, 0).sum()  # the sum is rounding error only
    order = _search_order(
        np.floor(np.maximum(least, 0) / (tolerance or 1)), loads[cells, losses.argmin(axis=1)]
    )

    gain, load, alive = np.zeros(1), np.zeros(1), np.zeros(1, np.intp)
    trail: list[Ints] = []
    best, best_at, held, finished = 0.0, (0, 0), 0, True
    for cell in order:
        # Each state was tried as it stands, so to improve it must change a cell, and lose at least this.
        hopeful = ceiling - (price * load - gain) - max(least[cell], 0) > best + tolerance
        gain, load, alive = gain[hopeful], load[hopeful], alive[hopeful]
        if not len(gain):
            break
        arms = np.append(base[cell], np.flatnonzero(ceiling - losses[cell] > best + tolerance))
        held += len(gain) * len(arms)
        if held > MAX_STATES or monitor.stopped():
            finished = False
            break
        source = (alive + (arms[:, None] << 32)).ravel()
        gain, load = (gain + gains[cell, arms, None]).ravel(), (load + loads[cell, arms, None]).ravel()
        front = _undominated(gain, load)
        gain, load, alive = gain[front], load[front], np.arange(len(front))
        trail.append(source[front])
        fits = int(np.searchsorted(load, room, side="right")) - 1
        if fits >= 0 and gain[fits] > best:
            best, best_at = gain[fits], (len(trail), fits)

    chosen, (steps, state) = base.copy(), best_at
    for step in reversed(range(steps)):
        chosen[order[step]], state = divmod(int(trail[step][state]), 1 << 32)
    return Packing(chosen, worth + (best + 2 * tolerance if finished else ceiling), finished)


def _search_order(loss: Floats, load: Floats) -> Ints:
    """By loss. Among ties, cells of each load take turns, so that an exact fit is found early."""
    order: Ints = np.lexsort((load, loss))
    loss, load, place = loss[order], load[order], np.arange(len(order))
    opens = np.append(True, (loss[1:] != loss[:-1]) | (load[1:] != load[:-1]))
    turn = place - np.maximum.accumulate(place * opens)
    return order[np.lexsort((turn, loss))]


def _undominated(gain: Floats, load: Floats) -> Ints:
    """The states that no lighter one matches, by rising load and so by rising gain."""
    order = np.argsort(load, kind="stable")
    order = order[np.append(True, gain[order[1:]] > np.maximum.accumulate(gain[order])[:-1])]
    front: Ints = order[np.append(load[order[1:]] > load[order[:-1]], True)]
    return front
