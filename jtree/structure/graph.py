"""The moral graph, and the eliminations that add no edge to it."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterable, Sequence

from jtree.collector import collector_paused
from jtree.structure.tree import MAX_CLIQUE_VARIABLES, check_limits

Graph = list[set[int]]
"""For each variable, its neighbours and itself. An eliminated variable has the empty set."""


@collector_paused
def moral_graph(count: int, scopes: Iterable[Sequence[int]]) -> Graph:
    """Join every two variables that share a scope."""
    graph = [{variable} for variable in range(count)]
    for scope in scopes:
        if len(scope) > MAX_CLIQUE_VARIABLES:
            check_limits(len(set(scope)))
        if len(scope) > 1:
            for variable in scope:
                graph[variable].update(scope)
    return graph


@collector_paused
def peel(graph: Graph, last: Container[int] = ()) -> tuple[list[int], list[tuple[int, ...]]]:
    """Remove simplicial variables outside `last`, until none is left.

    The neighbours of a simplicial variable are already a clique, so every tree holds that clique
    and no order loses by starting with it. A chordal graph is peeled away entirely. Returns the
    variables in the order removed, and the separators that joined them to the rest.
    """
    order, separators = [], []
    nothing: set[int] = set()
    waiting = deque(range(len(graph)))
    queued = [True] * len(graph)
    while waiting:
        variable = waiting.popleft()
        queued[variable] = False
        clique = graph[variable]
        if not 0 < len(clique) <= MAX_CLIQUE_VARIABLES or variable in last:
            continue
        for neighbour in clique:
            if not clique <= graph[neighbour]:
                break
        else:
            # Members with no neighbour outside the clique are simplicial too.
            inner = [v for v in clique if len(graph[v]) == len(clique) and v not in last]
            order += inner
            for member in inner:
                graph[member] = nothing
            separators.append(tuple(clique.difference(inner)))
            for member in separators[-1]:
                graph[member].difference_update(inner)
                if not queued[member]:
                    queued[member] = True
                    waiting.append(member)
    return order, separators


def least_width(graph: Graph) -> int:
    """A lower bound on the width of every tree: half the mean degree of a minor of the graph.

    Each variable in turn, the least connected first, is contracted into its poorest neighbour.
    """
    graph = [adjacent - {variable} for variable, adjacent in enumerate(graph)]
    edges, width = sum(map(len, graph)) // 2, 0
    for gone, variable in enumerate(sorted(range(len(graph)), key=lambda v: len(graph[v]))):
        width = max(width, edges // (len(graph) - gone))
        if adjacent := graph[variable]:
            heir = min(adjacent, key=lambda v: len(graph[v]))
            new = adjacent - graph[heir] - {heir}
            for neighbour in adjacent:
                graph[neighbour].remove(variable)
            for neighbour in new:
                graph[neighbour].add(heir)
            graph[heir] |= new
            edges += len(new) - len(adjacent)
    return width


@collector_paused
def clique_cover(graph: Graph) -> list[tuple[int, ...]]:
    """Maximal cliques, chosen greedily, that together hold every edge."""
    uncovered = [adjacent - {variable} for variable, adjacent in enumerate(graph)]
    cover = []
    for variable, missing in enumerate(uncovered):
        while missing:
            clique = [variable, missing.pop()]
            candidates = (graph[variable] & graph[clique[1]]).difference(clique)
            while candidates:
                member = min(candidates & missing or candidates)
                clique.append(member)
                candidates &= graph[member]
                candidates.remove(member)
            for member in clique:
                uncovered[member].difference_update(clique)
            cover.append(tuple(clique))
    return cover
