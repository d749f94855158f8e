"""A constraint whose loads are whole multiples of one unit counts heads, so its limit can be rounded down."""

import numpy as np

from welmax_solvers.arrays import Floats


def in_whole_units(loads: Floats, limit: float) -> tuple[Floats, float, float]:
    """The loads and the limit as exact counts, and their unit; or as they were, with a unit of 1."""
    if not loads.any():
        return loads, limit, 1.0
    unit = float(np.abs(loads[loads != 0]).min())
    counts = np.rint(loads / unit)
    if np.abs(counts).sum() < 2**53 and np.allclose(counts * unit, loads, rtol=1e-14, atol=0):
        return counts, float(np.floor(limit / unit)), unit
    return loads, limit, 1.0


def tight_limits(loads: Floats, limits: Floats) -> Floats:
    """The lowest limits that the same assignments meet. Bounds from prices need them to be exact."""
    counted = (in_whole_units(load, limit) for load, limit in zip(loads, limits, strict=True))
    return np.array([limit * unit for _, limit, unit in counted])
