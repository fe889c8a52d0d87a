"""Turning a tree-shaped Markov net into a Bayes net (Koller and Friedman 2009, section 4.5.3)."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.errors import ModelError
from jtree.factors.checks import check_entries, shaped
from jtree.factors.factor import from_logs
from jtree.factors.graph import FactorGraph
from jtree.floats import standard_arithmetic
from jtree.models.bayes import BayesNet


@standard_arithmetic()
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
        scope = (name,) if parent is None else (parent, name)
        net.set_family(from_logs(scope, shaped(log_cpt, net.shape(scope, "a CPT")), child=name))
        if parent is not None:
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
        check_entries(factor.values.shape, f"a CPT over {list(scope)}")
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
