"""The weighted min-fill order (Koller and Friedman 2009, section 9.4.3)."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf

from jtree.collector import collector_paused
from jtree.errors import TooLargeError
from jtree.structure.graph import Graph

WIDE = 50
"""A variable with more neighbours than this forms a clique too large for any query."""

MAX_WIDE_WORK = 100_000_000
"""Steps to spend on such variables before giving up."""


@collector_paused
def min_fill_order(sizes: Sequence[int], graph: Graph, widest: float = inf) -> list[int]:
    """Always eliminate the variable whose missing edges weigh least.

    An edge weighs the product of its ends' state counts. Ties go to the lighter neighbourhood.
    Scores are updated edge by edge, so the time is that of one set intersection per edge of the
    triangulated graph. Raises `TooLargeError` rather than work long on a useless order, or
    give a variable more than `widest` neighbours.
    """
    degree = sum(map(len, graph)) // max(len(graph), 1)
    # A graph has a subgraph in which every variable has at least half the mean degree.
    wide_work = len(graph) * degree**2 if degree > 2 * WIDE else 0
    check_work(wide_work)
    scores = FillScores(sizes, graph)
    fill, weight = scores.fill, scores.weight
    heap = [(fill[v], weight[v], v) for v in range(len(graph))]
    heapify(heap)
    order: list[int] = []
    while len(order) < len(graph):
        its_fill, its_weight, variable = heappop(heap)
        if its_fill == fill[variable] and its_weight == weight[variable]:
            check_ceiling(len(scores.neighbours[variable]), widest)
            if its_fill and len(scores.neighbours[variable]) > WIDE:
                wide_work += len(scores.neighbours[variable]) ** 3
                check_work(wide_work)
            order.append(variable)
            for v in scores.eliminate(variable):
                heappush(heap, (fill[v], weight[v], v))
    return order


def check_ceiling(size: float, ceiling: float) -> None:
    if size > ceiling:
        raise TooLargeError("the clique tree would be too large")


def check_work(wide_work: int) -> None:
    """Give up past the limit."""
    if wide_work > MAX_WIDE_WORK:
        raise TooLargeError("the graph is too wide for a min-fill order")


class FillScores:
    """A graph under elimination, with what it would cost to eliminate each variable next."""

    def __init__(self, sizes: Sequence[int], graph: Graph) -> None:
        self.sizes = sizes
        self.neighbours: list[set[int]] = [set() for _ in graph]
        self.weight = [0] * len(graph)
        """The state counts of each variable's neighbours, summed."""
        self.fill = [0] * len(graph)
        """The weight of the edges missing among those neighbours; -1 once eliminated."""
        for a, adjacent in enumerate(graph):
            for b in adjacent:
                if a < b:
                    self.join(a, b)

    def join(self, a: int, b: int) -> set[int]:
        """Add an edge, and return the common neighbours of its ends."""
        sizes, neighbours, weight, fill = self.sizes, self.neighbours, self.weight, self.fill
        common = neighbours[a] & neighbours[b]
        edge = sizes[a] * sizes[b]
        shared = 0
        for v in common:
            fill[v] -= edge
            shared += sizes[v]
        fill[a] += sizes[b] * (weight[a] - shared)
        fill[b] += sizes[a] * (weight[b] - shared)
        weight[a] += sizes[b]
        weight[b] += sizes[a]
        neighbours[a].add(b)
        neighbours[b].add(a)
        return common

    def eliminate(self, variable: int) -> set[int]:
        """Join the variable's neighbours, remove it, and return those whose scores changed."""
        sizes, neighbours, weight, fill = self.sizes, self.neighbours, self.weight, self.fill
        clique = neighbours[variable]
        changed = set(clique)
        for a in clique:
            if not fill[variable]:
                break
            for b in clique - neighbours[a]:
                if b != a:
                    changed |= self.join(a, b)
        size = sizes[variable]
        for a in clique:
            neighbours[a].remove(variable)
            weight[a] -= size
            fill[a] -= size * (weight[a] - weight[variable] + sizes[a])
        clique.clear()
        fill[variable] = -1
        changed.discard(variable)
        return changed
