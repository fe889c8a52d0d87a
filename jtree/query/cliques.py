"""The clique tree, with labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, Any

from jtree.display import Displayed, Sheet
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ModelError
from jtree.models import BayesNet, FactorGraph, Model
from jtree.runtime.solvers.families import check_whole
from jtree.runtime.solvers.trees import tree_for
from jtree.structure import Effort, Tree

if TYPE_CHECKING:
    import networkx as nx


class CliqueTree(Displayed):
    """Maximal cliques, joined so that those which hold any one variable are connected.

    >>> from jtree.testing import garden
    >>> from jtree import triangulate
    >>> triangulate(garden().model).cliques
    (('rain', 'hose', 'wet'),)
    """

    def __init__(self, tree: Tree, domain: Domain) -> None:
        self._tree, self._names = tree, domain.names
        self.width = tree.width
        """One less than the number of variables in the widest clique."""
        self.table_entries = tree.table_entries
        """The entries of one table per clique."""

    @cached_property
    def cliques(self) -> tuple[tuple[Label, ...], ...]:
        return tuple(tuple(self._names[v] for v in sorted(c)) for c in self._tree.cliques)

    @cached_property
    def entries(self) -> tuple[int, ...]:
        """The size of each clique's table."""
        return tuple(prod(self._tree.sizes[v] for v in clique) for clique in self._tree.cliques)

    @property
    def largest(self) -> tuple[Label, ...]:
        """The clique with the most entries."""
        return self.cliques[self.entries.index(max(self.entries))] if self.cliques else ()

    @property
    def edges(self) -> list[tuple[int, int]]:
        """(child, parent) pairs of positions in `cliques`. A disconnected model gives a forest."""
        return [(child, parent) for child, parent in enumerate(self._tree.parents) if parent >= 0]

    @property
    def order(self) -> tuple[Label, ...]:
        """The elimination order. Pass it to `compile` to get this tree again."""
        return tuple(self._names[variable] for variable in self._tree.order)

    def separator(self, first: int, second: int) -> tuple[Label, ...]:
        """The variables that two cliques share, given their positions.

        `first` and `second` index `cliques`.

        >>> import networkx as nx
        >>> triangulate(nx.path_graph("abc")).separator(0, 1)
        ('b',)
        """
        shared = set(self.cliques[second])
        return tuple(name for name in self.cliques[first] if name in shared)

    def to_networkx(self) -> nx.Graph:
        """The tree, with the `cliques` as nodes. Nodes have `entries`, and edges a `separator`.

        >>> import networkx as nx
        >>> triangulate(nx.path_graph("abc")).to_networkx().number_of_edges()
        1
        """
        import networkx as nx

        graph = nx.Graph()
        for clique, entries in zip(self.cliques, self.entries, strict=True):
            graph.add_node(clique, entries=entries)
        for child, parent in self.edges:
            separator = self.separator(child, parent)
            graph.add_edge(self.cliques[child], self.cliques[parent], separator=separator)
        return graph

    def _sheet(self) -> Sheet:
        parents, count = self._tree.parents, len(self.cliques)
        rows = [
            [
                str(index),
                str(parents[index]) if parents[index] >= 0 else "",
                f"{self.entries[index]:,}",
                ", ".join(map(str, self.cliques[index])),
            ]
            for index in range(min(count, MAX_ROWS))
        ]
        notes = left_out(len(rows), count, "cliques")
        notes.append(f"width {self.width}, {self.table_entries:,} table entries")
        return Sheet([["clique", "parent", "entries", "variables"]], rows, range(3), notes)

    def __repr__(self) -> str:
        return (
            f"<CliqueTree: {len(self._tree.cliques):,} cliques, width {self.width}, "
            f"{self.table_entries:,} table entries>"
        )


def triangulate(
    model: Model | nx.Graph, effort: Effort = "auto", order: Iterable[Label] | None = None
) -> CliqueTree:
    """A clique tree for a model, without allocating any table.

    A networkx graph serves too: a directed one is moralised, and a node's `states` attribute,
    two by default, is its state count. `effort` and `order` are as in `compile`.

    >>> import networkx as nx
    >>> triangulate(nx.cycle_graph(5)).width
    2
    """
    if hasattr(model, "adj"):
        domain, scopes = _from_networkx(model)
    else:
        if isinstance(model, BayesNet):
            check_whole(model)
        graph = factor_graph(model)
        domain = graph.domain()
        scopes = graph.scopes(domain)
    return CliqueTree(tree_for(domain, scopes, order, effort), domain)


def factor_graph(model: Model) -> FactorGraph:
    return checked_model(model).to_factor_graph()


def checked_model(model: Model) -> Model:
    if not isinstance(model, Model):
        inner, remedy = getattr(model, "model", model), "jtree.load reads one from a file"
        if isinstance(inner, Model):
            remedy = "pass its .model"
        elif hasattr(inner, "unroll"):
            remedy = f"pass its {'' if inner is model else '.model'}.unroll(length)"
        raise ModelError(
            f"expected a BayesNet, MarkovNet or FactorGraph, not {type(model).__name__}; {remedy}"
        )
    return model


def _from_networkx(graph: nx.Graph) -> tuple[Domain, Sequence[tuple[int, ...]]]:
    counts = graph.nodes(data="states", default=2)
    domain = Domain({node: _node_states(node, states) for node, states in counts})
    families = ((n, *graph.pred[n]) for n in graph) if graph.is_directed() else graph.edges()
    return domain, tuple(tuple({domain.numbers[n] for n in family}) for family in families)


def _node_states(node: Any, given: Any) -> tuple[Label, ...]:
    states = range(int(given)) if isinstance(given, Integral) else given
    if not (isinstance(states, Collection) and len(states)):
        raise ModelError(f"the states of node {node!r} must be a count or a list, not {given!r}")
    return tuple(states)
