"""Every error that welmax raises, and the helpers that word them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class WelmaxError(Exception):
    """The base of every welmax error."""


class InputError(WelmaxError, ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class InfeasibleError(InputError):
    """No rule of the class meets the constraints."""


class PluginError(WelmaxError):
    """A plugin is absent, clashes with another, or broke its contract."""


class MissingExtraError(WelmaxError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}, which is not installed. In the welmax folder, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote a few items for a message."""
    quoted = [repr(item) for item in items]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest suggested."""
    by_text = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    hint = (
        f"Did you mean {by_text[nearest[0]]!r}?" if nearest else f"Choose from {listing(by_text.values())}."
    )
    return InputError(f"There is no {what} {name!r}. {hint}")
