"""The E step of Baum-Welch, as far as the chain of states goes."""

from __future__ import annotations

from functools import cache

import numpy as np

from jtree.contract import Feed, LoopResult, Sequences
from jtree.errors import Error
from jtree.models import Factor
from jtree.program import Kind
from jtree.program.looping import Template
from jtree.runtime import costs
from jtree.runtime.looped import Looped, chain
from jtree.runtime.options import Options
from jtree.sequences.findings import Packing, log_feed, sum_by_line
from jtree.sequences.hmm.parameters import HMMTables


class ChainCounter:
    """Finds the posteriors of some sequences, and the counts of a chain's tables, at any numbers.

    On little data, preparing a loop for each iteration would take longer than running it. The
    tables are then feeds of one loop, and their counts are the sums of their beliefs.
    """

    infers = True
    """Whether any state is in doubt."""

    def __init__(self, tables: HMMTables, feeds: int, packing: Packing, options: Options) -> None:
        self._shape = chain(tables.states, tables.order, feeds=feeds)
        self._starts, self._options, self._fed = packing.starts, options, None
        is_dense = type(tables.transition) is np.ndarray
        if is_dense and packing.steps * tables.transition.size <= costs.FED_LOOP_ENTRIES:
            self._fed = Looped(_fed(tables.states, tables.order, feeds), [], options)
            self._lines, self._ones = np.zeros(packing.steps, np.int64), np.ones(packing.steps)

    def count(self, factors: list[Factor], feeds: list[Feed]) -> LoopResult:
        # While these live, the allocator reuses the memory of the iteration before, and does not
        # hand it back to the system. Fresh pages would add half to the time of a small model.
        self._latest = feeds
        if self._fed is None:
            loop = Looped(self._shape, factors, self._options)
            return loop.run(Kind.FACTOR_BELIEFS, Sequences(self._starts, feeds))
        tables = [log_feed(factor.values.reshape(1, -1), self._lines) for factor in factors]
        result = self._fed.run(Kind.MARGINALS, Sequences(self._starts, feeds + tables))
        result.counts = list(map(self._ones.dot, result.watches[1:]))
        return result

    def by_line(self, feed: Feed, beliefs: np.ndarray) -> np.ndarray:
        """(lines, states): how often each state meets each table of a feed, given a result's
        `beliefs`."""
        return sum_by_line(feed, beliefs)

    def posteriors(self, beliefs: np.ndarray) -> np.ndarray:
        """(steps, states), given a result's `beliefs`."""
        return beliefs

    def refusal(self, factors: list[Factor], sequences: Sequences) -> Error:
        return Looped(self._shape, factors, self._options).impossible(sequences)


@cache
def _fed(states: int, order: int, feeds: int) -> tuple[Template, ...]:
    """A chain with each factor as one more feed and one more watch."""
    return tuple(
        template._replace(
            factors=(),
            feeds=template.feeds + tuple((feeds + n, scope) for n, scope in template.factors),
            watches=template.watches + tuple((1 + n, scope) for n, scope in template.factors),
        )
        for template in chain(states, order, feeds=feeds)
    )
