"""Queries that sum: joints and totals, and the limit on the size of an answer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from jtree.contract import Semiring
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.program import Goal, Kind
from jtree.runtime.engine import as_semiring
from jtree.runtime.solver import TOTAL, Solver
from jtree.table import Table


def log_partition(solver: Solver, cases: Cases) -> float:
    return solver.run(TOTAL, cases).totals.item()


@np.errstate(under="ignore")
def evaluate(solver: Solver, semiring: str | Semiring, cases: Cases) -> Any:
    algebra = as_semiring(semiring)
    return decoded(algebra, solver.run(TOTAL, cases, algebra).totals)


def decoded(algebra: Semiring, totals: np.ndarray) -> Any:
    """What `evaluate` returns for the total of one case."""
    with np.errstate(over="ignore", under="ignore"):
        values = algebra.encode(totals) if algebra.to_log else totals
    return algebra.decode(values.reshape(()))


def starts(solver: Solver, scopes: Sequence[Sequence[int]], dense: bool = False) -> list[int]:
    """Where tables over these scopes start when laid end to end, if they are not too large.

    `dense` says that they will be dense even if the model is sparse.
    """
    sizes = solver.domain.sizes
    places = [0, *accumulate(prod(sizes[variable] for variable in scope) for scope in scopes)]
    if places[-1] <= MAX_TABLE_ENTRIES:
        return places
    if dense or not solver.is_sparse:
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


def joint(solver: Solver, variables: tuple[int, ...], cases: Cases, log: bool = False) -> Table:
    """The posterior over some variables; with `log`, their unnormalised log weights."""
    starts(solver, [variables])
    goal = Goal(Kind.JOINT, variables, log)
    result = solver.run(goal, cases) if log else solver.run_possible(goal, cases)
    return Table.over(solver.domain, variables, result.values[0])
