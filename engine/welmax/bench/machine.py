"""Where and with what a run was made."""

import functools
import platform
import re
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

import psutil
from joblib import cpu_count


@functools.cache
def machine() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    processor = model[1] if model else platform.machine()
    memory = psutil.virtual_memory().total / 1e9
    return f"{processor}, {cpu_count()} cores, {memory:.0f} GB, {platform.system()}"


def versions(modules: Iterable[str]) -> str:
    """Python, welmax, and every installed package that these modules belong to."""
    tops = {name.partition(".")[0] for name in modules}
    packages = sorted({package for top in tops for package in _packages().get(top, ())} | {"welmax"})
    return ", ".join([f"python {platform.python_version()}", *(f"{p} {version(p)}" for p in packages)])


version = functools.cache(metadata.version)


@functools.cache
def _packages() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()
