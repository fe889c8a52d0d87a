"""Repeated queries on a small model, where making a case's arrays takes longer than answering it.

A runner that has `bind_case` ties a kernel to one case and one result. A query then writes its
findings into that case, and copies its answer out. Whatever is unusual takes the ordinary way.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from jtree.domain.evidence import Evidence
from jtree.floats import flushing
from jtree.program import Goal
from jtree.runtime.solvers.solver import Solver

_QUERIES_PER_BINDING = 16
"""Binding costs about as much as this many queries, so it is tried once in so many."""


class _Bound(NamedTuple):
    states: memoryview
    run: Callable[[], object]
    totals: memoryview
    values: np.ndarray


class Repeater:
    """The bound cases of one solver. Each concurrent query borrows one of its own."""

    __slots__ = ("_encoder", "_idle", "_misses", "_solver")

    def __init__(self, solver: Solver) -> None:
        self._solver, self._encoder, self._misses = solver, solver.encoder, 0
        self._idle: dict[Goal, list[_Bound]] = {}

    def answer(self, goal: Goal, evidence: Evidence) -> tuple[float, np.ndarray] | None:
        """The log of the total and all of a goal's outputs; or None, to take the ordinary way."""
        if not (idle := self._idle.get(goal)):
            self._misses += 1
            if self._misses % _QUERIES_PER_BINDING == 0:
                self._bind(goal)
            return None
        try:
            states, run, totals, values = bound = idle.pop()
        except IndexError:  # Another thread took the last one.
            return None
        answer = None
        if self._encoder.fill(states, evidence) and not flushing():
            run()
            if (total := totals[0]) > -inf:  # It is NaN if the run left float64's range.
                answer = total, values.copy()
        idle.append(bound)
        return answer

    def _bind(self, goal: Goal) -> None:
        bind = getattr(self._solver.settled_runner(goal), "bind_case", None)
        case = self._encoder.encode(None)
        if made := bind and bind(case):
            run, result = made
            bound = _Bound(case.states[0].data, run, result.totals.data, result.values[0])
            self._idle.setdefault(goal, []).append(bound)
