"""The families that a row's plan leaves out: those that are absent, or that it says nothing of.

Every cause of an absent family caused nothing, and those of the others act as they do in general.
So the counts of both follow from the marginals of the causes.
"""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from jtree.learn.fitting.noisy.folded import Folded


class Unplanned:
    """It has a *line* for each state of each cause of each family, and one for each leak.

    A line's *column* is that of the state among the entries of the plain tables. Leaks share one
    more column, which is certain.
    """

    def __init__(self, net: Folded) -> None:
        *starts, self.width = accumulate(map(len, net.tables.values()), initial=0)
        first = dict(zip(net.tables, starts, strict=True))
        own = {v: first[v,] + np.arange(net.sizes[v]) for v in net.causes}
        columns = [[*map(own.get, family.parents), [self.width]] for family in net.noisy.values()]
        entries = [np.concatenate(family.entries) for family in net.noisy.values()]
        self._columns = np.concatenate([column for each in columns for column in each])
        self._children = np.repeat([*net.noisy], [*map(len, entries)])
        self._lowest = np.concatenate([each[:, 0] for each in entries])
        self._entries = np.concatenate(entries, axis=None)
        self._levels = np.array(net.sizes)[self._children]
        self._absent = np.full(len(net.sizes), -2)
        self._absent[[*net.noisy]] = [family.levels[0] for family in net.noisy.values()]
        """The state in which each variable is an absent family. No row has the -2 of the others."""
        self.lines = len(self._columns)

    def log_weights(self, logs: np.ndarray, states: np.ndarray) -> np.ndarray:
        """(rows, columns): the log chance that the absent families are absent."""
        rows, lines = (states == self._absent)[:, self._children].nonzero()
        cells, size = rows * (self.width + 1) + self._columns[lines], len(states) * (self.width + 1)
        return np.bincount(cells, logs[self._lowest[lines]], size).reshape(len(states), -1)

    def seen(
        self, states: np.ndarray, left_out: np.ndarray, beliefs: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """(2, lines): the weight of the rows that are on each line while its family is absent; and
        while that is unobserved, and among the variables that are `left_out`."""
        masks = np.array([states == self._absent, (states < 0) & left_out])
        shares = np.column_stack([beliefs[:, : self.width] * weights[:, None], weights])
        return np.einsum("krl,rl->kl", masks[..., self._children], shares[:, self._columns])

    def counts(self, logs: np.ndarray, absent: np.ndarray, unobserved: np.ndarray) -> np.ndarray:
        """Of the parameters, from what was `seen`."""
        counts = np.zeros(len(logs))
        counts[self._entries] = unobserved.repeat(self._levels) * np.exp(logs[self._entries])
        counts[self._lowest] += absent
        return counts
