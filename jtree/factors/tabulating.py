"""Tables that are given as a mapping by states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from jtree.arrays import states_at
from jtree.domain.labels import Label, LabelIndex
from jtree.errors import ModelError
from jtree.factors.checks import as_numbers, check_entries
from jtree.factors.factor import States
from jtree.table import Table


def from_mapping(
    table: Mapping[Any, Any], scope: Sequence[Label], states: States, owner: str
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in a mapping, and a mask of the entries that it gives. One-state axes are absent.

    A key is a state of the next variable, or a tuple of states of the next few. Its value is the
    table over the rest: a number, a list or another mapping.
    """
    sizes = [len(states[name]) for name in scope]
    check_entries(sizes, owner)
    indexes = [LabelIndex(states[name]) for name in scope]
    values, given = np.zeros(prod(sizes)), np.zeros(prod(sizes), bool)

    def fill(part: Any, labels: tuple[Any, ...]) -> None:
        part = part.to_dict() if isinstance(part, Table) else part
        if hasattr(part, "items"):
            for key, inner in part.items():
                fill(inner, labels + (key if isinstance(key, tuple) else (key,)))
            return
        place, rest = f"{owner} at {labels}", sizes[len(labels) :]
        if len(labels) > len(scope):
            raise ModelError(f"{place} has more states than its variables {list(scope)}")
        start = row_number(labels, scope, indexes, owner) * prod(rest)
        numbers, span = as_numbers(part, place), slice(start, start + prod(rest))
        if numbers.squeeze().shape != tuple(size for size in rest if size > 1):
            needed = f"a table over {list(scope[len(labels) :])}" if rest else "one number"
            raise ModelError(f"{place} has shape {numbers.shape}, but needs {needed}")
        if given[span].any():
            raise ModelError(f"{place} is given twice")
        values[span], given[span] = numbers.ravel(), True

    fill(table, ())
    shape = [size for size in sizes if size > 1]
    return values.reshape(shape), given.reshape(shape)


def row_number(
    labels: Sequence[Any], scope: Sequence[Label], indexes: Sequence[LabelIndex], owner: str
) -> int:
    """The position of these states of the leading variables, the last of them changing fastest."""
    row = 0
    for label, name, index in zip(labels, scope, indexes, strict=False):
        if (state := index.find(label)) is None:
            raise ModelError(f"in {owner}, {name!r} has no state {label!r}; {index.advice(label)}")
        row = row * len(index.labels) + state
    return row


def setting(row: Any, scope: Sequence[Label], states: States) -> dict[Label, Label]:
    """The state of each variable in a row of a table over `scope`."""
    labels = states_at(int(row), [states[name] for name in scope])
    return dict(zip(scope, labels, strict=True))
