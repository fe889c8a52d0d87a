"""A program from a bare structure, for a plugin whose tables never pass through numpy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from jtree.contract import BaseBackend
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.program import Goal, Kind, Program
from jtree.runtime.engine import MAX, SUM, Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Forced, Options


def program_for(
    sizes: Sequence[int],
    scopes: Sequence[Sequence[int]],
    kind: Kind,
    effort: float | Literal["auto"] = "auto",
    *,
    backend: str | BaseBackend = "auto",
    max_memory: float | None = None,
    max_seconds: float | None = None,
) -> Program:
    """The program of this kind for factors over `scopes`. Variable v has `sizes[v]` states.

    It is planned as a query is, for `backend` and within the limits of `jtree.compile`. To fit
    `max_memory` it may make some tables twice, but it is never sliced.

    >>> len(program_for([2, 3], [(0,), (0, 1)], Kind.FACTOR_BELIEFS).outputs)
    2
    """
    factors = tuple(map(tuple, scopes))
    if kind in (Kind.JOINT, Kind.MARGINAL_MAP, Kind.OPTIONS):
        raise ModelError(f"a {kind.name} program depends on a query; compile the model instead")
    if min(sizes, default=1) < 1:
        raise ModelError(f"every variable needs a state, and the sizes include {min(sizes)}")
    for scope in factors:
        if len({v for v in scope if v in range(len(sizes))}) < len(scope):
            raise ModelError(f"the scope {scope} must list distinct numbers below {len(sizes)}")
    whole = Forced(slices=False)
    options = Options(backend, effort, max_memory, max_seconds=max_seconds, forced=whole)
    engine = Engine(NumberedGraph(tuple(sizes), factors), options)
    program = engine.plan(Goal(kind), MAX if kind is Kind.BEST else SUM).program
    if max(program.entries) > MAX_TABLE_ENTRIES:
        raise TooLargeError(
            f"this structure needs a table of {max(program.entries):,} entries, and the limit is "
            f"{MAX_TABLE_ENTRIES:,}; remove some factors"
        )
    return program
