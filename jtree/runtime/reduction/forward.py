"""Forward sampling of the variables that pruning left out. No evidence bears on their CPTs."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from jtree.floats import standard_arithmetic
from jtree.runtime.reduction.pruning import Network


@standard_arithmetic()
def sample_forward(
    network: Network, states: np.ndarray, known: Container[int], generator: np.random.Generator
) -> np.ndarray:
    """`states` (samples, variables), with each variable outside `known` drawn given its parents."""
    columns, sizes = states.T.copy(), network.graph.sizes
    for child in reversed(network.children_first()):
        if child in known:
            continue
        parents = list(network.scopes[index := network.cpts[child]][:-1])
        if index in network.families:
            effects, leak, outcomes, adds = network.families[index].combination
            firsts = np.cumsum([1, *map(len, effects[:-1])])[:, None]
            rows = np.vstack([np.zeros(len(states), np.intp), firsts + columns[parents]])
            caused = _draw(np.vstack([leak, *effects]), rows, generator)
            levels = caused.sum(axis=0) if adds else caused.max(axis=0)
            columns[child] = np.take(outcomes, levels, mode="clip")
        else:
            rows = np.zeros(len(states), np.intp)
            for parent in parents:
                rows = rows * sizes[parent] + columns[parent]
            table = network.graph.factors[index].weights().reshape(-1, sizes[child])
            columns[child] = _draw(table, rows, generator)
    return columns.T


def _draw(table: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One option from each of the given rows of a table of distributions."""
    running = table.cumsum(axis=1)
    uniforms, drawn = generator.random(rows.shape), np.zeros(rows.shape, np.int32)
    for bounds in (running[:, :-1] / running[:, -1:]).T:
        drawn += bounds[rows] <= uniforms
    return drawn
