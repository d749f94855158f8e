"""A constraint whose loads are whole multiples of one unit counts heads, so its limit can be rounded down."""

import numpy as np

from welmax_solvers.arrays import Floats


def in_whole_units(loads: Floats, limit: float) -> tuple[Floats, float, float]:
    """The loads and the limit as exact counts, and their unit; or as they were, with a unit of 1."""
    sizes = np.abs(loads)
    if not sizes.any():
        return loads, limit, 1.0
    unit = float(sizes.compress(sizes.ravel() > 0).min())
    counts = np.rint(loads / unit)
    if sizes.sum() / unit < 2**53 and (np.abs(counts * unit - loads) <= 1e-14 * sizes).all():
        return counts, float(np.floor(limit / unit)), unit
    return loads, limit, 1.0


def tight_limits(loads: Floats, limits: Floats) -> Floats:
    """The lowest limits that the same assignments meet. Bounds from prices need them to be exact."""
    counted = (in_whole_units(load, limit) for load, limit in zip(loads, limits, strict=True))
    return np.array([limit * unit for _, limit, unit in counted])
