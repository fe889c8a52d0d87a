"""Queries that maximise: the best assignments, marginal MAP and max-marginals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from math import inf
from operator import getitem
from typing import Any

from jtree.domain.arguments import check_count
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.variables import Names
from jtree.errors import EvidenceError
from jtree.query.base import Interventions, Queries
from jtree.query.conditioning import Ranked
from jtree.query.explanation import Explanation
from jtree.query.results import Marginals


class BestQueries(Queries):
    def mpe(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> Explanation:
        """The most probable explanation of the evidence: a best assignment of every variable.

        >>> from jtree.testing import garden
        >>> garden().mpe({"wet": "yes"}).assignment
        {'rain': 'no', 'hose': 'on', 'wet': 'yes'}
        """
        this = self.do(do) if do else self
        return this._best(None, this._encode(evidence, likelihood))

    def marginal_map(
        self,
        variables: Names,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Explanation:
        """The most probable joint value of `variables`, with the rest summed out.

        >>> from jtree.testing import garden
        >>> garden().marginal_map(["hose"], {"wet": "yes"}).assignment
        {'hose': 'on'}
        """
        this = self.do(do) if do else self
        return this._best(self.domain.variables(variables), this._encode(evidence, likelihood))

    def top_k(
        self,
        k: int,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        variables: Names | None = None,
        do: Interventions = None,
    ) -> list[Explanation]:
        """The `k` best assignments, best first; fewer if fewer are possible.

        With `variables`, they assign only those, and the rest are summed out.

        >>> from jtree.testing import garden
        >>> [best.assignment for best in garden().top_k(2, {"wet": "yes"}, variables="rain")]
        [{'rain': 'no'}, {'rain': 'yes'}]
        """
        this = self.do(do) if do else self
        asked = None if variables is None else self.domain.variables(variables)
        case = this._encode(evidence, likelihood)
        if not check_count(k, "k", error=EvidenceError):
            return []
        return this._explanations(asked, this._maxima.top_k(asked, int(k), case), case)

    def max_marginals(
        self,
        variables: Names | None = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Marginals:
        """For each state of `variables`, or of all, the log weight of its best assignment.

        >>> from jtree.testing import garden
        >>> garden().max_marginals("rain").to_numpy().round(2)
        array([-0.58, -2.19])
        """
        this = self.do(do) if do else self
        case, (asked, _) = this._encode(evidence, likelihood), self._select(variables)
        return Marginals(self.domain, asked, this._maxima.max_marginals(asked, case))

    def _best(self, variables: Sequence[int] | None, case: Cases) -> Explanation:
        found = self._maxima.best(variables, case)
        if found[0].item() == -inf:
            raise self.solver.impossible(case)
        return self._explanations(variables, found, case)[0]

    def _explanations(
        self, variables: Sequence[int] | None, found: Ranked, case: Cases
    ) -> list[Explanation]:
        (log_weights, states), names, labels = found, self.domain.shown.labels, self.domain.states
        if variables is not None:
            names, labels = [names[v] for v in variables], [labels[v] for v in variables]
            states = states.take(variables, axis=1)
        legend = self.domain.legend
        total: Any = partial(self.solver.log_partition, case)
        total = cache(total) if len(states) > 1 else total
        return [
            Explanation(
                dict(zip(names, map(getitem, labels, row), strict=False)), weight, total, legend
            )
            for row, weight in zip(states.tolist(), log_weights.tolist(), strict=True)
        ]
