"""A solver's fork server. It forks each run, watches it, and kills it at the caps.

The server never runs a solver: thread pools (OpenMP, HiGHS) do not survive a fork. It only imports
what earlier runs imported, which is most of a start-up's cost.
"""

import importlib
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

import psutil

from welmax.bench.job import MEGABYTE, Job, Row, crash
from welmax.bench.trial import run_trial

POLL_SECONDS = 0.1
WARM_UP_ALLOWANCE = 5.0


def serve(descriptor: int) -> None:
    """Answer jobs until the benchmark hangs up, as it also does by dying."""
    client = Connection(descriptor)
    modules: list[str] = []
    with suppress(EOFError, ConnectionError):
        while True:
            job = client.recv()
            for name in modules:
                with suppress(Exception):
                    importlib.import_module(name)
            run = _Run(job, client)
            row = run.supervise()
            modules = [name for name in run.modules if name not in sys.modules]
            client.send(row | {"trace": run.trace, "imported": run.modules})


class _Run:
    def __init__(self, job: Job, client: Connection) -> None:
        self.job, self.client = job, client
        self.modules: list[str] = []
        self.trace: list[tuple[float, float, float]] = []
        self.started: float | None = None
        # Resident bytes: when the clock started, at most since, and at most in the processes that it started.
        self.held = self.peak = self.helpers_peak = 0
        self.messages, sender = Pipe(duplex=False)
        self.pid = os.fork()
        if not self.pid:
            client.close()
            _become_trial(job, sender)
        sender.close()
        os.setpgid(self.pid, self.pid)

    def supervise(self) -> Row:
        try:
            row = self._watch()
        finally:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            _, status = os.waitpid(self.pid, 0)
            self.messages.close()
        if row is None:
            code = os.waitstatus_to_exitcode(status)
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            row = self._cut_short("crashed", f"Its process ended ({cause})")
        if "peak_mb" in row:
            # The run knows its own peak exactly; polling adds the processes that it started.
            row["peak_mb"] += self.helpers_peak / MEGABYTE
        elif self.started is not None:
            row["peak_mb"] = (self.peak - self.held) / MEGABYTE
        return row

    def _watch(self) -> Row | None:
        """The run's row, or None if it died without one."""
        job, process = self.job, psutil.Process(self.pid)
        polled = time.monotonic()
        deadline = polled + job.kill_after + WARM_UP_ALLOWANCE
        while True:
            ready = wait([self.client, self.messages], POLL_SECONDS)
            now = time.monotonic()
            if self.client in ready:
                raise EOFError
            if ready:
                try:
                    kind, content = self.messages.recv()
                except (EOFError, OSError):
                    return None
                match kind:
                    case "busy":
                        deadline = now + job.kill_after + WARM_UP_ALLOWANCE
                    case "modules":
                        self.modules = content
                    case "started":
                        self.started, deadline = now, now + job.kill_after
                        self.held, self.peak, self.helpers_peak, self.trace = content, content, 0, []
                    case "progress":
                        self.trace.append(content)
                    case "done":
                        return dict(content)
            elif process.status() == psutil.STATUS_ZOMBIE and not self.messages.poll():
                return None  # A process that it started still holds the pipe.
            if now > deadline:
                return self._cut_short("killed: time", f"It ignored the limit of {job.time_limit:g} s")
            if now - polled >= POLL_SECONDS:
                polled, helpers = now, _resident_bytes(process.children(recursive=True))
                self.helpers_peak = max(self.helpers_peak, helpers)
                self.peak = max(self.peak, _resident_bytes([process]) + helpers)
                if self.peak > job.memory_limit * MEGABYTE:
                    return self._cut_short("killed: memory", f"It needed over {job.memory_limit:,g} MB")

    def _cut_short(self, status: str, cause: str) -> Row:
        if self.started is None:
            return {"status": status, "note": f"{cause} in the warm-up."}
        seconds = time.monotonic() - self.started
        return {"status": status, "note": f"{cause}.", "seconds": seconds, "total_seconds": seconds}


def _become_trial(job: Job, sender: Connection) -> NoReturn:
    lock = threading.Lock()

    def send(kind: str, content: Any) -> None:
        with lock:
            sender.send((kind, content))

    try:
        # A group of its own, so that a kill also reaches whatever the solver starts.
        os.setpgid(0, 0)
        run_trial(job, send)
    except BaseException as error:
        send("done", crash(error))
    finally:
        os._exit(0)


def _resident_bytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total
