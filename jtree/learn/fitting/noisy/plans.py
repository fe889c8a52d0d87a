"""The program of one pattern of findings. Every table is an input, so it serves at any weights."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.learn import costs
from jtree.learn.fitting.noisy.folded import NO_ENTRY, Folded
from jtree.learn.fitting.noisy.links import Links
from jtree.program import Goal
from jtree.runtime.cache import RunnerCache
from jtree.runtime.costs import EXPECTED_RUNS
from jtree.runtime.options import Options
from jtree.runtime.reduction.chaining import Chained
from jtree.runtime.reduction.ordering import Candidate
from jtree.runtime.reduction.pruning import Network, Pattern, Pruned
from jtree.runtime.solvers.solver import FACTOR_BELIEFS


class PatternPlan:
    """Its tables are the plain ones, and then the links of each family that is left."""

    def __init__(
        self, net: Folded, links: Links, network: Network, pattern: Pattern, options: Options
    ) -> None:
        pruned = network.prune(pattern, merge=False)
        self._chained = chained = Chained(network, pattern, pruned, options, tables=False)
        self.left_out = np.ones(len(net.sizes), bool)
        self.left_out[pruned.variables] = False

        graph, linked = chained.graph, _link_slots(net, links, pruned, chained)
        self.slots = np.concatenate([*net.tables.values(), *linked], axis=None)
        """For each entry of its tables, where the weight comes from and the belief goes."""
        given = np.concatenate([factor.values for factor in graph.factors], axis=None)
        self._fixed = np.where(self.slots == NO_ENTRY, np.log(given), 0)

        graph = chained.graph = graph._replace(factors=(), varying=len(graph.scopes))  # Frees them.
        candidate = Candidate(graph, chained.order, is_good=chained.order is not None)
        candidate.settle(options, RunnerCache(options), candidate.repays_search(EXPECTED_RUNS))
        assert candidate.engine is not None
        plan = candidate.engine.plan(FACTOR_BELIEFS)
        self._runner = candidate.engine.runner(FACTOR_BELIEFS)
        listed = min(costs.BYTES_PER_OPERATION * plan.operations, costs.MOST_LISTED_BYTES)
        self.bytes = plan.peak_bytes + listed

    def run(self, extended: np.ndarray, cases: Cases, plain: np.ndarray) -> Result:
        """The beliefs of its tables. `plain` has further log weights for each row's plain ones."""

        def run(_: Goal, inner: Cases) -> Result:
            count = len(self.slots)
            inputs = np.zeros((len(inner.states), count + sum(self._chained.graph.sizes)))
            inputs[:, :count] = self._fixed + extended[self.slots]
            inputs[:, : plain.shape[1]] += plain
            if inner.log_weights is not None:
                inputs[:, count:] = inner.log_weights
            return self._runner.run(Cases(inner.states, inputs))

        return self._chained.run(FACTOR_BELIEFS, cases, run)


def _link_slots(
    net: Folded, links: Links, pruned: Pruned, chained: Chained
) -> Iterator[np.ndarray]:
    """The links follow the plain tables, family by family, each with its leak last."""
    factors = iter(chained.graph.factors[len(net.tables) :])
    for position, merged in pruned.families:
        child = net.families[position].scope[-1]
        for place, link in enumerate(islice(factors, len(merged.parents) + len(merged.leaks))):
            is_first, is_last = (
                link.values.ndim == 2,
                int(link.variables[-1]) < len(chained.sources),
            )
            if child in net.noisy:
                yield links.slots(child, place, is_first, is_last)
            else:
                yield np.full(link.values.size, NO_ENTRY)
