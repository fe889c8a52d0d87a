"""Turning a tree-shaped Markov net into a Bayes net (Koller and Friedman 2009, section 4.5.3)."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.models.bayes import BayesNet
from jtree.models.factor import LOG_RANGE
from jtree.models.graph import FactorGraph


def rooted(graph: FactorGraph, root: Label | None) -> BayesNet:
    """The Bayes net of a forest, made by summing out each variable from the leaves up.

    What is summed out, divided by the sum, is the variable's CPT. All of it is in log space.
    """
    states = graph.variables
    if root is not None and root not in states:
        raise ModelError(f"the root {root!r} is not a variable; {nearest(root, states)}")
    below, edges = _log_tables(graph)
    net = BayesNet.over(graph)
    for name, parent in reversed(_parents(edges, states if root is None else [root, *states])):
        joint = below[name][None] if parent is None else edges[parent][name] + below[name]
        log_cpt, log_sums = _conditional(joint)
        largest = log_sums.max()
        if largest == -np.inf:
            raise ModelError(f"every assignment has weight zero, whatever the state of {name!r}")
        if parent is None:
            _add_cpt(net, name, log_cpt[0], [])
        else:
            _add_cpt(net, name, log_cpt, [parent])
            below[parent] = below[parent] + (log_sums - largest)
    return net


def _log_tables(
    graph: FactorGraph,
) -> tuple[dict[Label, np.ndarray], dict[Label, dict[Label, np.ndarray]]]:
    """The log weights on each variable, and on each pair (in both directions)."""
    nodes = {name: np.zeros(len(states)) for name, states in graph.variables.items()}
    edges: dict[Label, dict[Label, np.ndarray]] = {name: {} for name in nodes}
    for factor in graph.factors:
        scope = factor.variables
        if len(scope) > 2:
            raise ModelError(f"the graph is not a tree: a factor joins all of {list(scope)}")
        if factor.values.size > MAX_TABLE_ENTRIES:
            raise TooLargeError(
                f"a CPT over {list(scope)} would pass the limit of {MAX_TABLE_ENTRIES:,} entries"
            )
        values = factor.dense_log_values()
        if len(scope) == 2:
            first, second = scope
            edges[first][second] = values = values + edges[first].get(second, 0.0)
            edges[second][first] = values.T
        elif scope:
            nodes[scope[0]] = nodes[scope[0]] + values
        elif values == -np.inf:
            raise ModelError("every assignment has weight zero: a constant factor is zero")
    return nodes, edges


def _parents(
    edges: dict[Label, dict[Label, np.ndarray]], roots: Iterable[Label]
) -> list[tuple[Label, Label | None]]:
    """Each variable with its parent, parents first."""
    parent: dict[Label, Label | None] = {}
    for root in roots:
        if root in parent:
            continue
        parent[root] = None
        waiting = [root]
        while waiting:
            name = waiting.pop()
            for neighbour in edges[name]:
                if neighbour == parent[name]:
                    continue
                if neighbour in parent:
                    raise ModelError(
                        f"the graph is not a tree: {name!r} and {neighbour!r} lie on a loop"
                    )
                parent[neighbour] = name
                waiting.append(neighbour)
    return list(parent.items())


def _conditional(joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log rows that sum to one, and their log sums. A row of zero weight becomes uniform."""
    peaks = joint.max(axis=1, keepdims=True)
    shifted = np.subtract(joint, peaks, out=np.zeros(joint.shape), where=peaks > -np.inf)
    log_sums = np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted - log_sums, (peaks + log_sums)[:, 0]


def _add_cpt(net: BayesNet, name: Label, log_cpt: np.ndarray, parents: list[Label]) -> None:
    """Keep the logarithms only if a probability is too small for a float64."""
    log = bool(log_cpt.min(initial=0, where=log_cpt > -np.inf) < -LOG_RANGE)
    net.add_cpt(name, log_cpt if log else np.exp(log_cpt), parents, log)
