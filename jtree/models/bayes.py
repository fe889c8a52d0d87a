"""Bayes nets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Auxiliary, Label
from jtree.errors import EvidenceError
from jtree.models.directed import DirectedModel
from jtree.models.factor import Factor
from jtree.models.graph import FactorGraph
from jtree.models.noisy import Gate, NoisyMax

FULL_TABLE_ENTRIES = 4096
"""A noisy-MAX up to this size compiles as one table; a larger one as a chain."""


class BayesNet(DirectedModel):
    """A directed model with one conditional probability table (CPT) per variable.

    `name` is optional, and files keep it.

    >>> net = BayesNet()
    >>> net.add_variable("rain", ["no", "yes"])
    >>> net.add_variable("wet", ["no", "yes"])
    >>> net.add_cpt("rain", [0.8, 0.2])
    >>> net.add_cpt("wet", [[0.9, 0.1], [0.2, 0.8]], parents=["rain"])
    >>> net.cpt("wet")["yes", "no"]
    0.2
    """

    @classmethod
    def from_data(cls, df: Any, arcs: Iterable[Any] = (), bins: Any = None) -> Self:
        """A net with a variable for each column of a table and uniform CPTs, ready for `fit`.

        Args:
            df: A pandas, polars or Arrow table. A column's states are its categories, or else its
                sorted values. Numbers get bins, unless they are 20 or fewer whole numbers.
            arcs: Pairs (parent, child), or a networkx graph.
            bins: A count of about equally full bins, 5 by default; or a list of edges; or a
                mapping from columns to either, or to None for a state for each value. The key
                `...` stands for all the other columns.

        >>> import pandas as pd
        >>> df = pd.DataFrame({"age": [12.5, 31, 47, 68], "works": ["no", "yes", "yes", "no"]})
        >>> dict(BayesNet.from_data(df, [("age", "works")], bins=2).variables)
        {'age': ('-inf to 40', '40 to inf'), 'works': ('no', 'yes')}
        """
        from jtree.models.columns import add_columns, checked_arcs

        net = cls()
        add_columns(net, df, bins)
        parents: dict[Label, list[Label]] = {name: [] for name in net.variables}
        for parent, child in checked_arcs(net, arcs, "arcs"):
            parents[child].append(parent)
        for name, its_parents in parents.items():
            net.add_cpt(name, parents=its_parents)
        net.check_arcs()
        return net

    def do(self, interventions: Mapping[Label, Any]) -> BayesNet:
        """A new net in which some variables are cut from their parents and set (Pearl 2009).

        Args:
            interventions: {variable: the state that it is forced into}. A number finds its bin.

        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> net.add_cpt("rain", [0.8, 0.2])
        >>> net.do({"rain": "yes"}).cpt("rain")["yes"]
        1.0
        """
        if not hasattr(interventions, "items"):
            raise EvidenceError(f"do takes a mapping {{name: state}}, not {interventions!r}")
        domain, net = self.domain(), self.copy()
        variables = domain.variables(list(interventions.keys()))
        for variable, (_, state) in zip(variables, interventions.items(), strict=True):
            row = np.arange(domain.sizes[variable]) == domain.state(variable, state)
            net.add_cpt(domain.names[variable], row)
        return net

    def to_factor_graph(
        self, full_tables: bool = False, *, largest: int = FULL_TABLE_ENTRIES
    ) -> FactorGraph:
        """One factor per variable, in declared order.

        Without `full_tables`, a noisy-MAX or gate of more than `largest` entries becomes a chain
        through `Auxiliary` variables. Its last link takes the child's place; the other links and
        variables follow all the rest.

        >>> net = BayesNet()
        >>> net.add_variable("rain", 2)
        >>> net.add_cpt("rain")
        >>> net.to_factor_graph()
        <FactorGraph: 1 variables, 1 factors>
        """
        self.validate()
        factors: list[Any] = [self._families[name] for name in self._states]
        between: dict[Auxiliary, Any] = {}
        for place, family in enumerate(factors.copy()):
            if isinstance(family, Factor):
                continue
            if full_tables or fits_one_table(family, largest):
                factors[place] = family.full_factor()
                continue
            combination, states = family.combination(), self._states[family.child]
            levels = [states[state] for state in combination.outcomes]
            names = []
            for parent in family.parents[:-1]:
                name = f"{family.child} up to {parent}"
                while name in self._states or name in between:
                    name += "'"
                names.append(Auxiliary(name))
                between[names[-1]] = len(levels) if combination.adds else levels
            *links, factors[place] = combination.chain(family.variables, names)
            factors += links
        graph = FactorGraph.over(self, factors)
        for name, levels in between.items():
            graph.add_variable(name, levels)
        return graph

    def __repr__(self) -> str:
        arcs = sum(len(family.variables) - 1 for family in self._families.values())
        return f"<BayesNet: {len(self._states)} variables, {arcs} arcs>"


def fits_one_table(family: NoisyMax | Gate, largest: int = FULL_TABLE_ENTRIES) -> bool:
    """Whether a noisy-MAX compiles as its full table, a chain having little or nothing to save."""
    return family.entries <= largest or len(family.parents) < 2
