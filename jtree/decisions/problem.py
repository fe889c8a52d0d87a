"""An influence diagram with its evidence, as numbers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from jtree.domain.arcs import parents_first
from jtree.domain.evidence import Encoder, Evidence
from jtree.errors import EvidenceError, ModelError
from jtree.models import Factor, InfluenceDiagram
from jtree.program.passing import axes
from jtree.program.steps import Scope
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, too_imprecise
from jtree.runtime.solvers.solver import GraphSolver


class NumberedDiagram:
    """An observed variable, such as a decision already taken, is left with one state."""

    def __init__(
        self, diagram: InfluenceDiagram, evidence: Evidence, likelihood: Evidence, options: Options
    ) -> None:
        diagram.validate()
        self.options = options
        self._net = diagram.to_bayes_net()
        self._graph = self._net.to_factor_graph()
        self.domain = self._graph.domain()
        self._scopes, number = self._graph.scopes(self.domain), self.domain.numbers.__getitem__
        encoder = Encoder(self.domain)
        self.case = encoder.encode(evidence, likelihood)
        findings = {} if evidence is None and likelihood is None else encoder.findings(self.case)
        self.states: list[int] = self.case.states[0].tolist()
        self.sizes = [
            size if s < 0 else 1 for size, s in zip(self.domain.sizes, self.states, strict=True)
        ]
        self.weighed = {v: logs for v, logs in findings.items() if self.states[v] < 0}
        """The likelihoods, and the findings of several states."""
        self.parents = {scope[-1]: scope[:-1] for scope in self._scopes}
        """In the CPTs, where a decision has none."""
        self.known = {number(d): tuple(map(number, ps)) for d, ps in diagram.decisions.items()}
        """The parents of each decision."""
        self.utilities = [
            self._restricted(tuple(map(number, parents)), values)
            for parents, values in diagram.utilities.values()
        ] or [((), np.zeros(()))]
        self.least_utilities = [float(values.min()) for _, values in self.utilities]
        self.order = list(
            parents_first(range(len(self.sizes)), (self.parents | self.known).__getitem__)
        )
        self.decisions = [v for v in self.order if v in self.known and self.states[v] < 0]
        """Those not yet taken, none before its ancestors."""
        self._latest = self._latest_decisions()
        self._check_findings(findings)
        self._is_impossible = any(logs.max() == -np.inf for logs in findings.values())

    def _latest_decisions(self) -> dict[int, tuple[int, int]]:
        """For each variable, the most open decisions on one path to it, and the last of those."""
        latest: dict[int, tuple[int, int]] = {}
        for variable in self.order:
            parents = self.known.get(variable, self.parents[variable])
            count, last = max((latest[parent] for parent in parents), default=(0, -1))
            is_open = variable in self.known and self.states[variable] < 0
            latest[variable] = (count + 1, variable) if is_open else (count, last)
        return latest

    def _check_findings(self, findings: Collection[int]) -> None:
        names = self.domain.names
        for variable in findings:
            count, decision = self._latest[variable]
            if decision == variable:
                raise EvidenceError(f"give the decision {names[variable]!r} one option, or none")
            if count:
                raise EvidenceError(
                    f"{names[variable]!r} depends on the decision {names[decision]!r}, which is "
                    "not yet taken; give that decision as evidence too, or remove the finding"
                )

    def check_total_order(self) -> None:
        """Refuse two decisions of which the arcs put neither first."""
        ranks: dict[int, int] = {}
        for decision in self.decisions:
            if (other := ranks.setdefault(self._latest[decision][0], decision)) != decision:
                first, second = self.domain.names[other], self.domain.names[decision]
                raise ModelError(
                    f"the arcs leave open whether {first!r} or {second!r} is decided first; add "
                    "an arc from the earlier to the later, or solve with forgetting=True"
                )

    def check_possible(self, log_weight: float) -> None:
        """Refuse evidence of this log weight if it is impossible, or has no digits to spare."""
        if log_weight == -np.inf or self._is_impossible:
            raise GraphSolver(self._graph, self.options).impossible(self.case)
        if log_weight < -HUGE:
            raise too_imprecise(log_weight)

    def graph(self, wanted: Iterable[int], policies: Sequence[Scope] = ()) -> NumberedGraph:
        """The findings, and the CPTs that bear on them, on a utility or on `wanted`.

        Each case supplies the tables of the `policies`.
        """
        needed = {*wanted, *self.weighed, *(v for scope, _ in self.utilities for v in scope)}
        needed.update(v for v, state in enumerate(self.states) if state >= 0)
        factors = [Factor(*self._restricted((v,), logs), True) for v, logs in self.weighed.items()]
        left_out = set(self.known)  # The CPT of a decision is uniform.
        for variable in (pending := list(needed)):
            parents = self.parents[variable]
            if split := self._split(variable):
                left_out.add(variable)
                parents = tuple(parent for scope, _ in split for parent in scope)
                factors += (Factor(*self._restricted(*table)) for table in split)
            pending += set(parents) - needed
            needed.update(parents)
        for factor, scope in zip(self._graph.factors, self._scopes, strict=True):
            if scope[-1] in needed and scope[-1] not in left_out:
                factors.append(Factor(*self._restricted(scope, factor.values), factor.log))
        scopes: Any = (*(factor.variables for factor in factors), *policies)
        return NumberedGraph(tuple(self.sizes), scopes, factors, len(policies), self.domain.names)

    def _split(self, variable: int) -> list[tuple[Scope, np.ndarray]]:
        """For an absent finding, a weight for the leak and for each cause. Otherwise nothing."""
        if (state := self.states[variable]) < 0:
            return []
        if isinstance(family := self._net.family(self.domain.names[variable]), Factor):
            return []
        effects, leak, outcomes, _ = family.combination()
        if state in outcomes[1:]:
            return []
        scopes = [(), *((self.domain.numbers[parent],) for parent in family.parents)]
        return list(zip(scopes, (np.array(t[..., 0]) for t in (leak, *effects)), strict=True))

    def _restricted(self, scope: Scope, values: Any) -> tuple[Scope, Any]:
        """A table at the observed states, with no axis of one state."""
        free = axes(scope, self.sizes)
        if len(free) == len(scope):
            return scope, values
        scope, states = axes(scope, self.domain.sizes), self.states
        values = values.reshape([self.domain.sizes[variable] for variable in scope])
        values = values[tuple(slice(None) if states[v] < 0 else states[v] for v in scope)]
        return free, values if hasattr(values, "nnz") else np.array(values, order="C")
