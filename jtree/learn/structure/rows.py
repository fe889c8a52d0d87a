"""Complete rows, laid out for counting the joint states of a few variables.

One pass counts a set of variables with each other variable in turn. It visits only the cells that
differ from their column's commonest state, and finds the rest by subtraction.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import log, prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from jtree.jit import kernel
from jtree.learn import costs

Variables = tuple[int, ...]
"""In rising order."""

_SAMPLED_ROWS = 2**11
"""To find the commonest states. A mistake there costs only time."""

_CACHE_CELLS, _LINE_CELLS, _FETCHED_ROWS = 2**22, 32, 64
"""The cells that fit the processor's cache and one line of it, and the rows fetched at once."""

_TABULATED = 2**12
_N_LOG_N = np.arange(_TABULATED) * np.log(np.arange(_TABULATED).clip(1))


class _Cells(NamedTuple):
    """The states of all the variables are numbered end to end."""

    first_state: np.ndarray
    """(variables + 1,)"""
    rare_states: np.ndarray
    """Row after row, the states that are not the commonest of their variable."""
    first_rare: np.ndarray
    """(rows + 1,)"""
    totals: np.ndarray
    """The weight of each rare state in all the rows; zero for the commonest."""


class CompleteRows:
    """`codes` is (variables, rows), with no gap. `seconds` is the nominal time spent counting."""

    def __init__(self, codes: np.ndarray, sizes: Sequence[int], weights: np.ndarray) -> None:
        self._sizes, self.seconds = np.array(sizes, np.int64), 0.0
        rows, weights = _distinct(codes, sizes, weights)
        sample = codes[:, :: len(codes[0]) // _SAMPLED_ROWS + 1]
        commonest = np.array([np.bincount(column).argmax() for column in sample], codes.dtype)
        lengths = np.zeros(codes.shape[1], np.min_scalar_type(len(sizes)))
        for column, state in zip(codes, commonest, strict=True):
            lengths += column != state
        # Among rows of equal length, the processor foresees where each ends.
        order = lengths[rows].argsort(kind="stable")
        self._codes, self._weights = codes.take(rows[order], axis=1), weights[order]
        first_state = np.concatenate([[0], self._sizes.cumsum()]).astype(np.uint32)
        first_rare = np.concatenate([[0], lengths[rows[order]].cumsum(dtype=np.int64)])
        kind = np.uint16 if first_state[-1] < 2**16 else np.uint32
        rare_states, totals = np.empty(first_rare[-1] + 1, kind), np.zeros(first_state[-1])
        self._cells = _Cells(first_state, rare_states, first_rare.astype(np.uint64), totals)
        _list_cells(self._cells, self._codes, commonest, self._weights)

    def n_log_n(self, variables: Variables) -> float:
        """The sum of n log n over the counts of the variables' joint states."""
        settings, counts = self._counted(variables)
        self.seconds += costs.count_seconds(len(settings), len(counts))
        return _sum(counts)

    def n_log_n_with_each(self, variables: Variables) -> np.ndarray:
        """The same, with each variable in turn added to the set."""
        settings, counts = self._counted(variables)
        cells, sums = self._cells, np.zeros(len(self._sizes))
        visited = int(np.count_nonzero(counts)) * len(cells.totals)
        self.seconds += costs.pass_seconds(len(settings), len(cells.rare_states), visited)
        _add_sums(cells, self._weights, settings, counts, sums)
        return sums

    def _counted(self, variables: Variables) -> tuple[np.ndarray, np.ndarray]:
        """The joint state of each row, and the count of each joint state."""
        members = np.array(variables, np.int64)
        settings = np.zeros(len(self._weights), np.uint32)
        counts = np.zeros(prod(self._sizes[members].tolist()))
        _count(self._codes, self._sizes, members, self._weights, settings, counts)
        return settings, counts


def _distinct(
    codes: np.ndarray, sizes: Sequence[int], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One of each kind of row, and the total weight of its kind."""
    keys, bound = np.zeros(len(weights), np.int64), 1
    for column, size in zip(codes, sizes, strict=True):
        if bound * size >= 2**63:
            keys, distinct = pd.factorize(keys)
            if (bound := len(distinct)) == len(weights):
                return np.arange(bound), weights
        keys *= size
        keys += column
        bound *= size
    keys, distinct = pd.factorize(keys)
    rows = np.empty(len(distinct), np.intp)
    rows[keys] = np.arange(len(keys))
    return rows, np.bincount(keys, weights)


@kernel(steps=lambda _, codes, *__: 4 * codes.size)
def _list_cells(
    cells: _Cells, codes: np.ndarray, commonest: np.ndarray, weights: np.ndarray
) -> None:
    """Fill in `rare_states` and `totals`. A commonest state is written, and then written over."""
    first_state, rare_states, _, totals = cells
    end = 0
    for row in range(len(weights)):
        for variable in range(len(codes)):
            state, is_rare = codes[variable, row], codes[variable, row] != commonest[variable]
            rare_states[end] = first_state[variable] + state
            totals[rare_states[end]] += weights[row] * is_rare
            end += is_rare


@kernel(steps=lambda codes, *_: codes.size)
def _count(
    codes: np.ndarray,
    sizes: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    settings: np.ndarray,
    counts: np.ndarray,
) -> None:
    for variable in members:
        size, column = sizes[variable], codes[variable]
        for row in range(len(settings)):
            settings[row] = settings[row] * size + column[row]
    for row in range(len(settings)):
        counts[settings[row]] += weights[row]


@kernel
def _n_log_n(count: float) -> float:
    if 0 <= count < _TABULATED and np.int64(count) == count:
        return _N_LOG_N[np.int64(count)]
    return count * log(count) if count > 0 else 0.0


@kernel(steps=len)
def _sum(counts: np.ndarray) -> float:
    total = 0.0
    for count in counts:
        total += _n_log_n(count)
    return total


@kernel
def _sorted(settings: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the rows by their setting, and where those of each setting start."""
    order, starts = np.zeros(len(settings), np.uint32), np.zeros(count + 2, np.uint32)
    sizes, places = starts[2:], starts[1:]
    for setting in settings:
        sizes[setting] += 1
    for setting in range(count):
        sizes[setting] += places[setting]
    for row in range(len(settings)):
        order[places[settings[row]]] = row
        places[settings[row]] += 1
    return order, starts


@kernel(steps=lambda cells, _, __, counts, ___: len(counts) * len(cells.totals))
def _add_sums(
    cells: _Cells, weights: np.ndarray, settings: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> float:
    """The setting with the most rows is not visited: its counts are what the others leave.

    The result means nothing. It keeps the compiler from dropping the reads of `_fetch`.
    """
    first_state, rare_states, first_rare, totals = cells
    # Sorted in here: numba turns Ctrl-C into a SystemError while it returns arrays to Python.
    order, starts = _sorted(settings, len(counts))
    largest, found, left = 0, np.zeros(len(totals)), np.zeros(len(totals))
    fetched, read = 0 if len(rare_states) > _CACHE_CELLS else len(order), 0.0
    for setting in range(len(counts)):
        if counts[setting] > counts[largest]:
            largest = setting
    for setting in range(len(counts)):
        if setting != largest and counts[setting]:
            for place in range(starts[setting], starts[setting + 1]):
                if place >= fetched:
                    fetched = place + _FETCHED_ROWS
                    read += _fetch(cells, weights, order[place:fetched])
                row = order[place]
                weight = weights[row]
                for cell in range(first_rare[row], first_rare[row + 1]):
                    found[rare_states[cell]] += weight
            for state in range(len(left)):
                left[state] -= found[state]
            _drain(first_state, found, counts[setting], sums)
    for state in range(len(left)):
        left[state] += totals[state]
    _drain(first_state, left, counts[largest], sums)
    return read


@kernel(inline="always")
def _fetch(cells: _Cells, weights: np.ndarray, rows: np.ndarray) -> float:
    """Bring scattered rows into the cache, with reads that the processor can overlap.

    Counting waits for memory at each row in turn, which takes five times as long.
    """
    total, weight = np.int64(0), 0.0
    for row in rows:
        total += np.int64(cells.first_rare[row + 1])
        weight += weights[row]
    for row in rows:
        end = cells.first_rare[row + 1]
        for cell in range(cells.first_rare[row], end, np.uint64(_LINE_CELLS)):
            total += cells.rare_states[cell]
        total += cells.rare_states[end]
    return total + weight


@kernel
def _drain(first_state: np.ndarray, counts: np.ndarray, total: float, sums: np.ndarray) -> None:
    """Add n log n of each state's count to its variable's sum, and clear the counts."""
    for variable in range(len(sums)):
        commonest, terms = total, 0.0
        for state in range(first_state[variable], first_state[variable + 1]):
            commonest -= counts[state]
            terms += _n_log_n(counts[state])
            counts[state] = 0.0
        sums[variable] += terms + _n_log_n(commonest)
