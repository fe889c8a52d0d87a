"""An order that sweeps across the graph. On a grid or a strip it has the least possible width."""

from __future__ import annotations

from heapq import heappop, heappush

from jtree.compilable import compilable
from jtree.structure.graph import Adjacency


@compilable
def sweep_order(graph: Adjacency) -> list[int]:
    """From a far corner of each component, advance a front that stays as short as it can.

    The front is the neighbours of what has been eliminated. The next variable is the one on it
    that brings in the fewest new ones, and among equals the oldest (King 1970). The time is
    O(m log m) for m edges.
    """
    order, front, visits = [], Front(graph), [-1] * len(graph)
    done = [False] * len(graph)
    for start in range(len(graph)):
        if not done[start]:
            corner = farthest(graph, start, visits, 0)
            front.reach(farthest(graph, corner, visits, 1))
        while front.heap:
            variable = heappop(front.heap)[-1]
            if not done[variable]:
                done[variable] = True
                order.append(variable)
                for v in graph[variable]:
                    front.reach(v)
    return order


class Front:
    """The variables that a sweep has reached."""

    graph: Adjacency
    reached: int
    arrival: list[int]
    """How many were reached before each one; -1 until it is."""
    unreached: list[int]
    """The neighbours of each that are yet to come."""
    heap: list[tuple[int, int, int]]
    """Those two counts for a variable, and the variable. Its last entry is its least."""

    def __init__(self, graph: Adjacency) -> None:
        self.graph, self.reached, self.arrival = graph, 0, [-1] * len(graph)
        self.unreached = [len(adjacent) for adjacent in graph]
        self.heap = []

    def reach(self, variable: int) -> None:
        arrival, unreached = self.arrival, self.unreached
        if arrival[variable] < 0:
            arrival[variable] = self.reached
            self.reached += 1
            for v in self.graph[variable]:
                unreached[v] -= 1
                if arrival[v] >= 0:
                    heappush(self.heap, (unreached[v], arrival[v], v))


def farthest(graph: Adjacency, start: int, visits: list[int], visit: int) -> int:
    """Of the variables at the greatest distance from `start`, one with the fewest neighbours.

    `visits` holds the number of the last search that met each variable, and this is `visit`.
    """
    found, level_end, best = [start], 1, start
    visits[start] = visit
    for place, variable in enumerate(found):
        if place == level_end:
            level_end, best = len(found), variable
        if len(graph[variable]) < len(graph[best]):
            best = variable
        for v in graph[variable]:
            if visits[v] != visit:
                visits[v] = visit
                found.append(v)
    return best
