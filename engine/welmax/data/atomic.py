"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from welmax.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same suffixes, that replaces `path` if the block succeeds."""
    with _temporary_beside(path) as (temporary, target):
        yield temporary
        temporary.replace(target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now if `atomic_write` would fail later for want of a folder or of permission."""
    with _temporary_beside(path):
        pass


@contextmanager
def _temporary_beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    try:
        target = Path(path).expanduser().resolve()
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError("it is a folder, a device or a read-only file")
        temporary = target.with_name(f".{uuid.uuid4().hex[:8]}-{Path(path).name}")
        temporary.touch()
        try:
            if target.exists():
                shutil.copymode(target, temporary)  # A private file stays private.
            yield temporary, target
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error
