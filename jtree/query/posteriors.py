"""Queries that sum: marginals, joints, beliefs and totals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf, prod
from typing import Any

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.program import Goal, Kind
from jtree.program.lowering import separators
from jtree.query.cliques import CliqueTree
from jtree.query.results import Calibration
from jtree.runtime.engine import SUM, Engine, as_semiring
from jtree.table import Table

TOTAL = Goal(Kind.TOTAL)
MARGINALS = Goal(Kind.MARGINALS)


def possible(engine: Engine, goal: Goal, cases: Cases, semiring: str = SUM) -> Result:
    """Run one case, which must have some weight."""
    result = engine.runner(goal, semiring).run(cases)
    if result.totals.item() == -inf:
        raise engine.encoder.impossible(cases)
    return result


def log_partition(engine: Engine, cases: Cases) -> float:
    return engine.runner(TOTAL).run(cases).totals.item()


def evaluate(engine: Engine, semiring: str | Semiring, cases: Cases) -> Any:
    algebra = as_semiring(semiring)
    totals = engine.runner(TOTAL, algebra).run(cases).totals
    with np.errstate(over="ignore", under="ignore"):
        values = algebra.encode(totals) if algebra.to_log else totals
    return algebra.decode(values.reshape(()))


def is_sparse(engine: Engine) -> bool:
    """Whether the model has sparse factors, so that its large answers are sparse too."""
    return any(factor.is_sparse for factor in engine.factors)


def starts(engine: Engine, scopes: Sequence[Sequence[int]], dense: bool = False) -> list[int]:
    """Where tables over these scopes start when laid end to end, if they are not too large.

    `dense` says that they will be dense even if the model is sparse.
    """
    sizes = engine.domain.sizes
    places = [0, *accumulate(prod(sizes[variable] for variable in scope) for scope in scopes)]
    if places[-1] <= MAX_TABLE_ENTRIES:
        return places
    if dense or not is_sparse(engine):
        advice = (
            "it has one for every table entry, zero or not"
            if dense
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


def joint(engine: Engine, variables: tuple[int, ...], cases: Cases, log: bool = False) -> Table:
    """The posterior over some variables; with `log`, their unnormalised log weights."""
    starts(engine, [variables])
    goal = Goal(Kind.JOINT, variables, log)
    result = engine.runner(goal).run(cases) if log else possible(engine, goal, cases)
    return Table.over(engine.domain, variables, result.values[0])


def calibrate(engine: Engine, cases: Cases) -> Calibration:
    tree, domain = engine.skeleton.tree, engine.domain
    scopes = [*map(sorted, tree.cliques), *2 * separators(tree)]
    places = starts(engine, scopes)
    result = possible(engine, Goal(Kind.CALIBRATION, log=True), _as_likelihoods(engine, cases))
    logs = result.values[0]
    if isinstance(logs, np.ndarray):
        weights = _normalised(logs, places)
    else:
        stored = _normalised(logs.data, logs.coords[0].searchsorted(places))
        weights = type(logs)(logs.coords, stored, logs.shape, has_duplicates=False, sorted=True)
    labelled = CliqueTree(tree, domain)

    def split(values: np.ndarray) -> tuple[list[Table], dict[tuple[int, int], Table]]:
        tables = [
            Table.over(domain, s, values[places[i] : places[i + 1]]) for i, s in enumerate(scopes)
        ]
        count, messages = len(tree.cliques), {}
        for child, parent in labelled.edges:
            messages[child, parent] = tables[count + child]
            messages[parent, child] = tables[2 * count + child]
        return tables[:count], messages

    return Calibration(labelled.cliques, *split(weights), *split(logs), result.totals.item())


def _normalised(logs: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """Probabilities from the log weights of tables that lie end to end."""
    if not len(logs):
        return logs
    lengths = np.diff(places)
    with np.errstate(under="ignore"):
        weights = np.exp(logs - np.maximum.reduceat(logs, places[:-1]).repeat(lengths))
        return weights / np.add.reduceat(weights, places[:-1]).repeat(lengths)


def _as_likelihoods(engine: Engine, cases: Cases) -> Cases:
    """The same case with each finding as a factor, so that it acts in one clique only."""
    softened = replace(cases, states=np.full_like(cases.states, -1))
    for variable in np.flatnonzero(cases.states[0] >= 0).tolist():
        agrees = np.arange(engine.domain.sizes[variable]) == cases.states[0, variable]
        engine.encoder.weigh(softened, variable, np.where(agrees, 0.0, -np.inf))
    return softened
