"""Markov random fields."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.models.base import as_label
from jtree.models.bayes import BayesNet
from jtree.models.graph import FactorGraph
from jtree.models.rooting import rooted

if TYPE_CHECKING:
    import networkx as nx


class MarkovNet(FactorGraph):
    """An undirected model, built like a `FactorGraph`."""

    @classmethod
    def from_networkx(
        cls,
        graph: nx.Graph,
        states: int | Iterable[Label] = 2,
        node_table: Any = None,
        edge_table: Any = None,
        log: bool = False,
    ) -> Self:
        """A pairwise model with a variable per node and a factor per edge.

        The attributes `states` and `table` of a node, and `table` of an edge, override the
        arguments. A node needs no table. A node that is not a str or an int is named by its text.

        An undirected edge does not remember which end came first. So if its table is square and
        not symmetric, list the ends in the attribute `variables`, or use a `DiGraph`.
        """
        import networkx as nx

        if not isinstance(graph, nx.Graph):
            raise ModelError(f"graph must be a networkx graph, not {type(graph).__name__}")
        net = cls(str(graph.name))
        if not isinstance(states, int | np.integer | str | set):
            states = list(states)
        for node, attributes in graph.nodes(data=True):
            net.add_variable(as_label(node), attributes.get("states", states))
            if (table := attributes.get("table", node_table)) is not None:
                net.add_factor([as_label(node)], table, log)
        for *ends, attributes in graph.edges(data=True):
            scope = [as_label(end) for end in attributes.get("variables", ends)]
            table = attributes.get("table", edge_table)
            if table is None:
                raise ModelError(f"the edge {scope} has no attribute 'table'; give edge_table")
            if set(scope) != set(map(as_label, ends)):
                raise ModelError(f"the variables of the edge {ends} must be its ends, not {scope}")
            if graph.is_directed() or "variables" in attributes:
                net.add_factor(scope, table, log)
            else:
                net._add_undirected(scope, table, log)
        return net

    def to_networkx(self) -> nx.Graph:
        """The graph that joins two variables if they share a factor."""
        return self.moral_graph()

    def to_bayes_net(self, root: Label | None = None) -> BayesNet:
        """The Bayes net with the same distribution, its arcs pointing away from `root`.

        The graph must be a tree or a forest. A tree that does not hold `root` starts at its
        first variable.
        """
        return rooted(self, root)

    def _add_undirected(self, ends: list[Label], table: Any, log: bool) -> None:
        """Add an edge's table in the one direction that its shape or symmetry allows."""
        first, second = self.shape(tuple(ends), f"the edge {ends}")
        try:
            self.add_factor(ends, table, log)
        except ModelError:
            if first == second:
                raise
            self.add_factor(ends[::-1], table, log)
        values = self._factors[-1].values
        if first == second and (values != values.T).any():
            raise ModelError(
                f"the table of the undirected edge {ends} is not symmetric; list its axes in the "
                "edge's attribute 'variables', or use a DiGraph"
            )
