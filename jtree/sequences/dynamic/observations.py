"""Time series as users give them, turned into states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import nearest
from jtree.domain.sequences import find_all, is_series, starts_of
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError


class Series(NamedTuple):
    """The steps of all sequences, end to end."""

    states: np.ndarray
    """(steps, variables): the observed state, or -1."""
    starts: np.ndarray
    many: bool
    """Whether the user gave a list of sequences, and not just one."""

    def answer(self, answers: list[Any]) -> Any:
        return answers if self.many else answers[0]


def read_series(domain: Domain, observations: Any) -> Series:
    """A sequence is a table, a mapping of columns, or a list with the findings of each step."""
    many = isinstance(observations, list | tuple) and not all(map(_is_step, observations))
    parts = []
    for number, sequence in enumerate(observations if many else [observations]):
        try:
            parts.append(_read_sequence(domain, sequence))
        except EvidenceError as error:
            raise EvidenceError(f"in sequence {number}, {error}" if many else str(error)) from None
    return Series(np.concatenate(parts), starts_of(map(len, parts)), many)


def _is_step(value: object) -> bool:
    return value is None or (isinstance(value, Mapping) and not any(map(is_series, value.values())))


def _read_sequence(domain: Domain, sequence: Any) -> np.ndarray:
    if isinstance(sequence, Mapping):
        lengths = {name: len(c) if is_series(c) else None for name, c in sequence.items()}
        if None in lengths.values() or len(set(lengths.values())) > 1:
            raise EvidenceError(
                f"each variable needs a list with a state for every step; the lengths are {lengths}"
            )
        return _read_columns(domain, sequence, next(iter(lengths.values()), None) or 0)
    if isinstance(sequence, list | tuple):
        if not all(map(_is_step, sequence)):
            raise EvidenceError("each step must be a mapping {name: state}")
        steps = [step or {} for step in sequence]
        names = dict.fromkeys(name for step in steps for name in step)
        columns = {name: [step.get(name) for step in steps] for name in names}
        return _read_columns(domain, columns, len(steps))
    from jtree.data.encoding import encode

    return encode(domain, sequence)


def _read_columns(domain: Domain, columns: Mapping[Any, Any], length: int) -> np.ndarray:
    states = np.full((length, len(domain.names)), -1, np.int32)
    for variable, column in zip(domain.variables(list(columns)), columns.values(), strict=True):
        labels = column.tolist() if hasattr(column, "tolist") else list(column)
        states[:, variable] = _read_column(domain, variable, labels)
    return states


def _read_column(domain: Domain, variable: int, labels: list[Any]) -> np.ndarray:
    def refuse(step: int) -> EvidenceError:
        return EvidenceError(
            f"{domain.names[variable]!r} has no state {labels[step]!r}, found at position {step}; "
            f"{nearest(labels[step], domain.states[variable])}"
        )

    return find_all(domain.state_indexes[variable], labels, refuse)
