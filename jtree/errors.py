"""Every error that jtree raises on bad input. Each message says what to change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_Diagnosis = tuple[str, dict[Any, Any]]


class Error(Exception):
    """The base of all jtree errors."""


class ModelError(Error, ValueError):
    """A model, or an option for compiling one, is not valid."""


class FormatError(Error, ValueError):
    """A file cannot be read or written. `path` and `line` give the place, where known."""

    def __init__(self, cause: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        place = [part for part in (self.path, self.line and f"line {self.line}") if part]
        return f"{', '.join(place)}: {self.cause}" if place else self.cause


class EvidenceError(Error, ValueError):
    """A query names an unknown variable or state, or has an invalid argument."""


class ImpossibleEvidenceError(EvidenceError):
    """The evidence has probability exactly zero, so no posterior exists."""

    def __init__(self, cause: str | Callable[[], _Diagnosis], conflict: Any = ()) -> None:
        """`cause` is the message, or a call that finds the message and the conflict."""
        self._found = (cause, dict(conflict)) if isinstance(cause, str) else cause

    def _diagnosis(self) -> _Diagnosis:
        if callable(self._found):
            self._found = self._found()
        return self._found

    @property
    def conflict(self) -> dict[Any, Any]:
        """Findings that clash, as evidence. From a query, none of them can be spared."""
        return self._diagnosis()[1]

    @property
    def args(self) -> tuple[str]:  # type: ignore[override]
        return (str(self),)

    def __str__(self) -> str:
        return self._diagnosis()[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._diagnosis()


class TooLargeError(Error):
    """A job would pass a limit on memory, work or size."""


class PluginError(Error):
    """A backend or semiring is missing, broken, or cannot run the query."""
