"""Judging an estimator. The Nature that it trained with is no judge: it has learned to answer that one."""

from typing import cast

from welmax_amc.nature import Prior
from welmax_amc.networks import Network
from welmax_amc.training.game import Game
from welmax_amc.training.settings import Settings, Shape


def worst_case(network: Network, prior: Prior, shape: Shape, *, steps: int = 200, seed: int = 0) -> Prior:
    """A copy of `prior`, trained afresh to raise the risk of `network`, which stays as it is."""
    settings = Settings(shapes=(shape,), warm_up=0, fixed_share=0, seed=seed)
    game = Game(network, [prior], settings, next(network.parameters()).device)
    game.ascent.param_groups[0]["lr"] = 1e-2
    for number in range(steps):
        game.play(game.draw_round(number, progress=1), [game.ascent])
    return cast(Prior, game.nature[0])
