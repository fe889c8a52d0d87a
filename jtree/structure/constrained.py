"""Orders that end with given variables, as marginal MAP needs.

Without those variables the graph falls into connected pieces. Eliminating a piece, in whatever
order, makes a clique of its boundary. So add those cliques, find a tree with no constraint, and
walk it in an order that finishes each piece at its boundary: the constraint costs nothing more.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jtree.collector import collector_paused
from jtree.structure.graph import moral_graph, peel
from jtree.structure.tree import Tree, check_limits


class Pieces:
    """The connected parts of a graph once the variables of `last` are taken out."""

    @collector_paused
    def __init__(self, count: int, scopes: Sequence[Sequence[int]], last: Collection[int]) -> None:
        self.last = frozenset(last)
        self.piece_of: dict[int, int] = {}
        self.boundaries: list[set[int]] = []
        """For each piece, its neighbours, which are all in `last`."""
        graph = moral_graph(count, scopes)
        for start in range(count):
            if start in self.last or start in self.piece_of:
                continue
            members, reached = [start], {start}
            for variable in members:
                self.piece_of[variable] = len(self.boundaries)
                new = graph[variable] - reached
                reached |= new
                members += new - self.last
            self.boundaries.append(reached & self.last)
            check_limits(len(self.boundaries[-1]))

    @collector_paused
    def reorder(self, tree: Tree) -> list[int]:
        """An order that ends with `last` and forms only cliques within those of `tree`.

        Each boundary must lie in a clique of the tree.
        """
        # Drop every edge that leaves a piece other than to its boundary. The parts that remain
        # are chordal and meet in cliques, so their union is chordal and can be peeled.
        parts = []
        for clique in tree.cliques:
            inside: dict[int, list[int]] = {}
            for variable in clique:
                if variable not in self.last:
                    inside.setdefault(self.piece_of[variable], []).append(variable)
            outside = self.last.intersection(clique)
            parts.append([*outside])
            parts += [[*part, *(outside & self.boundaries[p])] for p, part in inside.items()]
        graph = moral_graph(len(tree.sizes), parts)
        return peel(graph, self.last)[0] + peel(graph, ())[0]
