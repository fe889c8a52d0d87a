"""One tree for many questions, where planning each would take longer than running it.

A model with noisy families is planned for its evidence, as a rule with great gain. But its whole
tree may be cheap; and a table with empty cells has a new pattern in almost every row, whose
findings leave little of any tree.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf, prod

import numpy as np

from jtree.contract import Result, Semiring
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.engine import Engine
from jtree.runtime.options import Options
from jtree.runtime.reduction.ordering import greedy_entries, narrow_entries
from jtree.runtime.reduction.reducing import Reducer, in_order
from jtree.structure.budget import worthwhile_seconds


class SharedTree:
    """Divides rows between a reducer and the whole model's engine.

    The engine takes part once its tree is known to be cheap, or once plans crowd each other.
    `whole` makes that engine, whose first variables are the reducer's. `adopt` restates cases.
    """

    def __init__(
        self,
        reducer: Reducer,
        whole: Callable[[], Engine],
        options: Options,
        adopt: Callable[[Cases], Cases] = lambda cases: cases,
    ) -> None:
        self._reducer, self._whole, self._adopt = reducer, whole, adopt
        self.is_reused = not (options.once or options.forced.simplify)
        """Whether the options let it search for the sake of later questions."""
        self._is_ready = False
        """Whether the tree is cheap, and planning has paid for it."""
        self._patterns = 0
        """How many it has been offered."""

    @cached_property
    def is_cheap(self) -> bool:
        """Whether a short search finds a tree that runs in the time of planning one pattern."""
        if self.greedy_entries > costs.DEFERRED_ENTRIES:
            return False
        whole = self._whole()
        cheap = narrow_entries(whole.graph, costs.CHEAP_TREE_ENTRIES)
        return whole.skeleton.tree.table_entries <= cheap

    def is_repaid(self) -> bool:
        """Whether planning has by now taken as long as the search for the tree should."""
        if not (spent := self._reducer.planning_seconds) or self.greedy_entries == inf:
            return False
        return worthwhile_seconds(int(self.greedy_entries / costs.SEARCH_GAIN)) <= spent

    def run(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> Result:
        """Not for samples, which must not depend on earlier questions."""
        if not (shared := self._shared_rows(goal, cases, semiring)):
            return self._reducer.run(goal, cases, semiring)
        own = np.delete(np.arange(len(cases.states)), shared).tolist()
        if goal.kind is Kind.MARGINALS and cases.wanted is None:
            cases = replace(cases, wanted=np.arange(cases.states.shape[1]))
        result = self._whole().run(goal, self._adopt(_rows(cases, shared)), semiring)
        if not own:
            return result
        rest = self._reducer.run(goal, _rows(cases, own), semiring)
        return in_order(Result.stacked([result, rest]), shared + own)

    def _shared_rows(self, goal: Goal, cases: Cases, semiring: str | Semiring) -> list[int]:
        """Those of the groups for which, with all their rows, the whole tree is narrow."""
        if cases.draws is None or not cases.draws.any():  # Ranks refer to the plan of the last run.
            self._is_ready = self.is_reused and self.is_repaid() and self.is_cheap
        most = 0 if self._is_ready else costs.KEPT_PLANS
        if not (groups := self._reducer.crowded_groups(goal, cases, semiring, most)):
            return []
        self._patterns += len(groups)
        # At worst, the variables of a joint or of a marginal MAP join every clique.
        growth = prod([self._whole().graph.sizes[variable] for variable in goal.variables])
        if growth > self._narrow_entries or not (self._is_ready or self._is_worthwhile(growth)):
            return []
        unobserved = cases.states[[rows[0] for rows in groups]] < 0
        logs, count = self._large_cliques, cases.states.shape[1]
        left = np.exp(unobserved @ logs[:count] + logs[count:].sum(axis=0)).sum(axis=1)
        is_narrow = growth * left * list(map(len, groups)) <= self._narrow_entries
        if not (is_narrow.any() and self.is_modest(goal, semiring)):
            return []
        return sorted(row for group in np.flatnonzero(is_narrow).tolist() for row in groups[group])

    def _is_worthwhile(self, growth: int) -> bool:
        """Whether the patterns so far would repay the search for the tree."""
        entries = growth * self.greedy_entries
        saved = self._patterns * self._narrow_entries * costs.SECONDS_PER_ENTRY
        return entries <= costs.SIMPLIFY_ENTRIES and worthwhile_seconds(int(entries)) <= saved

    def is_modest(self, goal: Goal, semiring: str | Semiring) -> bool:
        """Whether the goal runs on the whole tree quickly, and in one piece."""
        with suppress(TooLargeError):
            plan = self._whole().plan(goal, semiring)
            return plan.seconds <= costs.COSTLY_SECONDS and not plan.program.fixed
        return False

    @cached_property
    def greedy_entries(self) -> float:
        """Of the whole model's greedy tree; inf if that is too large to be shared."""
        return greedy_entries(self._whole().graph, costs.SIMPLIFY_ENTRIES)

    @cached_property
    def _narrow_entries(self) -> float:
        return narrow_entries(self._whole().graph, costs.WIDE_TREE_ENTRIES)

    @cached_property
    def _large_cliques(self) -> np.ndarray:
        """(variables, cliques): the log size of each member. The rest together are narrow."""
        tree = self._whole().skeleton.tree
        least = self._narrow_entries / len(tree.cliques)
        large = [list(c) for c in tree.cliques if prod([tree.sizes[v] for v in c]) > least]
        logs, log_sizes = np.zeros((len(tree.sizes), len(large))), np.log(tree.sizes)
        for column, clique in enumerate(large):
            logs[clique, column] = log_sizes[clique]
        return logs


def _rows(cases: Cases, rows: list[int]) -> Cases:
    weights = None if cases.log_weights is None else cases.log_weights[rows]
    return Cases(cases.states[rows], weights, cases.wanted, cases.draws)
