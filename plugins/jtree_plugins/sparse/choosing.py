"""DRAW and BEST steps, over the options that have any weight."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.floats import TIE_SHARE
from jtree_plugins.sparse.grouping import Groups
from jtree_plugins.sparse.products import Product, Products
from jtree_plugins.sparse.relation import Relation

_CONTEXT = -1
"""A column that is no variable: it numbers the distinct states given."""


class Alternatives:
    """The ways to set the `chosen` variables, for each line of `states` (draws, variables).

    Lines that give the same states to the `given` variables share a context, and its options.
    """

    def __init__(
        self,
        products: Products,
        product: Product,
        given: Sequence[int],
        chosen: Sequence[int],
        states: np.ndarray,
    ) -> None:
        lines, self._contexts = Groups([states[:, v] for v in given], len(states)).members()
        columns = {_CONTEXT: np.arange(len(lines)), **{v: states[lines, v] for v in given}}
        factors = [f for f in product if not f.columns.keys().isdisjoint(chosen)]
        contexts = Relation(columns, np.zeros(len(lines)))
        self.table = products.joiner.join(contexts, products.spanning(factors, chosen))
        self._by_state = Groups([self.table.columns[v] for v in chosen], len(self.table)).numbers
        # A join keeps the order of its left side, so the options of a context lie together.
        self._owners = self.table.columns[_CONTEXT]
        self._bounds = self._owners.searchsorted(np.arange(len(lines) + 1))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """The entry of `table` under each line's uniform number."""
        order, starts = self._sorted(), self._bounds[:-1]
        logs = self.table.values[order]
        weights = np.exp(logs - np.maximum.reduceat(logs, starts)[self._owners])
        running = (weights / np.add.reduceat(weights, starts)[self._owners]).cumsum()
        places = running.searchsorted(self._contexts + uniforms, side="right")
        return order[places.clip(starts[self._contexts], self._bounds[1:][self._contexts] - 1)]

    def ranked(self, ranks: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The entry of `table` with each line's rank, and its lead over the next."""
        order = self._sorted(-self.table.values)
        logs = self.table.values[order]
        leads = np.append(logs[:-1] - logs[1:], np.inf)
        leads[leads <= margin + TIE_SHARE * np.abs(logs)] = 0
        ties = np.empty(len(order), np.intp)
        ties[order] = np.append(0, np.cumsum(leads[:-1] > 0))
        last = self._bounds[1:][self._contexts] - 1
        places = np.minimum(self._bounds[self._contexts] + ranks.astype(np.intp), last)
        return self._sorted(ties)[places], np.where(places < last, leads[places], np.inf)

    def _sorted(self, *keys: np.ndarray) -> np.ndarray:
        """Entries by context, then by `keys`, then by state, so that every run agrees on ties."""
        return np.lexsort((self._by_state, *keys, self._owners))
