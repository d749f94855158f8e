"""The command line. Its modules import what is slow inside the commands, so that each loads only what it uses."""

import gc
import io
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Imports make a great many objects that stay for good, and the work makes few, so collect seldom.
    gc.set_threshold(100_000)
    from welmax.cli.app import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Labels must survive a pipe in any locale.
    # Ending by an exception lets a half-written temporary file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = run(sys.argv[1:])
    gc.freeze()  # Otherwise Python would take every module apart before it exits.
    sys.exit(status)
