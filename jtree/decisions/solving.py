"""Choosing the method that solves a diagram."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from jtree.collector import collector_paused
from jtree.contract import BaseBackend
from jtree.decisions import costs
from jtree.decisions.evaluation import Evaluator
from jtree.decisions.problem import NumberedDiagram
from jtree.decisions.relevance import Needs, ordered_needs, reduced_needs
from jtree.decisions.strategy import Strategy
from jtree.decisions.strong import Choices, solve_in_order
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import EvidenceError, ModelError
from jtree.models import InfluenceDiagram
from jtree.runtime.options import Options
from jtree.structure import Effort

_CANCELLATION = 1e4
"""If the least utilities outweigh the answer by more, adding them back has cost it digits."""

_SWAMPING = 1e6
"""If all utilities together outweigh one by more, a choice that it settles may pass for a tie."""

_MOST_SWEEPS = 1000
"""Each sweep gains something, so this only guards against rounding going round in a circle."""


@collector_paused
def solve(
    diagram: InfluenceDiagram,
    evidence: Evidence = None,
    forgetting: bool = False,
    *,
    likelihood: Evidence = None,
    backend: str | BaseBackend = "auto",
    effort: Effort = "auto",
    max_memory: float | None = None,
    max_seconds: float | None = None,
    threads: int | None = None,
) -> Strategy:
    """The strategy of greatest expected utility in an influence `diagram`.

    `evidence` and `likelihood` hold what is known from the start, and decisions already taken.
    Each decision knows all that earlier ones did; with `forgetting`, only its own parents.
    `backend`, `effort`, `max_memory`, `max_seconds` and `threads` are as in `compile`.

    >>> from jtree.testing import umbrella
    >>> round(solve(umbrella()).expected_utility, 1)
    81.9
    """
    _check_diagram(diagram)
    options = Options(backend, effort, max_memory, threads, once=True, max_seconds=max_seconds)
    diagram = diagram.copy()
    problem = NumberedDiagram(diagram, evidence, likelihood, options)
    if not forgetting:
        problem.check_total_order()
    needs = ordered_needs(problem, problem.known, forgetting)
    if needs is None:
        reduced = reduced_needs(problem)
        needs = ordered_needs(problem, reduced, forgetting)
    if needs is None:
        return _solve_limited(diagram, problem, reduced)

    value, choices = solve_in_order(problem, needs)
    if sum(map(abs, problem.least_utilities)) > _CANCELLATION * abs(value):
        evaluator, choices = Evaluator(problem, needs), {}
        evaluator.sweep(choices, len(needs))  # From the last decision to the first, it is exact.
        value = evaluator.value(choices)
    return Strategy(diagram, problem, needs, choices, value, optimal=True)


def _solve_limited(diagram: InfluenceDiagram, problem: NumberedDiagram, needs: Needs) -> Strategy:
    """Try all strategies if they are few, and else improve policies until none can be."""
    evaluator = Evaluator(problem, needs)
    best = evaluator.search()
    choices = best or {}
    turns = _improve(evaluator, choices, len(needs) if best else costs.SWEEP_PROPAGATIONS)
    if turns < len(needs) and evaluator.stakes(choices) > _SWAMPING * _least_scale(problem):
        _improve(evaluator, choices, len(needs))  # Each then counts only the utilities it affects.
    return Strategy(diagram, problem, needs, choices, evaluator.value(choices), best is not None)


def _improve(evaluator: Evaluator, choices: Choices, turns: int) -> int:
    """Sweep until nothing changes. Returns the turns of the last sweep.

    Decisions that share a turn can undo each other's gain. So a sweep that gains nothing is
    followed by one of twice the turns, until each decision has its own.
    """
    value = -inf
    for _ in range(_MOST_SWEEPS):
        if not evaluator.sweep(choices, turns):
            break
        before, value = value, evaluator.value(choices)
        if value <= before:
            turns = min(2 * turns, len(choices))
    return turns


def _least_scale(problem: NumberedDiagram) -> float:
    """The size of a typical entry in the smallest utility. A penalty among them does not count."""
    return min((np.median(abs(u[u != 0])) for _, u in problem.utilities if u.any()), default=inf)


def value_of_information(
    diagram: InfluenceDiagram,
    variables: Names,
    decision: Label,
    evidence: Evidence = None,
    forgetting: bool = False,
    **options: Any,
) -> float:
    """The expected utility gained by knowing one or more `variables` before `decision`.

    `diagram`, `evidence`, `forgetting` and the other `options` are as in `solve`.

    >>> from jtree.testing import umbrella
    >>> round(value_of_information(umbrella(), "rain", "umbrella"), 1)
    9.1
    """
    _check_diagram(diagram)
    domain, informed = diagram.domain(), diagram.copy()
    if (name := domain.names[domain.variable(decision)]) not in diagram.decisions:
        raise EvidenceError(f"{decision!r} is a chance variable, not a decision")
    for known in (domain.names[variable] for variable in domain.variables(variables)):
        try:
            if known not in diagram.parents(name):
                informed.add_arc(known, name)
        except ModelError as error:
            raise EvidenceError(f"{known!r} cannot be known before {name!r}: {error}") from None
    before, after = (solve(each, evidence, forgetting, **options) for each in (diagram, informed))
    if not (before.optimal and after.optimal):
        raise ModelError(
            "with forgetting, this diagram has too many strategies to prove one the best, so the "
            "gain is not known; compare the results of solve with and without the arc"
        )
    return max(0.0, after.expected_utility - before.expected_utility)


def _check_diagram(diagram: object) -> None:
    if not isinstance(diagram, InfluenceDiagram):
        raise ModelError(
            f"expected an InfluenceDiagram, not {type(diagram).__name__}; a model with no decision "
            "and no utility is queried through jtree.compile"
        )
