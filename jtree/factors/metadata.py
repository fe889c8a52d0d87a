"""What a model knows beside its probabilities: titles, comments, positions and the like."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, TypeAlias

from jtree.domain.labels import Label, nearest
from jtree.errors import ModelError

Entries: TypeAlias = dict[Label | None, dict[str, Any]]
"""The dict of each variable that has one, and under None the model's own."""

_IMMUTABLE = frozenset([str, bytes, int, float, bool, type(None)])


class UnknownVariableError(ModelError, KeyError):
    """A `KeyError` too, as a mapping must raise."""

    __str__ = ModelError.__str__


class Metadata(Mapping[Label, dict[str, Any]]):
    """A dict for each variable, to read and to change, and one for the whole `model`.

    | Key | Value |
    |---|---|
    | "title", "comment" | text |
    | "position" | (x, y) of the node's centre, in pixels, with y growing downwards |
    | "state_titles" | a text for each state, "" for none: a list, or a mapping by state |
    | "experience" | the cases that a CPT row is worth: one number, or an array over the parents |
    | "deterministic" | whether to save the node as a function, in a format that has them |
    | a format's name | what that format needs to write its file back unchanged |

    >>> from jtree import BayesNet
    >>> net = BayesNet()
    >>> net.add_variable("bp", ["low", "high"])
    >>> net.metadata["bp"]["title"] = "Blood pressure"
    >>> net.metadata.model["comment"] = "A first draft"
    >>> net.copy().metadata["bp"]
    {'title': 'Blood pressure'}
    """

    def __init__(self, variables: Mapping[Label, object], entries: Entries) -> None:
        self._variables, self._entries = variables, entries

    @property
    def model(self) -> dict[str, Any]:
        """The model's own dict."""
        return self._entries.setdefault(None, {})

    def filled(self) -> dict[Label, dict[str, Any]]:
        """The variables' dicts that are not empty. The others cost no time."""
        return {name: entry for name, entry in self._entries.items() if entry and name is not None}

    def __getitem__(self, name: Label) -> dict[str, Any]:
        if name not in self._variables:
            raise UnknownVariableError(
                f"unknown variable {name!r}; {nearest(name, self._variables)}"
            )
        return self._entries.setdefault(name, {})

    def __setitem__(self, name: Label, entry: Mapping[str, Any]) -> None:
        if not isinstance(entry, Mapping):
            raise ModelError(f"the metadata of {name!r} must be a dict, not {entry!r}")
        self[name]
        self._entries[name] = dict(entry)

    def get(self, name: Any, default: Any = None) -> Any:
        """The dict of `name` if it has been made, or else `default`. No dict is made."""
        return default if name is None else self._entries.get(name, default)

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[Label]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __repr__(self) -> str:
        return f"<Metadata: {self.filled()}>"


def copied(value: Any) -> Any:
    """As `deepcopy`, which takes several times as long on plain data."""
    kind = type(value)
    if kind is dict:
        return {key: v if type(v) in _IMMUTABLE else copied(v) for key, v in value.items()}
    if kind in (list, tuple):
        return kind([item if type(item) in _IMMUTABLE else copied(item) for item in value])
    return deepcopy(value)
