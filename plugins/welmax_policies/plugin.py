"""The entry point."""

import welmax as wm
from welmax_policies import Cells, Constant, Linear, Tree
from welmax_policies.peers.textbook import TextbookMilp
from welmax_policies.peers.trees import ConTree, EconML, STreeD


@wm.hookimpl
def welmax_policy_classes() -> list[type[wm.PolicyClass]]:
    return [Constant, Tree, Linear, Cells]


@wm.hookimpl
def welmax_solvers() -> dict[str, list[wm.Solver]]:
    return {Tree.name: [ConTree(), STreeD(), EconML()], Linear.name: [TextbookMilp()]}
