"""Finding plugins. One that is broken is reported, and never stops the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import pluggy

from jtree.contract.backend import BaseBackend
from jtree.contract.semiring import Semiring
from jtree.domain.labels import nearest
from jtree.errors import PluginError

CONTRACT = 1
"""The version of the plugin contract. A plugin states the one it targets as `jtree_contract`."""

hookimpl = pluggy.HookimplMarker("jtree")
_hookspec = pluggy.HookspecMarker("jtree")

T = TypeVar("T")


class Hooks:
    """What a plugin may implement."""

    @_hookspec
    def jtree_backends(self) -> Iterable[BaseBackend] | None:
        """The backends that the plugin adds."""

    @_hookspec
    def jtree_semirings(self) -> Iterable[Semiring] | None:
        """The semirings that the plugin adds."""


class PluginStatus(NamedTuple):
    """What a plugin adds, or why it was left out."""

    name: str
    backends: tuple[str, ...] = ()
    semirings: tuple[str, ...] = ()
    error: str | None = None


class Registry:
    """The plugins of this process. A plugin is added whole or not at all."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("jtree")
        self._manager.add_hookspecs(Hooks)
        self.backends: dict[str, BaseBackend] = {}
        self.semirings: dict[str, Semiring] = {}
        self.statuses: list[PluginStatus] = []

    def load(self, name: str, importer: Callable[[], object]) -> None:
        """Import and add a plugin, keeping its error if either fails."""
        try:
            self.add(name, importer())
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, PluginError) else f"{type(error).__name__}: "
            self.statuses.append(PluginStatus(name, error=f"{kind}{error}"))

    def add(self, name: str, plugin: object) -> None:
        contract = getattr(plugin, "jtree_contract", CONTRACT)
        if contract != CONTRACT:
            raise PluginError(f"it targets plugin contract {contract}, and this is {CONTRACT}")
        if self._manager.has_plugin(name) or self._manager.is_registered(plugin):
            raise PluginError(f"a plugin named {name!r} is already registered")
        if not any(self._manager.parse_hookimpl_opts(plugin, member) for member in dir(plugin)):
            raise PluginError(
                f"plugin {name!r} offers nothing; it must be an instance of Backend or Semiring, "
                "or have jtree_backends or jtree_semirings marked with @jtree.plugin.hookimpl"
            )
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
            backends = self._offers(plugin, "jtree_backends", BaseBackend, self.backends)
            semirings = self._offers(plugin, "jtree_semirings", Semiring, self.semirings)
        except BaseException:
            self._manager.unregister(plugin, name)
            raise
        self.backends.update(backends)
        self.semirings.update(semirings)
        self.statuses.append(PluginStatus(name, tuple(backends), tuple(semirings)))

    def remove(self, name: str) -> None:
        status = next((s for s in self.statuses if s.name == name and not s.error), None)
        if status is None:
            raise PluginError(f"no plugin is named {name!r}")
        self._manager.unregister(name=name)
        self.statuses.remove(status)
        for backend in status.backends:
            del self.backends[backend]
        for semiring in status.semirings:
            del self.semirings[semiring]

    def _offers(self, plugin: object, hook: str, kind: type, used: Mapping[str, Any]) -> Any:
        others = self._manager.get_plugins() - {plugin}
        offers: dict[str, Any] = {}
        noun = kind.__name__.removeprefix("Base")
        for items in self._manager.subset_hook_caller(hook, others)():
            for item in items:
                if not isinstance(item, kind):
                    raise PluginError(f"{hook} gave {item!r}, which is not a {noun}")
                if not isinstance(name := getattr(item, "name", None), str):
                    raise PluginError(f"the {noun.lower()} {item!r} has no name")
                if name in used or name in offers or name == "auto":
                    raise PluginError(f"the {noun.lower()} name {name!r} is already used")
                offers[name] = item
        return offers


@cache
def registry() -> Registry:
    """The registry, with the installed plugins. The built-in ones get their names first."""
    found = Registry()
    points = entry_points(group="jtree")
    for point in sorted(points, key=lambda p: (p.module.split(".")[0] != "jtree_plugins", p.name)):
        found.load(point.name, point.load)
    return found


class _Single(SimpleNamespace):
    """A plugin that offers one backend or semiring."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def register(plugin: object, name: str | None = None) -> str:
    """Add a `Backend`, a `Semiring`, or any object with hooks. Returns the plugin's name.

    >>> class Mine(type(backends()["dense"])):
    ...     name = "mine"
    >>> name = register(Mine())
    >>> "mine" in backends()
    True
    >>> unregister(name)
    """
    if isinstance(plugin, BaseBackend | Semiring):
        item, name = plugin, name or getattr(plugin, "name", None)
        hook = "jtree_backends" if isinstance(item, BaseBackend) else "jtree_semirings"
        plugin = _Single(**{hook: hookimpl(lambda: [item])})
    name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
    try:
        registry().add(name, plugin)
    except pluggy.PluginValidationError as error:
        raise PluginError(f"plugin {name!r} does not fit the hooks: {error}") from error
    return name


def unregister(name: str) -> None:
    """Remove a plugin. Models that were compiled for its backends keep them.

    `name` is the one that `register` returned.

    >>> class Mine(type(backends()["dense"])):
    ...     name = "mine"
    >>> unregister(register(Mine()))
    >>> "mine" in backends()
    False
    """
    registry().remove(name)


def backends() -> Mapping[str, BaseBackend]:
    """The registered backends, by name.

    >>> "dense" in backends()
    True
    """
    return MappingProxyType(registry().backends)


def semirings() -> Mapping[str, Semiring]:
    """The registered semirings, by name.

    >>> "count" in semirings()
    True
    """
    return MappingProxyType(registry().semirings)


def plugins() -> list[PluginStatus]:
    """Every plugin that was found, with the error of each that is broken.

    >>> len(plugins()) > 0
    True
    """
    return list(registry().statuses)


def look_up(name: str, among: Mapping[str, T], kind: str) -> T:
    """A backend or semiring by name. The error tells of broken plugins, which may explain it."""
    if isinstance(name, str) and name in among:
        return among[name]
    broken = "".join(f"; plugin {s.name!r} failed: {s.error}" for s in plugins() if s.error)
    raise PluginError(f"no {kind} is named {name!r}; {nearest(name, among)}{broken}")
