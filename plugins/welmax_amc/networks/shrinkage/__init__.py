"""The default architecture: ridge regressions on an adaptive additive basis, with learned penalties."""

from welmax_amc.networks.shrinkage.network import AdditiveFit, ShrinkageNetwork

__all__ = ["AdditiveFit", "ShrinkageNetwork"]
