"""Sequences of numbers as users give them: observations of an `Emission`, or log likelihoods."""

from __future__ import annotations

from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed
from jtree.domain.cells import is_missing, with_decimal_point
from jtree.domain.sequences import is_series, place
from jtree.errors import EvidenceError, ModelError
from jtree.sequences.findings import Packing
from jtree.sequences.hmm.symbols import as_array, packing_of

_PLAIN = {float, int, np.float64, np.float32, np.int64, NoneType}
"""numpy reads these as they are meant, with NaN for None."""


class Measurements(NamedTuple):
    """Observations of an `Emission`."""

    packing: Packing
    values: np.ndarray
    """(observed steps, *shape)"""
    lines: np.ndarray
    """The row of `values` at each step. A missing step has the row after the last."""
    states: int

    @property
    def observes(self) -> bool:
        return len(self.values) > 0

    def observed(self, steps: np.ndarray) -> np.ndarray:
        """The rows, of an array with one for every step, at which something is observed."""
        return steps if len(steps) == len(self.values) else steps[self.lines < len(self.values)]

    def feed(self, emission: Any) -> Feed:
        """The likelihoods of the states."""
        shape = len(self.values), self.states
        logs = emission.log_likelihoods(self.values) if shape[0] else np.empty(shape)
        if np.shape(logs) != shape:
            name = type(emission).__name__
            raise ModelError(f"{name}.log_likelihoods gave the shape {np.shape(logs)}, not {shape}")
        logs = np.ascontiguousarray(logs, float)
        if logs.size and not logs.item(logs.argmax()) < np.inf:  # NaN counts as the largest.
            row = int((logs < np.inf).all(axis=1).argmin())
            where = place(self.packing.starts, int((self.lines == row).argmax()))
            value = self.values[row]
            raise EvidenceError(f"{where} holds {value}, but must hold {emission.support}")
        if len(logs) < len(self.lines):
            logs = np.vstack([logs, np.zeros(self.states)])
        return Feed(logs, self.lines)


class Likelihoods(NamedTuple):
    """Log likelihoods that the user has worked out."""

    packing: Packing
    given: Feed
    is_shared: bool
    """Whether the table may be the user's own array."""
    observes: bool = True

    def feed(self, emission: Any) -> Feed:
        return self.given


def read_measurements(
    given: Any, lengths: Any, shape: tuple[int, ...], states: int
) -> Measurements:
    """One array (length, *shape), or a list of them. NaN, None or a mask marks what is missing."""
    packing, parts = _read(given, lengths, shape, "observations")
    values = _joined([p if type(p) is np.ndarray else np.ma.filled(p, np.nan) for p in parts])
    lines = np.arange(len(values))
    if not np.isfinite(values).all():
        rows = values.reshape(len(values), -1)
        if len(infinite := np.flatnonzero(np.isinf(rows).any(axis=1))):
            where, value = place(packing.starts, infinite[0]), values[infinite[0]]
            raise EvidenceError(f"{where} holds {value}; write NaN for what is missing")
        seen = ~np.isnan(rows).all(axis=1)
        values, lines = values[seen], np.where(seen, seen.cumsum() - 1, seen.sum())
    return Measurements(packing, values, lines, states)


def read_log_likelihoods(given: Any, lengths: Any, states: int) -> Likelihoods:
    """One array (length, states), or a list of them. A masked row is a missing observation."""
    packing, parts = _read(given, lengths, (states,), "log_likelihoods")
    table = _joined(list(map(_unmasked, parts)))
    if not table.max(initial=0) < np.inf:
        step = int((table < np.inf).all(axis=1).argmin())
        raise EvidenceError(
            f"{place(packing.starts, step)} holds the log likelihood {table[step].max()}; each "
            "must be finite or -inf; a missing observation is a row of zeros, or masked as a whole"
        )
    return Likelihoods(packing, Feed(table, np.arange(len(table))), len(parts) == 1)


def _unmasked(logs: np.ndarray) -> np.ndarray:
    if not isinstance(logs, np.ma.MaskedArray):
        return logs
    return np.where(np.ma.getmaskarray(logs).all(axis=1, keepdims=True), 0, logs.filled(np.nan))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def _read(given: Any, lengths: Any, shape: tuple[int, ...], what: str) -> tuple[Packing, list[Any]]:
    """The sequences as float arrays (length, *shape), masked if they came so."""
    given = as_array(given)
    if not is_series(given) or getattr(given, "ndim", 1) == 0:
        raise EvidenceError(f"{what} must be a sequence of numbers, not {given!r:.100}")
    is_column = not shape and getattr(given, "shape", ())[1:] == (1,)
    many = not is_column and _depth(given) > len(shape) + 1
    parts = [_numbers(part, shape, what) for part in (given if many else [given])]
    return packing_of(parts, lengths, many), parts


def _depth(given: Any) -> int:
    """How deep lists are nested, going by the first item that is not missing. An empty list could
    be a sequence of any depth."""
    if hasattr(given := as_array(given), "ndim") and given.dtype != object:
        return given.ndim
    if not is_series(given):
        return 0
    first: Any = next((item for item in given if not is_missing(item)), None)
    return 99 if is_series(first) and not len(first) else 1 + _depth(first)


def _numbers(given: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    is_ready = type(given) is np.ndarray and given.dtype == float and given.ndim > 0
    if is_ready and given.shape[1:] == shape:
        return given
    given = as_array(given)
    try:
        if isinstance(given, np.ndarray) and given.dtype.kind in "iubf":
            numbers = given.astype(float, copy=False)
        else:
            numbers = _listed(given, shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise EvidenceError(f"{what} must be an array of numbers: {error}") from None
    is_single = shape in ((), (1,)) and numbers.shape[1:] in ((), (1,))
    if not (numbers.ndim and (numbers.shape[1:] == shape or is_single or not len(numbers))):
        form = f"(length, {shape[0]})" if shape else "(length,)"
        raise EvidenceError(f"{what} has shape {numbers.shape}, not {form}")
    return numbers.reshape(len(numbers), *shape)


def _listed(items: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A list as floats. Its items may be masked, missing or text."""
    is_nested, is_number = set(map(type, items)) <= {list, tuple}, shape in ((), (1,))
    cells = chain.from_iterable(items) if is_nested else items
    if (is_nested or is_number) and set(map(type, cells)) <= _PLAIN:
        return np.array(items, float)
    if any(isinstance(item, np.ma.MaskedArray) and item.ndim for item in items):
        return np.ma.array(items, float)
    rows = [_cell(item) for item in items]
    if not is_number and all(row is np.nan or is_series(row) for row in rows):
        rows = [np.full(shape, np.nan) if row is np.nan else row for row in rows]
    return np.array(rows, float)


def _cell(item: Any) -> Any:
    if is_missing(item):
        return np.nan
    if isinstance(item, str):
        return with_decimal_point(item.strip())
    is_plain = isinstance(item, np.ndarray) and item.dtype.kind in "iubf"
    return list(map(_cell, item)) if is_series(item) and not is_plain else item
