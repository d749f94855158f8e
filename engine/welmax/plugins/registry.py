"""What the installed plugins offer, and who offered it."""

import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pluggy

from welmax.contract.learner import Learner
from welmax.contract.policy_class import PolicyClass
from welmax.contract.solver import Solver
from welmax.errors import PluginError, unknown
from welmax.plugins import hooks

if TYPE_CHECKING:
    import typer

T = TypeVar("T")

BUILT_IN = "welmax"


@dataclass(frozen=True)
class Origin:
    plugin: str
    package: str
    version: str

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


@dataclass(frozen=True)
class Offer(Generic[T]):
    name: str
    item: T
    origin: Origin


class Registry:
    """A plugin that fails is recorded in `failures`, and stops nothing else."""

    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.failures: dict[Origin, str] = {}
        self._manager = pluggy.PluginManager("welmax")
        self._manager.add_hookspecs(hooks)
        self._origins: dict[object, Origin] = {}
        for entry in sorted(entry_points, key=lambda entry: (_origin(entry).package != BUILT_IN, entry)):
            self._load(entry)
        self.classes = self._named("welmax_policy_classes", PolicyClass)
        self.learners = self._named("welmax_learners", Learner)

    def policy_class(self, name: str) -> Offer[type[PolicyClass]]:
        return only("policy class", name, self.classes)

    def learner(self, name: str) -> Learner:
        learner: Learner = only("outcome model", name, self.learners).item()
        return learner

    def built_in_classes(self) -> list[type[PolicyClass]]:
        return [offer.item for offer in self.classes if offer.origin.package == BUILT_IN]

    def origin(self, kind: type[PolicyClass]) -> Origin | None:
        return next((offer.origin for offer in self.classes if offer.item is kind), None)

    def solvers(self, kind: type[PolicyClass]) -> list[Offer[Solver]]:
        """The class's own solvers in its order, then those that other plugins add."""
        origin = self.origin(kind) or Origin(kind.__module__, kind.__module__, "(not installed)")
        return [Offer(solver.name, solver, origin) for solver in kind.solvers] + [
            offer for class_name, offer in self._added_solvers if class_name == kind.name
        ]

    def commands(self) -> "list[Offer[typer.Typer]]":
        return self._collect(
            "welmax_commands", lambda apps, origin: [Offer(app.info.name, app, origin) for app in apps]
        )

    @functools.cached_property
    def _added_solvers(self) -> list[tuple[str, Offer[Solver]]]:
        return self._collect(
            "welmax_solvers",
            lambda added, origin: [(key, Offer(s.name, s, origin)) for key in added for s in added[key]],
        )

    def _load(self, entry: metadata.EntryPoint) -> None:
        origin, plugin = _origin(entry), None
        try:
            plugin = entry.load()
            self._manager.register(plugin, name=f"{origin.package}:{origin.plugin}")
            self._manager.check_pending()
            self._origins[plugin] = origin
        except (Exception, SystemExit) as error:
            if plugin is not None and plugin not in self._origins and self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            self._fail(origin, error)

    def _named(self, hook: str, base: type) -> list[Offer[Any]]:
        def offers(kinds: Iterable[Any], origin: Origin) -> Iterator[Offer[Any]]:
            for kind in kinds:
                if not (isinstance(kind, type) and issubclass(kind, base)):
                    raise TypeError(f"{hook} must return subclasses of wm.{base.__name__}, not {kind!r}")
                yield Offer(kind.name, kind, origin)  # type: ignore[attr-defined]

        return self._collect(hook, offers)

    def _collect(self, hook: str, read: Any) -> list[Any]:
        # One plugin at a time, so that each answer has an origin and a failure stays its own.
        found = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            origin = self._origins[implementation.plugin]
            try:
                found += list(read(implementation.function(), origin))
            except Exception as error:
                self._fail(origin, error)
        return found

    def _fail(self, origin: Origin, error: BaseException) -> None:
        self.failures[origin] = reason = f"{type(error).__name__}: {error}"
        logging.getLogger("welmax").warning("The plugin %r of %s failed: %s", origin.plugin, origin, reason)


def only(what: str, name: str, offers: Iterable[Offer[T]]) -> Offer[T]:
    """The one offer with this name."""
    offers = list(offers)
    matches = [offer for offer in offers if offer.name == name]
    if not matches:
        raise unknown(what, name, [offer.name for offer in offers])
    if len(matches) > 1:
        origins = " and ".join(str(offer.origin) for offer in matches)
        raise PluginError(f"The {what} {name!r} is claimed by {origins}. Uninstall or rename one.")
    return matches[0]


def _origin(entry: metadata.EntryPoint) -> Origin:
    return Origin(entry.name, *((entry.dist.name, entry.dist.version) if entry.dist else (entry.module, "")))


@functools.cache
def registry() -> Registry:
    return Registry(metadata.entry_points(group="welmax"))
