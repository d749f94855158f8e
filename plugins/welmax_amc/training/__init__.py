"""Adversarial Monte Carlo meta-learning: the game, and runs of it."""

from welmax_amc.training.adversary import worst_case
from welmax_amc.training.game import Game
from welmax_amc.training.run import Progress, train
from welmax_amc.training.settings import Settings, Shape

__all__ = ["Game", "Progress", "Settings", "Shape", "train", "worst_case"]
