"""The moral graph, and the eliminations that add no edge to it."""

from __future__ import annotations

from collections.abc import Container, Sequence

from jtree.collector import collector_paused
from jtree.compilable import compilable
from jtree.structure.tree import MAX_CLIQUE_VARIABLES, Scopes, check_limits

Graph = list[set[int]]
"""For each variable, its neighbours and itself. An eliminated variable has the empty set."""

Adjacency = Scopes
"""The same as sorted lists, which is how compiled functions take a graph."""


def moral_graph(count: int, scopes: Scopes) -> Graph:
    """Join every two variables that share a scope."""
    graph: Graph = [{variable} for variable in range(count)]
    for scope in scopes:
        if len(scope) > MAX_CLIQUE_VARIABLES:
            check_limits(len(set(scope)))
        if len(scope) > 1:
            for variable in scope:
                graph[variable].update(scope)
    return graph


def peel(graph: Graph, last: Container[int]) -> tuple[list[int], list[list[int]]]:
    """Remove simplicial variables outside `last`, until none is left.

    The neighbours of a simplicial variable are already a clique, so every tree holds that clique
    and no order loses by starting with it. A chordal graph is peeled away entirely. Returns the
    variables in the order removed, and the separators that joined them to the rest.
    """
    order: list[int] = []
    separators: list[list[int]] = []
    waiting, queued = list(range(len(graph))), [True] * len(graph)
    for variable in waiting:
        queued[variable] = False
        clique = graph[variable]
        if not 0 < len(clique) <= MAX_CLIQUE_VARIABLES or variable in last:
            continue
        for neighbour in clique:
            if not clique <= graph[neighbour]:
                break
        else:
            # Members with no neighbour outside the clique are simplicial too.
            members, first = sorted(clique), len(order)
            separators.append([])
            for member in members:
                is_inner = len(graph[member]) == len(members) and member not in last
                (order if is_inner else separators[-1]).append(member)
            for inner in order[first:]:
                graph[inner].clear()
                for member in separators[-1]:
                    graph[member].discard(inner)
            for member in separators[-1]:
                if not queued[member]:
                    queued[member] = True
                    waiting.append(member)
    return order, separators


@compilable
def find_core(
    count: int, scopes: Scopes
) -> tuple[list[int], list[int], list[list[int]], list[list[int]], list[list[int]]]:
    """The variables that `peel` removes, and the others, which are the core.

    Then, with those numbered from 0: their graph, their parts of the scopes, and the separators
    that lie within them.
    """
    graph = moral_graph(count, scopes)
    order, separators = peel(graph, [])
    core = [variable for variable in range(count) if graph[variable]]
    numbers = [-1] * count
    for number, variable in enumerate(core):
        numbers[variable] = number
    adjacency: list[list[int]] = [_part(sorted(graph[variable]), numbers) for variable in core]
    parts: list[list[int]] = []
    inside: list[list[int]] = []
    if core:
        for scope in scopes:
            if len(scope) > 1:
                parts.append(_part(scope, numbers))
        for separator in separators:
            part = _part(separator, numbers)
            if len(part) == len(separator):
                inside.append(part)
    return order, core, adjacency, parts, inside


def _part(scope: Sequence[int], numbers: list[int]) -> list[int]:
    return [numbers[variable] for variable in scope if numbers[variable] >= 0]


@compilable
def least_width(adjacency: Adjacency) -> int:
    """A lower bound on the width of every tree: half the mean degree of a minor of the graph.

    Each variable in turn, the least connected first, is contracted into its poorest neighbour.
    """
    graph: Graph = [set(adjacent) for adjacent in adjacency]
    turns: list[tuple[int, int]] = [(len(graph[v]), v) for v in range(len(graph))]
    edges = width = 0
    for variable, adjacent in enumerate(graph):
        adjacent.discard(variable)
        edges += len(adjacent)
    edges //= 2
    for gone, (_, variable) in enumerate(sorted(turns)):
        width, heir = max(width, edges // (len(graph) - gone)), -1
        for neighbour in graph[variable]:
            graph[neighbour].discard(variable)
            if heir < 0 or (len(graph[neighbour]), neighbour) < (len(graph[heir]), heir):
                heir = neighbour
        for neighbour in graph[variable]:
            if neighbour == heir or neighbour in graph[heir]:
                edges -= 1
            else:
                graph[neighbour].add(heir)
                graph[heir].add(neighbour)
    return width


@collector_paused
def clique_cover(adjacency: Adjacency) -> list[tuple[int, ...]]:
    """Maximal cliques, chosen greedily, that together hold every edge."""
    graph = list(map(set, adjacency))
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
