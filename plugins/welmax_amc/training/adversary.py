"""Judging an estimator. The Nature that it trained with is no judge: it has learned to answer that one."""

from typing import cast

import welmax as wm
from welmax_amc.nature import Prior
from welmax_amc.networks import Network, load_network
from welmax_amc.networks.storage import FilePath
from welmax_amc.training.game import Game
from welmax_amc.training.settings import Settings, Shape

RATE = 1e-2


def worst_case(
    network: Network | FilePath, prior: Prior, shape: Shape, *, steps: int = 200, seed: int = 0
) -> Prior:
    """A copy of `prior`, trained afresh to raise the risk of `network`: a weights file or a trained network.

    The network stays as it is. The work is done on its device, which for a file is the CPU.
    """
    if not any(parameter.requires_grad for parameter in prior.parameters()):
        raise wm.InputError("This prior has no parameters for Nature to move. Give it some, say by Controls.")
    network = network if isinstance(network, Network) else load_network(network)
    settings = Settings(shapes=(shape,), nature_rate=RATE, warm_up=0, fixed_share=0, seed=seed)
    game = Game(network, [prior], settings, next(network.parameters()).device)
    for number in range(steps):
        game.play(game.draw_round(number, progress=1), [game.ascent])
    return cast(Prior, game.nature[0])
