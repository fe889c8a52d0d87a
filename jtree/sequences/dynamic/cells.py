"""One sequence as an ordinary graph, whose variables are the cells that it does not observe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.runtime.graph import NumberedGraph, spans
from jtree.sequences.dynamic.time_slices import Structure

Cells = list[tuple[int, np.ndarray]]
"""The scopes of a table's copies: for each axis, a variable and its step in each copy."""


class Copies(NamedTuple):
    """Copies of a table in which the same axes are hidden. Weights are *entries* of one vector."""

    scopes: np.ndarray
    """(copies, hidden axes): variables of the graph."""
    starts: np.ndarray
    offsets: np.ndarray
    """A copy has the entries at these distances from its start."""


class HiddenCells:
    """A static variable has one cell, that of the first step."""

    def __init__(self, structure: Structure, states: np.ndarray) -> None:
        """`states` is (variables, steps), with -1 in each hidden cell."""
        static, is_node = [*structure.static], states < 0
        states[static], is_node[static, 1:] = states[static, :1], False
        self._states, self._sizes = states, np.array(structure.sizes)
        self._nodes = is_node.T.cumsum().reshape(states.T.shape).T - 1
        self._nodes[static] = self._nodes[static, :1]
        self._node_sizes = self._sizes[is_node.T.nonzero()[1]]
        self._offsets = np.append(0, self._node_sizes.cumsum())

    def copies(self, cells: Cells, starts: np.ndarray) -> Iterator[Copies]:
        """What the observed cells leave of a table, whose copies have these first entries."""
        shape = self._sizes[[variable for variable, _ in cells]]
        strides = prod(shape) // shape.cumprod()
        states, nodes = (
            np.array([of[cell] for cell in cells]).T for of in (self._states, self._nodes)
        )
        starts, masks = starts + states.clip(0) @ strides, (states < 0) @ 2 ** np.arange(len(shape))
        for mask in np.unique(masks):
            alike = np.flatnonzero(masks == mask)
            hidden = states[alike[0]] < 0
            settings = np.indices(shape[hidden]).reshape(hidden.sum(), prod(shape[hidden]))
            yield Copies(nodes[alike][:, hidden], starts[alike], strides[hidden] @ settings)

    def graph(self, copies: Iterable[Copies]) -> NumberedGraph:
        """Every table is an input, so its programs serve at any weights."""
        scopes = [tuple(scope) for each in copies for scope in each.scopes.tolist()]
        return NumberedGraph(tuple(self._node_sizes.tolist()), scopes, varying=len(scopes))

    def best_states(self, variable: int, best: np.ndarray) -> np.ndarray:
        """Its state at each step, given those of the graph."""
        states = self._states[variable].copy()
        states[states < 0] = best[self._nodes[variable, states < 0]]
        return states

    def posteriors(self, variable: int, marginals: np.ndarray) -> np.ndarray:
        """(steps, states), given the marginals of the graph end to end."""
        states, size = self._states[variable], self._sizes[variable]
        steps = (states[:, None] == np.arange(size)).astype(float)
        own = spans(self._offsets, self._nodes[variable, states < 0])
        steps[states < 0] = marginals[own].reshape(-1, size)
        return steps
