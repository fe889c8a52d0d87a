"""Markov random fields."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, compress, repeat, starmap
from operator import eq
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jtree.display.outline import Outline
from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.factors.base import as_label
from jtree.factors.checks import as_numbers
from jtree.factors.factor import Factor, new_factor
from jtree.factors.graph import FactorGraph
from jtree.models.bayes import BayesNet
from jtree.models.rooting import rooted

if TYPE_CHECKING:
    import networkx as nx


class MarkovNet(FactorGraph):
    """An undirected model, built like a `FactorGraph`.

    `name` is optional, and files keep it.

    >>> field = MarkovNet()
    >>> field.add_variable("spin", 2)
    >>> field.add_factor(["spin"], [1, 3])
    """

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

        Args:
            graph: A node that is not a str or an int is named by its text.
            states: Of each node that has no attribute `states`.
            node_table: For each node that has no attribute `table`. A node needs none.
            edge_table: For each edge that has no attribute `table`.
            log: Whether the tables hold log weights.

        An undirected edge does not remember which end came first. So if its table is square and
        not symmetric, list the ends in the attribute `variables`, or use a `DiGraph`.

        >>> import networkx as nx
        >>> MarkovNet.from_networkx(nx.path_graph(3), edge_table=[[2, 1], [1, 2]])
        <MarkovNet: 3 variables, 2 factors>
        """
        import networkx as nx

        if not isinstance(graph, nx.Graph):
            raise ModelError(f"graph must be a networkx graph, not {type(graph).__name__}")
        net = cls(str(graph.name))
        if not isinstance(states, int | np.integer | str | set):
            states = list(states)
        names = {node: as_label(node) for node in graph}
        shared: dict[Any, Factor] = {}

        def add(scope: tuple[Label, ...], table: Any, is_ordered: bool) -> None:
            """A table that many nodes or edges have is checked and stored once."""
            key = (id(table), is_ordered, *[id(net._states[name]) for name in scope])
            known = shared.get(key)
            if known and (len(scope) == 1 or scope[0] != scope[1]):
                return net._factors.append(new_factor(Factor, (scope, *known[1:])))
            factor = (net.checked_factor if is_ordered else net._edge)(scope, table, bool(log))
            if factor.variables == scope and isinstance(table, np.ndarray | list | tuple):
                shared[key] = factor
            return net._factors.append(factor)

        for node, attributes in graph.nodes(data=True):
            net.add_variable(names[node], attributes.get("states", states))
            if (table := attributes.get("table", node_table)) is not None:
                add((names[node],), table, True)
        is_directed = graph.is_directed()
        for first, second, attributes in graph.edges(data=True):
            ends: tuple[Label, ...] = (names[first], names[second])
            scope = ends
            if "variables" in attributes:
                scope = tuple(map(as_label, attributes["variables"]))
                if sorted(scope, key=repr) != sorted(ends, key=repr):
                    raise ModelError(
                        f"the variables of the edge {[*ends]} must be its ends, not {[*scope]}"
                    )
            if (table := attributes.get("table", edge_table)) is None:
                raise ModelError(f"the edge {list(ends)} has no attribute 'table'; give edge_table")
            add(scope, table, is_directed or "variables" in attributes)
        return net

    @classmethod
    def from_ising(cls, h: Any, J: Any) -> Self:
        """The model of spins s = -1 or 1 whose log weight is -(sum h[i] s[i] + J[i, j] s[i] s[j]).

        Args:
            h: The fields: {variable: number}, or a list for the variables 0, 1, ...
            J: The couplings: {(variable, variable): number}, or a square matrix.

        >>> import jtree
        >>> best = jtree.compile(MarkovNet.from_ising({"a": 1}, {("a", "b"): 2})).mpe()
        >>> best.assignment, round(-best.log_weight, 6)
        ({'a': -1, 'b': 1}, -3.0)
        """
        return cls._quadratic((-1, 1), h, J)

    @classmethod
    def from_qubo(cls, Q: Any) -> Self:
        """The model of bits x whose log weight is -(sum Q[i, j] x[i] x[j]).

        Args:
            Q: {(variable, variable): number}, or a square matrix. Its diagonal is the linear part.

        >>> MarkovNet.from_qubo({("a", "a"): -1, ("a", "b"): 2})
        <MarkovNet: 2 variables, 2 factors>
        """
        return cls._quadratic((0, 1), {}, Q)

    @classmethod
    def _quadratic(cls, states: tuple[int, int], linear: Any, quadratic: Any) -> Self:
        linear, quadratic = _terms(linear, 1, "the fields"), _terms(quadratic, 2, "the couplings")
        if not all(map(isinstance, quadratic, repeat(tuple))) or set(map(len, quadratic)) - {2}:
            raise ModelError("give the couplings as a mapping {(variable, variable): number}")
        net, x = cls(), np.array(states, float)
        scopes, pairs = list(zip(linear)), list(quadratic)
        names = list(dict.fromkeys(chain(linear, chain.from_iterable(pairs))))
        if not {str, int}.issuperset(map(type, chain(linear, chain.from_iterable(pairs)))):
            labels = {node: as_label(node) for node in names}
            names = list(labels.values())
            scopes = [(labels[node],) for node in linear]
            pairs = [(labels[i], labels[j]) for i, j in pairs]
        net._add_variables(names, states)
        fields, couplings = _energies(linear.values()), _energies(quadratic.values())
        net._factors.pack_all(scopes, 0.0 - np.multiply.outer(fields, x), True)
        if any(is_square := list(starmap(eq, pairs))):
            scopes = [pair[:1] for pair in compress(pairs, is_square)]
            net._factors.pack_all(scopes, 0.0 - np.outer(couplings[is_square], x * x), True)
            pairs, couplings = [(i, j) for i, j in pairs if i != j], couplings[~np.array(is_square)]
        net._factors.pack_all(pairs, 0.0 - np.multiply.outer(couplings, np.outer(x, x)), True)
        return net

    def to_networkx(self) -> nx.Graph:
        """The graph that joins two variables if they share a factor.

        >>> list(MarkovNet.from_ising({}, {("a", "b"): 1}).to_networkx().edges)
        [('a', 'b')]
        """
        return self.moral_graph()

    def to_bayes_net(self, root: Label | None = None) -> BayesNet:
        """The Bayes net with the same distribution, its arcs pointing away from `root`.

        The graph must be a tree or a forest. A tree that does not hold `root` starts at its
        first variable.

        >>> MarkovNet.from_ising({}, {("a", "b"): -1}).to_bayes_net(root="b").parents("a")
        ('b',)
        """
        return rooted(self, root)

    def outline(self) -> Outline:
        return super().outline()._replace(shows_factors=False)

    def _edge(self, ends: tuple[Label, ...], table: Any, log: bool) -> Factor:
        """An undirected edge's factor, in the one direction that its shape or symmetry allows."""
        try:
            factor = self.checked_factor(ends, table, log)
        except ModelError:
            first, second = self.shape(ends, f"the edge {list(ends)}")
            if first == second:
                raise
            return self.checked_factor(ends[::-1], table, log)
        values = factor.values
        if values.shape[0] == values.shape[1] and not _is_symmetric(values):
            raise ModelError(
                f"the table of the undirected edge {list(ends)} is not symmetric; list its axes in "
                "the edge's attribute 'variables', or use a DiGraph"
            )
        return factor


def _terms(given: Any, axes: int, what: str) -> dict[Any, Any]:
    """A mapping, or a list or square matrix by position, less its zeros off the diagonal."""
    if hasattr(given, "items"):
        return dict(given.items())
    numbers = as_numbers(given, f"the array of {what}")
    if numbers.ndim != axes or len(set(numbers.shape)) > 1:
        raise ModelError(
            f"give {what} as a mapping or a {'list' if axes == 1 else 'square matrix'}"
        )
    if axes == 1:
        return dict(enumerate(numbers.tolist()))
    pairs = [(i, i) for i in range(len(numbers))] + np.argwhere(numbers).tolist()
    return {(i, j): numbers[i, j] for i, j in pairs}


def _energies(terms: Iterable[Any]) -> np.ndarray:
    numbers = as_numbers(list(terms), "the energy")
    if numbers.ndim > 1 or not np.isfinite(numbers).all():
        raise ModelError("every field and coupling must be one finite number")
    return numbers


def _is_symmetric(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.tobytes() == values.tobytes("F") or bool((values == values.T).all())
    return not (values != values.T).any()
