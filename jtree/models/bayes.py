"""Bayes nets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from math import prod
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.domain.labels import Auxiliary, Label
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.models.base import Model, as_axes
from jtree.models.factor import Factor, checked_distributions, fill_zero_rows
from jtree.models.graph import FactorGraph
from jtree.models.labelled import aligned
from jtree.models.noisy import NoisyMax
from jtree.models.undefined import check_unreachable
from jtree.table import Table

if TYPE_CHECKING:
    import networkx as nx

FULL_TABLE_ENTRIES = 4096
"""A noisy-MAX up to this size compiles as one table; a larger one as a chain."""


class BayesNet(Model):
    """A directed model with one conditional probability table (CPT) per variable.

    >>> net = BayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_variable("wet", ["no", "yes"])
    >>> net.add_cpt("rain", [0.8, 0.2])
    >>> net.add_cpt("wet", [[0.9, 0.1], [0.2, 0.8]], parents=["rain"])
    >>> net.cpt("wet")["yes", "no"]
    0.2
    """

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._families: dict[Label, Factor | NoisyMax] = {}
        self._undefined: dict[Label, np.ndarray] = {}

    @property
    def undefined_rows(self) -> Mapping[Label, np.ndarray]:
        """For each CPT with undefined rows, a flat mask of them. `cpt` shows them as uniform."""
        return MappingProxyType(self._undefined)

    def add_cpt(
        self,
        name: Label,
        table: Any = None,
        parents: Label | Iterable[Label] | None = (),
        log: bool = False,
        *,
        allow_undefined: bool = False,
    ) -> None:
        """Set P(name | parents), replacing any earlier CPT. The child's axis comes last.

        Rows within 2% of summing to one are normalised. With `log`, the table holds log
        probabilities, which can be smaller than a float64 can. A `Table`, or a pandas Series or
        DataFrame, is aligned by its labels. With no table the rows are uniform, ready for `fit`.

        With `allow_undefined`, a row of zeros is undefined, and `validate` makes sure that its
        parents' states cannot occur.
        """
        scope = (*as_axes(parents), name)
        owner = f"the CPT of {name!r}"
        if table is None:
            table = _uniform(self.shape(scope, owner), owner, log)
        if allow_undefined:
            shape = self.shape(scope, owner)
            table = aligned(table, scope, self._states, owner)
            table, undefined = fill_zero_rows(table, shape, owner, log)
        values = self._distributions(table, scope, owner, log)
        self.set_family(Factor(scope, values, bool(log), name))
        if allow_undefined and undefined.any():
            self._undefined[name] = undefined

    def add_noisy_or(self, name: Label, parents: Mapping[Label, float], leak: float = 0.0) -> None:
        """Make each present parent cause `name` with its own probability, independently.

        All the variables have two states, and the second means present. `leak` is the
        probability that `name` is present with no parent present.
        """
        owner = f"the noisy-OR of {name!r}"
        if not hasattr(parents, "items"):
            raise ModelError(f"give the parents in {owner} as a mapping {{parent: probability}}")
        scope = (*parents, name)
        for variable, size in zip(scope, self.shape(scope, owner), strict=True):
            if size != 2:
                raise ModelError(f"{owner} needs two states in {variable!r}; use add_noisy_max")
        for cause, chance in [*parents.items(), ("leak", leak)]:
            if isinstance(chance, str | None) or not 0 <= chance <= 1:
                raise ModelError(f"{owner} gives {cause!r} the probability {chance!r}, not in 0..1")
        effects = {parent: [[1, 0], [1 - p, p]] for parent, p in parents.items()}
        self.add_noisy_max(name, effects, leak=[1 - leak, leak])

    def add_noisy_max(
        self,
        name: Label,
        parents: Mapping[Label, Any],
        leak: Any = None,
        levels: Sequence[Label] | None = None,
    ) -> None:
        """Make `name` the highest of the levels that its parents cause independently.

        Each parent maps to a table (parent's states, child's states): what it would cause on its
        own. `leak` is the distribution caused by nothing; by default the lowest level. `levels`
        lists the child's states from lowest to highest; by default in declared order.
        """
        owner = f"the noisy-MAX of {name!r}"
        if not hasattr(parents, "items"):
            raise ModelError(f"give the parents in {owner} as a mapping {{parent: table}}")
        size = self.shape((*parents, name), owner)[-1]
        states = self._states[name]
        if levels is not None and (len(levels) != size or set(levels) != set(states)):
            raise ModelError(f"the levels of {owner} must list each of {states} once")
        order = tuple(range(size) if levels is None else map(states.index, levels))
        if leak is None:
            leak = [float(state == order[0]) for state in range(size)]
        effects = tuple(
            _dense(
                self._distributions(table, (parent, name), f"the effect of {parent!r} in {owner}")
            )
            for parent, table in parents.items()
        )
        leak = _dense(self._distributions(leak, (name,), f"the leak of {owner}"))
        self.set_family(NoisyMax(name, tuple(parents), effects, leak, order))

    def family(self, name: Label) -> Factor | NoisyMax:
        """The CPT of `name` as it was given: a table or the parameters of a noisy-MAX."""
        try:
            return self._families[name]
        except (KeyError, TypeError):
            self.shape((name,), "the request for a CPT")
            raise ModelError(
                f"variable {name!r} has no CPT; give it one with add_cpt, "
                "which needs no table if the net is to be fitted"
            ) from None

    def parents(self, name: Label) -> tuple[Label, ...]:
        """The parents of `name`, in the order of its CPT's axes."""
        return self.family(name).variables[:-1]

    def cpt(self, name: Label) -> Table:
        """P(name | parents) as a full table, the child's axis last."""
        family = self.family(name)
        factor = family.full_factor() if isinstance(family, NoisyMax) else family
        states = [self._states[variable] for variable in factor.variables]
        return Table(factor.variables, states, factor.weights())

    def validate(self) -> None:
        """Raise `ModelError` for a missing CPT, a cycle, or an undefined row that can occur."""
        self._check_arcs()
        for name, rows in self._undefined.items():
            check_unreachable(name, rows, self._families, self._states)

    def do(self, interventions: Mapping[Label, Any]) -> BayesNet:
        """A new net in which each variable of `interventions` is cut from its parents and set.

        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> net.add_cpt("rain", [0.8, 0.2])
        >>> net.do({"rain": "yes"}).cpt("rain")["yes"]
        1.0
        """
        domain, net = self.domain(), self.copy()
        for name, state in interventions.items():
            variable = domain.variable(name)
            row = np.arange(domain.sizes[variable]) == domain.state(variable, state)
            net.add_cpt(domain.names[variable], row)
        return net

    def _check_arcs(self) -> None:
        arcs = {name: self.parents(name) for name in self._states}
        declared: set[Label] = set()
        for name, parents in arcs.items():
            if not declared.issuperset(parents):
                break
            declared.add(name)
        else:
            return  # Parents come before their children, so there is no cycle to look for.
        try:
            TopologicalSorter(arcs).prepare()
        except CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise ModelError(f"the arcs form a cycle: {cycle}") from None

    def to_factor_graph(self, full_tables: bool = False) -> FactorGraph:
        """One factor per variable, in declared order.

        Without `full_tables`, a large noisy-MAX becomes a chain through `Auxiliary` variables.
        Its last link takes the child's place; the other links and variables follow all the rest.
        """
        self.validate()
        graph = FactorGraph.over(self)
        links: list[Factor] = []
        for name, states in self._states.items():
            family = self._families[name]
            if isinstance(family, Factor):
                graph._factors.append(family)
            elif full_tables or fits_one_table(family):
                graph._factors.append(family.full_factor())
            else:
                between = [_unused(f"{name} up to {p}", graph) for p in family.parents[:-1]]
                combination = family.combination()
                levels = [states[state] for state in combination.outcomes]
                for level in between:
                    graph.add_variable(level, len(levels) if combination.adds else levels)
                *inner, last = combination.chain(family.variables, between)
                graph._factors.append(last)
                links += inner
        graph._factors += links
        return graph

    def to_networkx(self) -> nx.DiGraph:
        """The arcs from parents to children."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self._states)
        graph.add_edges_from((p, name) for name in self._families for p in self.parents(name))
        return graph

    def moral_graph(self) -> nx.Graph:
        """The undirected graph that joins each variable to its parents, and those to each other."""
        import networkx as nx

        return nx.moral_graph(self.to_networkx())

    def _distributions(
        self, table: Any, scope: tuple[Label, ...], owner: str, log: bool = False
    ) -> Any:
        shape = self.shape(scope, owner)
        values = aligned(table, scope, self._states, owner)
        return checked_distributions(values, shape, owner, log, [self._states[v] for v in scope])

    def set_family(self, family: Factor | NoisyMax) -> None:
        """Set a CPT that needs no checking, such as one that `family` returned."""
        self._families[family.variables[-1]] = family
        self._undefined.pop(family.variables[-1], None)

    def __repr__(self) -> str:
        arcs = sum(len(family.variables) - 1 for family in self._families.values())
        return f"<BayesNet: {len(self._states)} variables, {arcs} arcs>"


def fits_one_table(family: NoisyMax) -> bool:
    """Whether a noisy-MAX compiles as its full table, a chain having little or nothing to save."""
    return family.entries <= FULL_TABLE_ENTRIES or len(family.parents) < 2


def _uniform(shape: tuple[int, ...], owner: str, log: bool) -> np.ndarray:
    if prod(shape) > MAX_TABLE_ENTRIES:
        raise TooLargeError(f"{owner} would pass the limit of {MAX_TABLE_ENTRIES:,} entries")
    entry = -np.log(shape[-1]) if log else 1 / shape[-1]
    return np.broadcast_to(entry, [size for size in shape if size > 1])


def _dense(values: Any) -> Any:
    return values.todense() if hasattr(values, "todense") else values


def _unused(name: str, graph: FactorGraph) -> Auxiliary:
    while name in graph.variables:
        name += "'"
    return Auxiliary(name)
