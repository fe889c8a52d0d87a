"""Bayes nets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import EvidenceError
from jtree.factors import BaseBayesNet
from jtree.models.directed import DirectedModel


class BayesNet(DirectedModel, BaseBayesNet):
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

    def __repr__(self) -> str:
        arcs = sum(len(family.variables) - 1 for family in self._families.values())
        return f"<BayesNet: {len(self._states)} variables, {arcs} arcs>"
