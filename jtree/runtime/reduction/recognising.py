"""Finding the noisy-MAX families and gates that a model gives as plain tables.

Parameters are read off a few rows of a table. They are accepted only if they give back every entry
to rounding, however small it is, and every zero exactly. Tables of one shape are tested together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from jtree.factors import Gate
from jtree.factors.combination import Combination
from jtree.floats import standard_arithmetic
from jtree.runtime.graph import Family, NumberedGraph

ROUNDING = 1e-12
"""How far an entry may be off, as a share of itself. One less a product near one is this rough."""

_MOST_LEVELS = 16


@standard_arithmetic()
def recognise(graph: NumberedGraph) -> dict[int, Family]:
    """The families among the factors, by position, the largest first.

    The child is a CPT's own, and otherwise the last or the first variable of the factor.
    """
    alike = defaultdict(list)
    for index, (_, values, log, child) in enumerate(graph.factors):
        if not log and values.ndim == len(graph.scopes[index]) > 1:
            alike[values.shape, child is None].append(index)
    families = {}
    for shape, undirected in sorted(alike, key=lambda key: -len(key[0])):
        indexes = np.array(alike[shape, undirected])
        stack = np.array([graph.factors[index].values for index in indexes.tolist()])
        for child_first in range(1 + undirected):
            tables = np.moveaxis(stack, 1, -1) if child_first else stack
            for row, combination in _combinations(tables):
                scope = graph.scopes[index := indexes.item(row)]
                if index not in families:
                    scope = (*scope[1:], scope[0]) if child_first else scope
                    families[index] = Family(scope, combination)
    return families


def _combinations(tables: np.ndarray) -> Iterator[tuple[int, Combination]]:
    """The tables, of an array (tables, *parents, child), that are families."""
    size = tables.shape[-1]
    is_cpt = (
        np.abs(tables.reshape(len(tables), -1, size).sum(axis=2) - 1).max(axis=1) < 1e-15 * size
    )
    left = np.flatnonzero(is_cpt & (1 < size <= _MOST_LEVELS))
    for step in (1, -1):
        if len(left):
            levels = tuple(range(size)[::step])
            found, leaks, effects = _noisy_maxima(tables[left, ..., ::step])
            for row, leak, *own in zip(left[found].tolist(), leaks, *effects, strict=True):
                yield row, Combination(own, leak, levels)
            left = np.delete(left, found)
    if set(tables.shape[1:]) == {2} and tables.ndim > 4:
        for row in left.tolist():
            if np.isin(tables[row], (0, 1)).all() and (gate := _voting_gate(tables[row, ..., 1])):
                yield row, gate.combination()


def _noisy_maxima(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Which tables are a noisy-MAX with ascending levels, and their leaks and effects.

    The leak is the row in which level 0 is likeliest. Changing one parent from there gives the
    maximum of the leak and that parent's effect, from which the effect follows level by level.
    """
    count, *sizes, levels = tables.shape
    rows, each = tables.reshape(count, -1, levels), np.arange(count)[:, None]
    quiet = rows[..., 0].argmax(axis=1)[:, None]
    leaks, effects = rows[each, quiet], []
    up_to, is_valid = leaks.cumsum(axis=2), np.ones(count, bool)
    for axis, size in enumerate(sizes):
        stride = prod(sizes[axis + 1 :])
        effect, lower = rows[each, quiet + stride * (np.arange(size) - quiet // stride % size)], 0
        for level in range(levels):
            effect[..., level] -= lower * leaks[..., level]
            effect[..., level] /= up_to[..., level]
            lower = lower + effect[..., level]
        is_valid &= effect.min(axis=(1, 2)) > -ROUNDING
        effect[effect < ROUNDING * leaks] = 0
        effects.append(effect / effect.sum(axis=2, keepdims=True))
    found = np.flatnonzero(is_valid)
    rebuilt = leaks[found]
    for effect in effects:
        before, caused = rebuilt[:, :, None], effect[found, None]
        rebuilt = before * caused.cumsum(axis=3)
        rebuilt[..., 1:] += before.cumsum(axis=3)[..., :-1] * caused[..., 1:]
        rebuilt = rebuilt.reshape(len(found), rebuilt.shape[1] * rebuilt.shape[2], levels)
    found = found[(np.abs(rebuilt - rows[found]) <= ROUNDING * rows[found]).all(axis=(1, 2))]
    return found, leaks[found, 0], [effect[found] for effect in effects]


def _voting_gate(holds: np.ndarray) -> Gate | None:
    """The gate, if any, whose child is in its second state where `holds` is one."""
    count = holds.ndim
    present = [int(holds.take(1, axis).sum() > holds.take(0, axis).sum()) for axis in range(count)]
    grids: Sequence[np.ndarray] = np.indices(holds.shape, sparse=True)
    votes = sum(grid == state for grid, state in zip(grids, present, strict=True))
    at_least = int(np.min(votes, initial=count, where=holds > 0))
    if not at_least or (holds != np.greater_equal(votes, at_least)).any():
        return None
    return Gate(count, tuple(range(count)), at_least, (*present, 1))
