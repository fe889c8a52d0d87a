"""The factor graph: the form in which every model is compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import combinations, repeat
from operator import eq, itemgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jtree.collector import collector_paused
from jtree.display.outline import Outline
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import ModelError
from jtree.factors.base import Model, as_axes
from jtree.factors.checks import are_weights, as_numbers, checked_table
from jtree.factors.factor import Factor, small_factor, small_table, summed_out
from jtree.factors.labelled import aligned
from jtree.factors.noisy import renamed
from jtree.factors.packed import FactorList

if TYPE_CHECKING:
    import networkx as nx


_SEQUENCES = (list, tuple)


class FactorGraph(Model):
    """A product of factors. The weight of an assignment is the product of their entries.

    `name` is optional, and files keep it.

    >>> graph = FactorGraph()
    >>> graph.add_variable("a", 2)
    >>> graph.add_factor(["a"], [1.0, 3.0])
    """

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._factors = FactorList()

    @classmethod
    def over(cls, model: Model, factors: Iterable[Factor] = ()) -> Self:
        """The name, variables and metadata of `model`, with `factors` that need no checking.

        >>> FactorGraph.over(Model(), [Factor((), np.array(2.0))])
        <FactorGraph: 0 variables, 1 factors>
        """
        graph = super().over(model)
        graph._factors = copy(factors) if type(factors) is FactorList else FactorList(factors)
        return graph

    @property
    def factors(self) -> Sequence[Factor]:
        """The factors, in the order added."""
        return tuple(self._factors)

    @property
    def factor_list(self) -> FactorList:
        """The graph's own list of its factors, for the compiler to read in bulk."""
        return self._factors

    def scopes(self, domain: Domain) -> Sequence[tuple[int, ...]]:
        """The variables of each factor, by their numbers in `domain`.

        >>> from jtree.testing import garden
        >>> garden().model.to_factor_graph().scopes(garden().domain)
        ((0,), (1,), (0, 1, 2))
        """
        return self._factors.numbered(domain.numbers)

    def add_factor(self, variables: Label | Iterable[Label], table: Any, log: bool = False) -> None:
        """Multiply in a table.

        Args:
            variables: In the order of the table's axes.
            table: An array, dense or sparse; or a mapping by states, a `Table`, or a pandas Series
                or DataFrame, which is aligned by its labels.
            log: Whether the table holds log weights, so that -inf forbids a combination.

        >>> graph = FactorGraph()
        >>> graph.add_variable("spin", ["up", "down"])
        >>> graph.add_factor(["spin"], {"up": 1, "down": 3})
        >>> graph.factors[0].values.tolist()
        [1.0, 3.0]
        """
        scope = (*variables,) if type(variables) in _SEQUENCES else as_axes(variables)  # type: ignore[misc]
        if (values := small_table(table, scope, self._states, log)) is None:
            self._factors.append(self.checked_factor(scope, table, bool(log)))
        else:
            self._factors.pack(scope, values, bool(log))

    @collector_paused
    def add_factors(
        self, scopes: Iterable[Iterable[Label]], tables: Any, log: bool = False
    ) -> None:
        """Multiply in many tables of one shape, faster than one by one.

        Args:
            scopes: The variables of each factor.
            tables: An array whose first axis runs over the factors.
            log: As in `add_factor`.

        >>> graph = FactorGraph()
        >>> for name in "abc":
        ...     graph.add_variable(name, 2)
        >>> graph.add_factors([("a", "b"), ("b", "c")], np.ones((2, 2, 2)))
        >>> len(graph.factors)
        2
        """
        scopes = scopes.tolist() if isinstance(scopes, np.ndarray) else scopes
        listed = [tuple(s) if type(s) in _SEQUENCES else as_axes(s) for s in scopes]
        values = as_numbers(tables, "the array of tables")
        if values.shape[:1] != (len(listed),):
            raise ModelError(f"there are {len(listed)} scopes, but tables of shape {values.shape}")
        if self._all_have_shape(listed, values.shape[1:]) and are_weights(values, log):
            self._factors.pack_all(listed, values, bool(log))
        else:
            for factor in list(map(self.checked_factor, listed, values, repeat(bool(log)))):
                self._factors.append(factor)

    def replace_factor(self, index: int, table: Any, log: bool | None = None) -> None:
        """Give a factor new numbers.

        Args:
            index: Its position in `factors`.
            table: As in `add_factor`.
            log: Whether they are log weights. By default, if the factor was given as those.

        >>> graph = FactorGraph()
        >>> graph.add_variable("a", 2)
        >>> graph.add_factor(["a"], [1, 3])
        >>> graph.replace_factor(0, [2, 5])
        >>> graph.factors[0].values.tolist()
        [2.0, 5.0]
        """
        count = len(self._factors)
        if not (isinstance(index, int | np.integer) and -count <= index < count):
            raise ModelError(f"there is no factor {index!r}; the model has {count}, counted from 0")
        old = self._factors[index]
        log = old.given_in_logs if log is None else bool(log)
        self._factors.replace(index, self.checked_factor(old.variables, table, log))

    def remove_variable(self, name: Label) -> None:
        """Sum out the variable `name`, so that the others keep their joint weights.

        Its factors give way to one over its neighbours, which comes last in `factors`.

        >>> graph = FactorGraph()
        >>> graph.add_variable("a", 2)
        >>> graph.add_variable("b", 2)
        >>> graph.add_factor(["a", "b"], [[1, 2], [3, 4]])
        >>> graph.remove_variable("a")
        >>> graph.factors[0].values.round(6).tolist()
        [4.0, 6.0]
        """
        self._check_node(name, "the request to remove a variable")
        summed = summed_out([f for f in self._factors if name in f.variables], name, self._states)
        self._factors = FactorList([*(f for f in self._factors if name not in f.variables), summed])
        self._forget(name)

    def checked_factor(self, scope: tuple[Label, ...], table: Any, log: bool) -> Factor:
        """The factor that `add_factor` would add for a `scope`, a `table` and `log`.

        >>> FactorGraph().checked_factor((), 2, log=False)
        Factor(variables=(), values=array(2.), log=False, child=None)
        """
        if factor := small_factor(table, scope, self._states, log):
            return factor
        owner = f"the factor over {list(scope)}"
        shape = self.shape(scope, owner)
        values = checked_table(aligned(table, scope, self._states, owner), shape, owner, log)
        return Factor(scope, values, log)

    def to_factor_graph(self) -> FactorGraph:
        return FactorGraph.over(self, self._factors)

    def to_networkx(self) -> nx.Graph:
        """The bipartite graph of variables and factors. Factor i is the node `("factor", i)`.

        >>> from jtree.testing import garden
        >>> list(garden().model.to_factor_graph().to_networkx()["wet"])
        [('factor', 2)]
        """
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(self._states, bipartite=0)
        for index, scope in enumerate(self._factors.scopes):
            graph.add_node(("factor", index), bipartite=1)
            graph.add_edges_from((("factor", index), name) for name in scope)
        return graph

    def moral_graph(self) -> nx.Graph:
        """The graph that joins two variables if they share a factor.

        >>> from jtree import MarkovNet
        >>> field = MarkovNet.from_ising({}, {("a", "b"): 1})
        >>> list(field.moral_graph().edges)
        [('a', 'b')]
        """
        import networkx as nx

        graph = nx.empty_graph(self._states)
        for scope in self._factors.scopes:
            graph.add_edges_from(combinations(scope, 2))
        return graph

    def outline(self) -> Outline:
        return super().outline()._replace(scopes=self._factors.scopes, shows_factors=True)

    def _all_have_shape(self, scopes: list[tuple[Label, ...]], shape: tuple[int, ...]) -> bool:
        """Whether each scope lists declared variables of these sizes, once each."""
        if not shape or set(map(len, scopes)) != {len(shape)}:
            return False
        columns = [list(map(itemgetter(axis), scopes)) for axis in range(len(shape))]
        try:
            sizes = [set(map(len, map(self._states.__getitem__, names))) for names in columns]
        except (KeyError, TypeError):
            return False
        repeats = any(any(map(eq, *pair)) for pair in combinations(columns, 2))
        return sizes == [{size} for size in shape] and not repeats

    def _rename(self, new: Callable[[Label], Label]) -> None:
        super()._rename(new)
        self._factors = FactorList([renamed(factor, new) for factor in self._factors])

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self._states)} variables, {len(self._factors)} factors>"
        )
