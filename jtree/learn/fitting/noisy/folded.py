"""A net's structure with its noisy families whole, and where the parameters of each part lie."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.domain.variables import Domain
from jtree.factors.combination import Combination
from jtree.models import BayesNet, Factor, Gate, NoisyMax
from jtree.program.steps import Scope
from jtree.runtime.graph import Family, NumberedGraph

NO_ENTRY = -1
"""In place of the position of a parameter, for a weight that is not fitted.

As an index it reaches the spare last slot of `Links`, which weighs one and is never counted."""


class Noisy(NamedTuple):
    """A noisy family, by the positions of its parameters in the vector of log weights."""

    parents: Scope
    levels: tuple[int, ...]
    """The child's state at each level."""
    entries: list[np.ndarray]
    """For each parent and then for the leak: (its states, levels). The leak has one state."""


class Folded:
    """Some variables of a net, numbered anew. It holds no fitted weight, so plans serve for any.

    `spans` gives each variable's parameters: its CPT, or its leak and then its effects.
    """

    def __init__(self, net: BayesNet, domain: Domain, spans: Mapping[int, list[slice]]) -> None:
        self.positions = {variable: at for at, variable in enumerate(spans)}
        """The new number of each variable."""
        self.sizes = sizes = tuple([domain.sizes[variable] for variable in spans])
        self.names = [domain.names[variable] for variable in spans]
        self.tables: dict[Scope, np.ndarray] = {}
        """The entries of the plain CPTs. Each cause has a table of its own, for its marginal."""
        self.noisy: dict[int, Noisy] = {}
        families = []
        for name, own in zip(self.names, spans.values(), strict=True):
            cpt, entries = net.family(name), [np.arange(span.start, span.stop) for span in own]
            scope = tuple([self.positions[domain.numbers[member]] for member in cpt.variables])
            if isinstance(cpt, Gate):
                families.append(Family(scope, cpt.combination()))
            elif isinstance(cpt, NoisyMax) and cpt.parents:
                leak, *effects = (e.reshape(-1, len(cpt.leak))[:, cpt.levels] for e in entries)
                self.noisy[scope[-1]] = Noisy(scope[:-1], cpt.levels, [*effects, leak])
                ones = [np.ones(effect.shape) for effect in effects]
                families.append(Family(scope, Combination(ones, ones[0][0], cpt.levels)))
            else:
                self.tables[scope] = entries[0]
        self.causes = frozenset[int]().union(*[family.parents for family in self.noisy.values()])
        for cause in sorted(self.causes):
            self.tables.setdefault((cause,), np.full(sizes[cause], NO_ENTRY))
        self.families = dict(enumerate(families, len(self.tables)))
        """By position, after the tables."""

    def graph(self) -> NumberedGraph:
        """A factor over nothing holds each family's place."""
        scopes = [*self.tables, *[()] * len(self.families)]
        ones = [Factor(s, np.ones(prod([self.sizes[v] for v in s]))) for s in scopes]
        return NumberedGraph(self.sizes, scopes, ones, names=self.names)
