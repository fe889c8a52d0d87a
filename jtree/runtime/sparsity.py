"""An elimination order for sparse factors, whose cost the dense sizes of cliques do not tell.

Around a loop all orders give cliques of one dense size. But a message over the two ends of a path
fills up as the path grows, so it is far cheaper to join short paths in pairs than to extend one.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf, log

import numpy as np

from jtree.errors import TooLargeError
from jtree.factors import Factor, FactorList
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.structure import Tree, build_tree


def sparser_tree(tree: Tree, scopes: Sequence[tuple[int, ...]], factors: Sequence[Factor]) -> Tree:
    """`tree`, or that of a greedy order if its joins are expected to list fewer entries."""
    if tree.table_entries < MAX_TABLE_ENTRIES or not FactorList.of(factors).sparse():
        return tree
    stored = [f.values.nnz if f.is_sparse else f.values.size for f in factors]
    given, greedy = (_Estimate(tree.sizes, scopes, stored) for _ in range(2))
    for variable in tree.order:
        given.eliminate(variable)
    order = greedy.cheapest_first(give_up=given.log_cost)
    try:
        return tree if order is None else build_tree(tree.sizes, scopes, order)
    except TooLargeError:
        return tree


class _Estimate:
    """Elimination on the logs of entry counts, as if entries lay independently at random."""

    def __init__(
        self, sizes: Sequence[int], scopes: Sequence[tuple[int, ...]], stored: Sequence[int]
    ) -> None:
        self._log_sizes = [log(size) for size in sizes]
        self._buckets: list[dict[frozenset[int], float]] = [{} for _ in sizes]
        """For each variable, the log density of the table over each scope that has it."""
        self.log_cost = -inf
        for scope, entries in zip(scopes, stored, strict=True):
            self._add(frozenset(scope), log(max(entries, 1)))

    def _log_size(self, scope: frozenset[int]) -> float:
        return sum(map(self._log_sizes.__getitem__, scope))

    def _add(self, scope: frozenset[int], log_entries: float) -> None:
        log_density = min(0.0, log_entries - self._log_size(scope))
        for variable in scope:
            bucket = self._buckets[variable]
            bucket[scope] = min(bucket.get(scope, 0.0), log_density)

    def _join(self, variable: int) -> tuple[frozenset[int], float]:
        """The scope and log entries of the product of the tables over a variable."""
        bucket = self._buckets[variable]
        scope = frozenset({variable}).union(*bucket)
        return scope, max(0.0, self._log_size(scope) + sum(bucket.values()))

    def eliminate(self, variable: int) -> frozenset[int]:
        """Returns the variable's neighbours."""
        scope, log_entries = self._join(variable)
        for used in list(self._buckets[variable]):
            for member in used:
                del self._buckets[member][used]
        self._add(rest := scope - {variable}, log_entries)
        self.log_cost = float(np.logaddexp(self.log_cost, log_entries))
        return rest

    def cheapest_first(self, give_up: float) -> list[int] | None:
        """The order that always makes the smallest join; None once its log cost is `give_up`."""
        prices = {variable: self._join(variable)[1] for variable in range(len(self._buckets))}
        queue, order = [(price, variable) for variable, price in prices.items()], []
        heapify(queue)
        while queue and self.log_cost < give_up:
            price, variable = heappop(queue)
            if prices.get(variable) == price:
                del prices[variable]
                order.append(variable)
                for neighbour in self.eliminate(variable):
                    prices[neighbour] = self._join(neighbour)[1]
                    heappush(queue, (prices[neighbour], neighbour))
        return order if self.log_cost < give_up else None
