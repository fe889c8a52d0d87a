"""The whole model's tree, as a router weighs it: what it costs to find, and to run on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from heapq import nlargest
from math import inf, log, prod

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.program import Goal
from jtree.runtime import costs
from jtree.runtime.engine import Engine
from jtree.runtime.solvers.trees import small_tree

Restate = Callable[[Goal, Cases, Callable[[Goal, Cases], Result]], Result]
"""Answers the model's cases with a function that answers those of another graph."""


class WholeTree:
    """An engine for any evidence, which is of no use if its greedy tree passes `ceiling` entries.

    Its first variables are the model's. If its graph is another, `restate` leads there.
    """

    def __init__(self, engine: Engine, ceiling: float, restate: Restate | None = None) -> None:
        self.engine, self._ceiling, self.restate = engine, ceiling, restate

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        run = partial(self.engine.run, semiring=semiring)
        return self.restate(goal, cases, run) if self.restate else run(goal, cases)

    @cached_property
    def greedy_entries(self) -> float:
        tree = small_tree(self.engine.graph.sizes, self.engine.graph.scopes, self._ceiling)
        return tree.table_entries if tree else inf

    @property
    def entries(self) -> int:
        """Its first use makes the search."""
        return self.engine.skeleton.tree.table_entries

    def entries_left(self, states: np.ndarray) -> np.ndarray:
        """What each row of findings leaves of the tree, to judge by its largest cliques."""
        logs, count = self._largest_cliques, states.shape[1]
        left = np.logaddexp.reduce((states < 0) @ logs[:count] + logs[count:].sum(axis=0), axis=1)
        with np.errstate(all="ignore"):
            return np.exp(left - np.logaddexp.reduce(logs.sum(axis=0)) + log(self.entries))

    @cached_property
    def _largest_cliques(self) -> np.ndarray:
        """(variables, cliques): the log size of each member."""
        tree = self.engine.skeleton.tree
        sizes, cliques = tree.sizes, map(list, tree.cliques)
        largest = nlargest(costs.JUDGED_CLIQUES, cliques, lambda c: prod([sizes[v] for v in c]))
        logs, log_sizes = np.zeros((len(sizes), len(largest))), np.log(sizes)
        for column, clique in enumerate(largest):
            logs[clique, column] = log_sizes[clique]
        return logs
