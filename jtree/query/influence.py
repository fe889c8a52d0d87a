"""How much each finding moved a posterior, and whether the findings conflict with each other.

The derivative of the total by a finding's likelihood is the weight of all the other findings, so
one propagation retracts each finding in turn (Darwiche 2003).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, inf
from typing import Any, NamedTuple

import numpy as np

from jtree.display import Displayed, Sheet, probability
from jtree.display.tables import MAX_ROWS, left_out
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.legend import Legend
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.runtime.precision import log_ratio
from jtree.runtime.solvers.solver import Solver


class Influence(NamedTuple):
    """What one finding did."""

    variable: Label
    finding: Any
    """A state; a set of states; or a likelihood, as weights by state."""
    without: float
    """The posterior given all the other findings."""
    change: float
    """The posterior given all, less `without`."""
    expected: float
    """The probability of this finding, given all the others. A misfit has a small one."""


@dataclass(frozen=True)
class Influences(Displayed):
    """The findings behind one posterior, the one that moved it most first.

    >>> from jtree.testing import garden
    >>> round(garden().explain("rain", "yes", {"wet": "yes"}).posterior, 2)
    0.44
    """

    variable: Label
    state: Label
    posterior: float
    prior: float
    conflict: float
    """The sum of log P(finding), less log P(all of them). Above zero, they are less likely
    together than if they were independent, and so speak against each other (Jensen 1990)."""
    findings: tuple[Influence, ...]
    _legend: Legend = field(repr=False, compare=False)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each finding, indexed by variable.

        >>> from jtree.testing import garden
        >>> garden().explain("rain", "yes", {"wet": "yes"}).to_pandas().index.tolist()
        ['wet']
        """
        import pandas as pd

        return pd.DataFrame(self.findings, columns=Influence._fields).set_index("variable")

    def _sheet(self) -> Sheet:
        rows = [
            [
                self._legend.name(name),
                self._text(name, finding),
                probability(without),
                _signed(change),
                probability(chance),
            ]
            for name, finding, without, change, chance in self.findings[:MAX_ROWS]
        ]
        verdict = "speak against each other" if self.conflict > 1e-9 else "do not conflict"
        notes = [
            *left_out(len(rows), len(self.findings), "findings"),
            f"P({self.variable}={self.state}) went from {probability(self.prior)} to "
            f"{probability(self.posterior)}",
            f"conflict {round(self.conflict, 9) + 0:.3g}: the findings {verdict}",
        ]
        return Sheet([Influence._fields], rows, range(2, 5), notes)

    def _text(self, name: Label, finding: Any) -> str:
        if isinstance(finding, dict):
            return ", ".join(f"{state}: {weight:.3g}" for state, weight in finding.items())
        states = sorted(finding, key=str) if isinstance(finding, set) else [finding]
        return " or ".join(map(str, self._legend.states(name, states)))


def _signed(change: float) -> str:
    return "0" if abs(change) < 1e-14 else "+-"[change < 0] + probability(abs(change))


class InfluenceQueries(Queries):
    @np.errstate(under="ignore")
    def explain(
        self,
        variable: Label,
        state: Label,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Influences:
        """How much each finding moved P(`variable` = `state`), and whether the findings conflict.

        Evidence and a likelihood on one variable count as one finding.

        >>> from jtree.testing import garden
        >>> why = garden().explain("rain", "yes", {"wet": "yes", "hose": "on"})
        >>> {finding.variable: round(finding.without, 2) for finding in why.findings}
        {'hose': 0.44, 'wet': 0.2}
        """
        this = self.do(do) if do else self
        solver, domain, case = this.solver, self.domain, this._encode(evidence, likelihood)
        target = domain.variable(variable)
        number = domain.state(target, state)
        is_state = np.arange(domain.sizes[target]) == number
        findings = solver.encoder.findings(case)
        if (log_weight := solver.log_partition(case)) == -inf:
            raise solver.impossible(case)
        nothing = this._encode(None)
        priors = solver.log_marginals([target, *findings], nothing)
        posterior = _share(solver.log_marginals([target], case)[0], is_state)

        influences, conflict = [], -log_ratio(log_weight, solver.log_normaliser)
        retracted = _retracted(solver, target, is_state, findings)
        for (found, logs), prior, rest in zip(findings.items(), priors[1:], retracted, strict=True):
            without, others = _share(rest, np.array([True, False])), np.logaddexp(*rest)
            conflict += np.logaddexp.reduce(prior + logs) - np.logaddexp.reduce(prior)
            expected = min(1.0, exp(log_weight - logs.max() - others))
            name, finding = domain.names[found], solver.encoder.decode(found, logs)
            influences.append(Influence(name, finding, without, posterior - without, expected))
        influences.sort(key=lambda influence: -abs(influence.change))
        names = domain.names[target], domain.states[target][number]
        before = _share(priors[0], is_state)
        return Influences(
            *names, posterior, before, float(conflict), tuple(influences), domain.legend
        )


def _share(logs: np.ndarray, part: np.ndarray) -> float:
    return min(1.0, exp(np.logaddexp.reduce(logs[part]) - np.logaddexp.reduce(logs)))


def _split(logs: np.ndarray, part: np.ndarray) -> np.ndarray:
    return np.array([np.logaddexp.reduce(logs[side], initial=-inf) for side in (part, ~part)])


def _retracted(
    solver: Solver, target: int, is_state: np.ndarray, findings: dict[int, np.ndarray]
) -> Sequence[np.ndarray]:
    """For each finding, the log weights of the state and of the other states, without it."""
    encoder = solver.encoder
    if solver.deferred or not findings:  # Only its evidence brings such a model within reach.
        cases = (encoder.case({v: findings[v] for v in findings if v != f}) for f in findings)
        return [_split(solver.log_marginals([target], case)[0], is_state) for case in cases]
    both = Cases(encoder.encode(None).states.repeat(2, axis=0), wanted=np.array(list(findings)))
    for variable, logs in findings.items():
        encoder.weigh(both, variable, logs)
    encoder.weigh(both, target, np.where([is_state, ~is_state], 0.0, -inf))
    goal = Goal(Kind.GRADIENTS, tuple(range(solver.domain.visible)), log=True)
    values = solver.run(goal, both).values
    slopes = np.hsplit(values, np.cumsum([len(logs) for logs in findings.values()])[:-1])
    return [
        _split(slope[0], is_state) if variable == target else np.logaddexp.reduce(slope, axis=1)
        for variable, slope in zip(findings, slopes, strict=True)
    ]
