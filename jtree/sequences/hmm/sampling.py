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
from jtree.sequences.hmm.parameters import HMMTables

_BYTES_PER_STEP = 100
_BLOCK = 4096


def sample(
    tables: HMMTables, length: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """The numbers of the states on a random path, and what they emit."""
    check_count(length, "length")
    emission = tables.emission
    width = prod(emission.shape) if isinstance(emission, Emission) else 1
    check_fits(int(length) * (_BYTES_PER_STEP + 24 * width), f"a sample of {length:,} steps")
    path = _path(tables, length, generator)
    states = np.array(path, np.int64)
    if emission is None:
        return states, None
    if isinstance(emission, Emission):
        return states, emission.sample(states, generator)
    symbols = map(_drawer(emission), path, _uniforms(len(path), generator))
    return states, np.fromiter(symbols, np.int64, len(path))


def _path(tables: HMMTables, length: int, generator: np.random.Generator) -> list[int]:
    path: list[int] = []
    drawers, order, end = list(map(_drawer, tables.steps)), tables.order, tables.end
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
    def running(row: Any) -> tuple[Sequence[int], list[float]]:
        if stored is None:
            return range(width), table[row].cumsum().tolist()
        first = np.ravel_multi_index((*row, 0), table.shape)
        own = slice(*stored.searchsorted([first, first + width]))
        return table.coords[-1, own].tolist(), table.data[own].cumsum().tolist()

    def draw(row: Any, uniform: float) -> int:
        options, sums = running(row)
        return options[bisect_right(sums, uniform * sums[-1])]

    return draw
