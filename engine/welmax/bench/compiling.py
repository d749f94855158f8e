"""Telling start-up work (imports, compilation) from solving."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from welmax.bench.job import Send


class Compiler(event.Listener):  # type: ignore[misc]
    """Follows numba's compiler lock, which is held to compile a kernel and to load a cached one."""

    def __init__(self) -> None:
        self.depth = 0
        self.seconds = 0.0
        self._since = 0.0

    def on_start(self, _: object) -> None:
        if not self.depth:
            self._since = time.perf_counter()
        self.depth += 1

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.perf_counter() - self._since


@contextmanager
def compiling() -> Iterator[Compiler]:
    with event.install_listener("numba:compiler_lock", Compiler()) as compiler:
        yield compiler


@contextmanager
def busy_signals(send: Send) -> Iterator[None]:
    """Keep saying so while modules are imported or kernels compiled, so that neither is taken for a hang."""
    finished = threading.Event()

    def watch() -> None:
        modules = len(sys.modules)
        while not finished.wait(0.2):
            if compiler.depth or len(sys.modules) != modules:
                modules = len(sys.modules)
                send("busy", None)

    with compiling() as compiler:
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
