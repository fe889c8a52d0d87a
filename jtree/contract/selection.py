"""Which backend runs a query."""

from __future__ import annotations

from collections.abc import Callable

from jtree.contract.backend import BaseBackend
from jtree.contract.registry import backends, look_up
from jtree.errors import PluginError


def choose_backend(
    name: str,
    seconds: Callable[[BaseBackend], float],
    objection: Callable[[BaseBackend], str | None],
) -> BaseBackend:
    """The backend of that name; for "auto", the fastest that has no objection."""
    named = backends().values() if name == "auto" else [look_up(name, backends(), "backend")]
    reasons = []
    for backend in sorted(named, key=seconds):
        if (reason := objection(backend)) is None:
            return backend
        reasons.append(f"backend {backend.name!r} cannot run this query: {reason}")
    raise PluginError("; ".join(reasons) or "no backend is installed")
