"""What this package adds to welmax. It loads with every command, so it must not import torch."""

import typer

import welmax as wm
from welmax_amc.commands import app
from welmax_amc.learner import AMCLearner


@wm.hookimpl
def welmax_learners() -> list[type[wm.Learner]]:
    return [AMCLearner]


@wm.hookimpl
def welmax_commands() -> list[typer.Typer]:
    return [app]
