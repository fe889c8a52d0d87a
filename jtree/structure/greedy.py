"""The weighted min-fill order (Koller and Friedman 2009, section 9.4.3)."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush

from jtree.compilable import compilable
from jtree.errors import TooLargeError
from jtree.structure.graph import Adjacency
from jtree.structure.tree import check_ceiling

WIDE = 50
"""A variable with more neighbours than this forms a clique too large for any query."""

MAX_WIDE_WORK = 100_000_000
"""Steps to spend on such variables before giving up."""


@compilable
def min_fill_order(sizes: Sequence[int], graph: Adjacency, widest: int) -> list[int]:
    """Always eliminate the variable whose missing edges weigh least.

    An edge weighs the product of its ends' state counts. Ties go to the lighter neighbourhood.
    Scores are updated edge by edge, so the time is that of one set intersection per edge of the
    triangulated graph. Raises `TooLargeError` rather than work long on a useless order, or
    give a variable more than `widest` neighbours.
    """
    ends = 0
    for adjacent in graph:
        ends += len(adjacent)
    degree = ends // max(len(graph), 1)
    # A graph has a subgraph in which every variable has at least half the mean degree.
    wide_work = len(graph) * degree**2 if degree > 2 * WIDE else 0
    check_work(wide_work)
    scores = FillScores(sizes, graph)
    fill, weight = scores.fill, scores.weight
    heap: list[tuple[int, int, int]] = [(fill[v], weight[v], v) for v in range(len(graph))]
    heap.sort()
    order: list[int] = []
    while len(order) < len(graph):
        its_fill, its_weight, variable = heappop(heap)
        if its_fill == fill[variable] and its_weight == weight[variable]:
            degree = len(scores.neighbours[variable])
            check_ceiling(degree, widest)
            if its_fill and degree > WIDE:
                wide_work += degree**3
                check_work(wide_work)
            order.append(variable)
            scores.eliminate(variable)
            for v in scores.changed:
                heappush(heap, (fill[v], weight[v], v))
    return order


def check_work(wide_work: int) -> None:
    """Give up past the limit."""
    if wide_work > MAX_WIDE_WORK:
        raise TooLargeError("the graph is too wide for a min-fill order")


class FillScores:
    """A graph under elimination, with what it would cost to eliminate each variable next."""

    sizes: Sequence[int]
    neighbours: list[set[int]]
    weight: list[int]
    """The state counts of each variable's neighbours, summed."""
    fill: list[int]
    """The weight of the edges missing among those neighbours; -1 once eliminated."""
    changed: set[int]
    """The variables whose scores the last elimination changed."""

    def __init__(self, sizes: Sequence[int], graph: Adjacency) -> None:
        self.sizes, self.changed = sizes, set()
        self.neighbours = [set() for _ in graph]
        self.weight, self.fill = [0] * len(graph), [0] * len(graph)
        for a, adjacent in enumerate(graph):
            for b in adjacent:
                if a < b:
                    self.join(a, b)

    def join(self, a: int, b: int) -> None:
        """Add an edge. It is no longer missing for the common neighbours of its ends."""
        sizes, weight, fill = self.sizes, self.weight, self.fill
        few, many = self.neighbours[a], self.neighbours[b]
        if len(few) > len(many):
            a, b, few, many = b, a, many, few
        edge, shared = sizes[a] * sizes[b], 0
        for v in few:
            if v in many:
                fill[v] -= edge
                shared += sizes[v]
                self.changed.add(v)
        fill[a] += sizes[b] * (weight[a] - shared)
        fill[b] += sizes[a] * (weight[b] - shared)
        weight[a] += sizes[b]
        weight[b] += sizes[a]
        few.add(b)
        many.add(a)

    def eliminate(self, variable: int) -> None:
        """Join the variable's neighbours, and remove it."""
        sizes, neighbours, weight, fill = self.sizes, self.neighbours, self.weight, self.fill
        clique, size = neighbours[variable], sizes[variable]
        self.changed.clear()
        self.changed.update(clique)
        for a in clique:
            if not fill[variable]:
                break
            adjacent = neighbours[a]
            for b in clique:
                if b not in adjacent and b != a:
                    self.join(a, b)
        for a in clique:
            neighbours[a].discard(variable)
            weight[a] -= size
            fill[a] -= size * (weight[a] - weight[variable] + sizes[a])
        clique.clear()
        fill[variable] = -1
        self.changed.discard(variable)
