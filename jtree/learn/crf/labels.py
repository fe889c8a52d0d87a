"""The labels that are given with some sequences: in full, in part, or as sets."""

from __future__ import annotations

from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from jtree.domain.cells import as_list, is_missing, is_null, states_of
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.domain.sequences import place
from jtree.errors import EvidenceError
from jtree.learn.crf.corpus import listed


def read_labels(labellings: Any, starts: np.ndarray, name: str) -> list[Any]:
    """One item for each token: a label, a set of labels, or None."""
    sequences, lengths = listed(labellings, name), np.diff(starts).tolist()
    if len(sequences) != len(lengths):
        raise EvidenceError(f"X has {len(lengths)} sequences, but {name} has {len(sequences)}")
    for number, (sequence, length) in enumerate(zip(sequences, lengths, strict=True)):
        if len(sequence) != length:
            raise EvidenceError(
                f"sequence {number} has {length} tokens, but {len(sequence)} labels in {name}"
            )
    return list(chain.from_iterable(map(as_list, sequences)))


def distinct_labels(items: list[Any]) -> list[Label]:
    """The labels among some items, in order: numbers first."""
    if _has_sets(items):
        items = [label for item in items for label in (item if isinstance(item, Set) else [item])]
    labels: set[Label] = set()
    with suppress(TypeError):  # The item that has no hash is refused below.
        items = list(set(items))
    for item in items:
        if isinstance(item, str):
            labels.add(str(item))
        elif isinstance(item, bool | np.bool_):
            labels.add(bool(item))
        elif isinstance(item, int | float | np.number) and float(item).is_integer():
            labels.add(int(item))
        elif not is_null(item):
            raise EvidenceError(
                f"a label must be a str, an int, a set of those or None, not {item!r}"
            )
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def allowed_labels(items: list[Any], labels: Sequence[Label], starts: np.ndarray) -> np.ndarray:
    """bool (tokens, labels)"""
    index, sets = LabelIndex(labels), {}
    if _has_sets(items):
        sets = {token: list(item) for token, item in enumerate(items) if isinstance(item, Set)}
        items = [None if token in sets else item for token, item in enumerate(items)]

    def refuse(token: int, label: Any) -> EvidenceError:
        return EvidenceError(
            f"{place(starts, token)} has the label {label!r}, which fit never saw; "
            f"{nearest(label, labels)}"
        )

    found = states_of(index, items, refuse)
    allowed = np.vstack([np.eye(len(labels), dtype=bool), np.ones(len(labels), bool)])[found]
    for token, members in sets.items():
        chosen = states_of(index, members, lambda _, label: refuse(token, label))  # noqa: B023
        allowed[token] = np.isin(np.arange(len(labels)), chosen)
    return allowed


def accuracy(predicted: list[list[Label]], y: Any, labels: Sequence[Label]) -> float:
    """The share of the labels given in `y` that are predicted."""
    wanted = read_labels(y, np.cumsum([0, *map(len, predicted)]), "y")
    right = [
        a in b if isinstance(b, Set) else a == b
        for a, b in zip(chain.from_iterable(predicted), wanted, strict=True)
        if not is_missing(b) or (isinstance(b, str) and b in labels)
    ]
    if not right:
        raise EvidenceError("there is nothing to score: no token has a label")
    return sum(map(bool, right)) / len(right)


def _has_sets(items: list[Any]) -> bool:
    return any(issubclass(kind, Set) for kind in set(map(type, items)))
