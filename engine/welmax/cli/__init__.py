"""The command line. Its modules import what is slow inside the commands, so that `--help` is quick."""

from welmax.cli.app import main

__all__ = ["main"]
