"""The benchmark's end of a fork server."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import cloudpickle

from welmax.bench.job import Job, Row
from welmax.contract.policy_class import PolicyClass
from welmax.contract.solver import Solver
from welmax.errors import InputError

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
STANDARD_ERROR = 2


class Server:
    """One for each solver, so that no solver's libraries meet another's. It starts on first use.

    It is a plain subprocess, not a multiprocessing one, so the user's script is never imported again.
    """

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run(self, job: Job) -> Row:
        self._running = self._running or _start(job.threads)
        _, connection = self._running
        try:
            connection.send(job)
            return dict(connection.recv())
        except (EOFError, ConnectionError):
            self.close()
            return {"status": "crashed", "note": "Its fork server ended; see the standard error."}

    def close(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            connection.close()
            # Hanging up ends any run at once, so a server that lingers is only importing.
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            process.kill()
            process.wait()


def pack(policy_class: PolicyClass, solver: Solver, constraints: tuple[object, ...]) -> bytes:
    """Classes from a script, a notebook or a file loaded by its path travel by value."""
    kinds = [policy_class.rule, *map(type, (policy_class, solver, *constraints))]
    homes = {base.__module__ for kind in kinds for base in kind.__mro__}
    homes -= cloudpickle.list_registry_pickle_by_value()
    loose = [sys.modules[name] for name in homes & sys.modules.keys() if not _importable(name)]
    for module in loose:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps((policy_class, solver, constraints)))
    except Exception as error:
        raise InputError(
            f"The solver {solver.name!r} cannot be sent to another process ({error}). "
            "Create locks, files and connections inside its `solve`."
        ) from error
    finally:
        for module in loose:
            cloudpickle.unregister_pickle_by_value(module)


def _importable(module: str) -> bool:
    """Whether a fresh process would find this very module under its name."""
    package = module.partition(".")[0]
    found = next(filter(None, (finder.find_spec(package, None) for finder in sys.meta_path)), None)
    loaded = getattr(sys.modules.get(package), "__spec__", None)
    return found is not None and loaded is not None and found.origin == loaded.origin


def _start(threads: int) -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    settings = dict.fromkeys(THREAD_SETTINGS, str(threads)) | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        # Importing a module can start numba's threads, and its OpenMP layer then ends every fork.
        "NUMBA_THREADING_LAYER": "forksafe",
    }
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from welmax.bench.server import serve; serve({theirs.fileno()})"],
            stdin=subprocess.DEVNULL,
            stdout=STANDARD_ERROR,
            env=os.environ | settings,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    return process, ours
