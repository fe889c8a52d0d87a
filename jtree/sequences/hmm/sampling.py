"""Drawing sequences from an HMM."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from jtree.domain.arguments import check_count
from jtree.runtime.options import check_fits
from jtree.sequences.emissions.base import Emission
from jtree.sequences.hmm.parameters import HMMTables, labelled

_BYTES_PER_STEP = 100
_BLOCK = 4096


class Sampler:
    """Keeps the running sums of the rows that it has drawn from, for later samples."""

    def __init__(self, tables: HMMTables, states: Any, symbols: Any) -> None:
        """`states` and `symbols` are their labels, or None."""
        self._tables, self._drawers = tables, list(map(_drawer, tables.steps))
        if isinstance(tables.emission, np.ndarray):
            self._draw_symbol = _drawer(tables.emission)
        self._states, self._symbols = (
            labels and np.array(labels, object) for labels in (states, symbols)
        )

    def sample(
        self, length: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The states on a random path, and what they emit."""
        check_count(length, "length")
        emission = self._tables.emission
        width = prod(emission.shape) if isinstance(emission, Emission) else 1
        check_fits(int(length) * (_BYTES_PER_STEP + 24 * width), f"a sample of {length:,} steps")
        path = self._path(length, generator)
        states, emitted = np.array(path, np.int64), None
        if isinstance(emission, Emission):
            emitted = emission.sample(states, generator)
        elif emission is not None:
            symbols = map(self._draw_symbol, path, _uniforms(len(path), generator))
            emitted = np.fromiter(symbols, np.int64, len(path))
        return labelled(states, self._states), labelled(emitted, self._symbols)

    def _path(self, length: int, generator: np.random.Generator) -> list[int]:
        path: list[int] = []
        drawers, order, end = self._drawers, self._tables.order, self._tables.end
        for uniform in _uniforms(length, generator):
            given = tuple(path[-order:])
            path.append(drawers[len(given)](given, uniform))
            if end is not None and generator.random() < end[path[-1]]:
                break
        return path


def _uniforms(count: int, generator: np.random.Generator) -> Iterator[float]:
    for first in range(0, count, _BLOCK):
        yield from generator.random(min(_BLOCK, count - first)).tolist()


def _drawer(table: Any) -> Callable[[Any, float], int]:
    """Draws from a row of the table, which is summed up when it is first used."""
    stored, width = None if isinstance(table, np.ndarray) else table.linear_loc(), table.shape[-1]

    @cache
    def running(row: Any) -> tuple[Sequence[int], Sequence[float]]:
        if stored is None:
            return range(width), table[row].cumsum().data
        first = np.ravel_multi_index((*row, 0), table.shape)
        own = slice(*stored.searchsorted([first, first + width]))
        return table.coords[-1, own].tolist(), table.data[own].cumsum().data

    def draw(row: Any, uniform: float) -> int:
        options, sums = running(row)
        return options[bisect_right(sums, uniform * sums[-1])]

    return draw
