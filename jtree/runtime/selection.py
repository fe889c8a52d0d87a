"""Which backend runs a query, and what happens when it cannot start."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TypeVar

from jtree.contract import BaseBackend
from jtree.contract.registry import backends, look_up
from jtree.errors import PluginError

T = TypeVar("T")

_broken: dict[int, BaseBackend] = {}
"""By identity, the backends that failed to prepare. `auto` passes over them from then on."""


class DeclinedError(PluginError):
    """No backend takes the query. That is no fault of theirs."""


def choose_backend(
    wanted: str | BaseBackend,
    seconds: Callable[[BaseBackend], float],
    objection: Callable[[BaseBackend], str | None],
) -> BaseBackend:
    """The backend that is wanted; for "auto", the fastest that has no objection."""
    if isinstance(wanted, BaseBackend):
        candidates = [wanted]
    elif wanted == "auto":
        candidates = [backend for backend in backends().values() if not is_broken(backend)]
    else:
        candidates = [look_up(wanted, backends(), "backend")]
    reasons = []
    for backend in sorted(candidates, key=seconds):
        if (reason := objection(backend)) is None:
            return backend
        reasons.append(f"backend {backend.name!r} cannot run this query: {reason}")
    raise DeclinedError("; ".join(reasons) or "no working backend is installed")


def is_broken(backend: BaseBackend) -> bool:
    return id(backend) in _broken


def attempt(wanted: str | BaseBackend, backend: BaseBackend, prepare: Callable[[], T]) -> T | None:
    """What `prepare` returns. If it fails under "auto", None: the caller then chooses again."""
    try:
        return prepare()
    except (PluginError, ImportError) as error:
        if wanted != "auto":
            raise
        _broken[id(backend)] = backend
        warnings.warn(f"going on without the backend {backend.name!r}: {error}", stacklevel=2)
        return None
