"""Queries that sum: marginals, joints and totals."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.contract import Semiring
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import as_scope
from jtree.domain.variables import Domain, Names
from jtree.errors import TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.program import Goal, Kind
from jtree.query.base import Interventions, Queries
from jtree.query.results import Marginals
from jtree.runtime.engine import as_semiring
from jtree.runtime.precision import log_ratio
from jtree.runtime.runners.normalising import normalise
from jtree.runtime.solvers.solver import MARGINALS, TOTAL, Solver
from jtree.table import Table


class PosteriorQueries(Queries):
    def marginals(
        self,
        variables: Names | None = None,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Marginals:
        """The posterior of each of `variables`, or of all. Observed variables are one-hot.

        >>> from jtree.testing import garden
        >>> round(garden().marginals(evidence={"wet": "yes"})["rain"]["yes"], 2)
        0.44
        """
        this = self.do(do) if do else self
        asked, wanted = this._select(variables)
        if likelihood is None and (answer := this._repeat(MARGINALS, evidence)):
            values = answer[1] if wanted is None else _tables_of(asked, answer[1], self.domain)
            return Marginals(self.domain, asked, values)
        case = this._encode(evidence, likelihood)
        case.wanted = wanted
        return Marginals(self.domain, asked, this.solver.run_possible(MARGINALS, case).values[0])

    def joint(
        self,
        variables: Names,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        given: Names | None = None,
        do: Interventions = None,
    ) -> Table:
        """The posterior over any `variables` together, with its axes in the order listed.

        With `given`, it is conditional on those variables, whose axes come first as in a CPT. Where
        their states are impossible, it holds NaN.

        >>> from jtree.testing import garden
        >>> round(garden().joint("rain", given="wet")["yes", "yes"], 2)
        0.44
        """
        this = self.do(do) if do else self
        case = this._encode(evidence, likelihood)
        if given is None:
            return joint(this.solver, self.domain.variables(variables), case)
        scope = self.domain.variables([*as_scope(given), *as_scope(variables)])
        starts(this.solver, [scope], always_dense=True)
        logs = dense(this.solver.run_possible(Goal(Kind.JOINT, scope, log=True), case).values[0])
        conditions = scope[: len(as_scope(given))]
        this.solver.check_conditionals(case, conditions, logs)
        row = prod(self.domain.sizes[variable] for variable in scope[len(conditions) :])
        return Table.over(self.domain, scope, normalise(logs, np.arange(0, len(logs) + 1, row)))

    def log_partition(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> float:
        """The log of the total weight that agrees with the evidence; -inf if none does.

        >>> from jtree.testing import garden
        >>> round(garden().log_partition(likelihood={"rain": [1, 6]}), 3)
        0.693
        """
        this = self.do(do) if do else self
        if likelihood is None and (answer := this._repeat(TOTAL, evidence)):
            return answer[0]
        return this.solver.log_partition(this._encode(evidence, likelihood))

    def log_probability(
        self, evidence: Evidence = None, likelihood: Evidence = None, *, do: Interventions = None
    ) -> float:
        """log P(evidence); -inf if it is impossible.

        >>> from jtree.testing import garden
        >>> round(garden().log_probability({"rain": "yes"}), 3)
        -1.609
        """
        this = self.do(do) if do else self
        return log_ratio(this.log_partition(evidence, likelihood), this.solver.log_normaliser)

    def evaluate(
        self,
        semiring: str | Semiring,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        do: Interventions = None,
    ) -> Any:
        """The total in `semiring`: a `Semiring`, or a name such as "count" or "min-sum".

        >>> from jtree.testing import garden
        >>> garden().evaluate("count")
        7
        """
        this = self.do(do) if do else self
        algebra = as_semiring(semiring)
        solver = this.solver if algebra.reduction or this._levels_are_settled else this._unchained
        case = solver.encoder.encode(evidence, likelihood)
        if algebra.reduction == "max":
            return algebra.present(this._maxima.best(None, case)[0])
        return solver.evaluate(algebra, case)


def _tables_of(variables: Sequence[int], values: np.ndarray, domain: Domain) -> np.ndarray:
    """Some variables' tables end to end, out of those of all."""
    offsets = domain.offsets
    if len(variables) == 1 or type(variables) is range:
        return values[offsets[variables[0]] : offsets[variables[-1] + 1]]
    return values[[at for v in variables for at in range(offsets[v], offsets[v + 1])]]


def starts(
    solver: Solver,
    scopes: Sequence[Sequence[int]],
    domain: Domain | None = None,
    always_dense: bool = False,
) -> list[int]:
    """Where tables over these scopes start when laid end to end, if they are not too large.

    `always_dense` says that they will be dense even if the model is sparse.
    """
    sizes = (domain or solver.domain).sizes
    places = [0, *accumulate(prod(sizes[variable] for variable in scope) for scope in scopes)]
    if places[-1] <= MAX_TABLE_ENTRIES:
        return places
    if always_dense or not solver.is_sparse:
        advice = (
            "it has one for every table entry, zero or not"
            if always_dense
            else "ask about fewer variables"
        )
        raise TooLargeError(
            f"the answer would hold {places[-1]:,} numbers, and the limit is "
            f"{MAX_TABLE_ENTRIES:,}; {advice}"
        )
    if places[-1] >= 2**63:
        raise TooLargeError(
            f"the answer would span {places[-1]:,} entries, and a sparse array must span fewer "
            "than 2^63, however few it stores; ask about fewer variables"
        )
    return places


def joint(solver: Solver, variables: tuple[int, ...], cases: Cases, log: bool = False) -> Table:
    """The posterior over some variables; with `log`, their unnormalised log weights."""
    starts(solver, [variables])
    goal = Goal(Kind.JOINT, variables, log)
    result = solver.run(goal, cases) if log else solver.run_possible(goal, cases)
    return Table.over(solver.domain, variables, result.values[0])
