"""The best net in which each variable takes at most one parent (Chow and Liu 1968)."""

from __future__ import annotations

import numpy as np

from jtree.learn.structure.graph import Constraints, Parents
from jtree.learn.structure.rows import Variables
from jtree.learn.structure.scores import Scores


def best_forest(scores: Scores, limits: Constraints) -> Parents:
    """By BIC. No variable may have two required parents."""
    gains = np.array([scores.gains(child, ()) for child in range(len(scores.sizes))])
    if not any(limits.required) and not any(limits.forbidden):
        return spanning_forest(gains, least=scores.rounding)
    import networkx as nx

    # A constraint has a direction, so this takes a maximum branching (Edmonds 1967).
    graph, certain = nx.DiGraph(), 1 + 2 * gains.max(axis=1).clip(0).sum()
    for child, required in enumerate(limits.required):
        gains[child, list(limits.forbidden[child])] = 0
        gains[child, list(required)] = certain
        for parent in required or np.flatnonzero(gains[child] > scores.rounding).tolist():
            graph.add_edge(parent, child, weight=gains[child, parent])
    chosen = {child: (parent,) for parent, child in nx.maximum_branching(graph).edges}
    return [chosen.get(child, ()) for child in range(len(gains))]


def spanning_forest(gains: np.ndarray, least: float) -> list[Variables]:
    """Prim's maximum spanning forest over the edges that gain more than `least`."""
    count = len(gains)
    parents: list[Variables] = [()] * count
    best, nearest, is_left = np.full(count, least), np.full(count, -1), np.ones(count, bool)
    for _ in range(count):
        variable = int(np.flatnonzero(is_left)[best[is_left].argmax()])
        is_left[variable] = False
        if nearest[variable] >= 0:
            parents[variable] = (int(nearest[variable]),)
        is_better = gains[variable] > best
        best[is_better], nearest[is_better] = gains[variable, is_better], variable
    return parents
