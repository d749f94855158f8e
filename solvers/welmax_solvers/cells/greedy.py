"""A good choice of arms under any linear limits, quickly and with no proof."""

import numpy as np

from welmax_solvers.arrays import Floats, Ints
from welmax_solvers.monitor import Monitor

MAX_ROUNDS = 1000


def fill(gains: Floats, loads: Floats, limits: Floats, monitor: Monitor) -> Ints:
    """From the baseline, keep making the changes that fit, by gain for their load.

    `gains` is cells × arms and `loads` limits × cells × arms, both 0 for arm 0. A change that does not fit
    may do so later, once others have made room, as they do under parity.
    """
    cells = np.arange(len(gains))
    arms, room = np.zeros(len(gains), np.intp), np.maximum(limits, 0)
    for _ in range(MAX_ROUNDS):
        gain, load = gains - gains[cells, arms, None], loads - loads[:, cells, arms, None]
        fits = (gain > 0) & np.all(load <= room[:, None, None], axis=0)
        merit = np.where(fits, gain / load.max(axis=0, initial=1e-12), 0)
        movers = np.flatnonzero(fits.any(axis=1))
        if not len(movers):
            break
        movers = movers[np.argsort(-merit[movers].max(axis=1), kind="stable")]
        targets = merit[movers].argmax(axis=1)
        used = load[:, movers, targets].cumsum(axis=1)
        count = np.logical_and.accumulate(np.all(used <= room[:, None], axis=0)).sum()
        arms[movers[:count]], room = targets[:count], room - used[:, count - 1]
        if monitor.stopped():
            break
    return arms
