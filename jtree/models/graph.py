"""The factor graph: the form in which every model is compiled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ModelError
from jtree.models.base import Model, as_axes
from jtree.models.factor import Factor, checked_table
from jtree.models.labelled import aligned

if TYPE_CHECKING:
    import networkx as nx


class FactorGraph(Model):
    """A product of factors. The weight of an assignment is the product of their entries.

    >>> graph = FactorGraph()
    >>> graph.add_variable("a", 2)
    >>> graph.add_factor(["a"], [1.0, 3.0])
    """

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._factors: list[Factor] = []

    @classmethod
    def over(cls, model: Model, factors: Iterable[Factor] = ()) -> Self:
        """The name, variables and metadata of `model`, with `factors` that need no checking."""
        graph = super().over(model)
        graph._factors = list(factors)
        return graph

    _of = over

    @property
    def factors(self) -> Sequence[Factor]:
        """The factors, in the order added."""
        return tuple(self._factors)

    def scopes(self, domain: Domain) -> tuple[tuple[int, ...], ...]:
        """The variables of each factor, by their numbers in `domain`."""
        number = domain.numbers.__getitem__
        return tuple([tuple(map(number, factor.variables)) for factor in self._factors])

    def add_factor(self, variables: Label | Iterable[Label], table: Any, log: bool = False) -> None:
        """Multiply in a table with one axis per variable: an array, dense or sparse.

        A `Table`, or a pandas Series or DataFrame, is aligned by its labels.
        With `log`, the table holds log weights, and -inf forbids a combination.
        """
        self._factors.append(self._checked_factor(as_axes(variables), table, bool(log)))

    def replace_factor(self, index: int, table: Any, log: bool | None = None) -> None:
        """Give a factor new numbers. By default they are log weights if it was given as those."""
        count = len(self._factors)
        if not (isinstance(index, int | np.integer) and -count <= index < count):
            raise ModelError(f"there is no factor {index!r}; the model has {count}, counted from 0")
        old = self._factors[index]
        log = old.given_in_logs if log is None else bool(log)
        self._factors[index] = self._checked_factor(old.variables, table, log)

    def _checked_factor(self, scope: tuple[Label, ...], table: Any, log: bool) -> Factor:
        owner = f"the factor over {list(scope)}"
        shape = self.shape(scope, owner)
        values = checked_table(aligned(table, scope, self._states, owner), shape, owner, log)
        return Factor(scope, values, log)

    def to_factor_graph(self) -> FactorGraph:
        return FactorGraph.over(self, self._factors)

    def to_networkx(self) -> nx.Graph:
        """The bipartite graph of variables and factors. Factor i is the node `("factor", i)`."""
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(self._states, bipartite=0)
        for index, factor in enumerate(self._factors):
            graph.add_node(("factor", index), bipartite=1)
            graph.add_edges_from((("factor", index), name) for name in factor.variables)
        return graph

    def moral_graph(self) -> nx.Graph:
        """The graph that joins two variables if they share a factor."""
        from itertools import combinations

        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(self._states)
        for factor in self._factors:
            graph.add_edges_from(combinations(factor.variables, 2))
        return graph

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self._states)} variables, {len(self._factors)} factors>"
        )
