"""A Bayes net as the compiler takes it."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

from jtree.domain.labels import Auxiliary, Label, unused
from jtree.factors.base import Model
from jtree.factors.costs import FULL_TABLE_ENTRIES
from jtree.factors.factor import Factor
from jtree.factors.graph import FactorGraph
from jtree.factors.noisy import Family, Gate, NoisyMax


class BaseBayesNet(Model):
    """A CPT for each variable. `BayesNet` builds, edits and checks them, which takes inference."""

    def family(self, name: Label) -> Family:
        raise NotImplementedError

    def validate(self) -> None:
        raise NotImplementedError

    def to_factor_graph(
        self, full_tables: bool = False, *, largest: int = FULL_TABLE_ENTRIES
    ) -> FactorGraph:
        """One factor per variable, in declared order.

        Without `full_tables`, a noisy-MAX or gate of more than `largest` entries becomes a chain
        through `Auxiliary` variables. Its last link takes the child's place; the other links and
        variables follow all the rest.

        >>> from jtree.testing import garden
        >>> garden().model.to_factor_graph()
        <FactorGraph: 3 variables, 3 factors>
        """
        self.validate()
        factors: list[Any] = list(map(self.family, self._states))
        between: dict[Label, Any] = {}
        for place, family in enumerate(factors.copy()):
            if isinstance(family, Factor):
                continue
            if full_tables or fits_one_table(family, largest):
                factors[place] = family.full_factor()
                continue
            combination, states = family.combination(), self._states[family.child]
            levels = [states[state] for state in combination.outcomes]
            names, taken = [], ChainMap(between, self._states)
            for parent in family.parents[:-1]:
                names.append(Auxiliary(unused(f"{family.child} up to {parent}", taken)))
                between[names[-1]] = len(levels) if combination.adds else levels
            *links, factors[place] = combination.chain(family.variables, names)
            factors += links
        graph = FactorGraph.over(self, factors)
        for name, levels in between.items():
            graph.add_variable(name, levels)
        return graph


def fits_one_table(family: NoisyMax | Gate, largest: int = FULL_TABLE_ENTRIES) -> bool:
    """Whether a noisy-MAX compiles as its full table, a chain having little or nothing to save."""
    return family.entries <= largest or len(family.parents) < 2
