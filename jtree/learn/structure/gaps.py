"""Filling empty cells by stochastic EM, so that rows with gaps can be scored like complete ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.learn import costs
from jtree.learn.structure.graph import Parents
from jtree.learn.structure.scores import Scores

_MOST_ROUNDS, _SWEEPS = 5, 3
"""Gaps are drawn again under up to so many nets in turn, so many times under each."""

_ERROR = 0.002
"""A round shrinks the error of the first draws by about the share of a column that is empty. There
are enough rounds to leave this much of it."""


class Filling:
    """`codes` is (variables, rows), with -1 in the gaps."""

    def __init__(
        self,
        codes: np.ndarray,
        sizes: Sequence[int],
        weights: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        has_gap = codes.min(axis=0) < 0
        self.rows_with_gaps, self.rounds = int(has_gap.sum()), 0
        # One draw for all the cases that a heavy row stands for would show arcs that are not there.
        cases_per_draw = max(1, weights[has_gap].sum() * len(sizes) / costs.COPIED_CELLS)
        if (copies := np.ceil(weights * has_gap / cases_per_draw).clip(1).astype(int)).max() > 1:
            codes, weights = codes.repeat(copies, axis=1), (weights / copies).repeat(copies)
        self._codes, self._sizes, self._weights, self._generator = codes, sizes, weights, generator
        self._gaps = {v: np.flatnonzero(c < 0) for v, c in enumerate(codes) if c.min() < 0}
        for variable, rows in self._gaps.items():
            counts = np.bincount(codes[variable].astype(int) + 1, weights, sizes[variable] + 1)
            empty, seen = counts[0] / counts.sum(), counts[1:]
            shares = seen / seen.sum() if seen.any() else None
            codes[variable, rows] = generator.choice(len(seen), len(rows), p=shares)
            rounds = 1 + sum(empty**done > _ERROR for done in range(1, _MOST_ROUNDS))
            self.rounds = max(self.rounds, int(rounds))

    def scores(self) -> Scores:
        """Of the rows as they are filled now."""
        return Scores(self._codes, self._sizes, self._weights)

    def redraw(self, parents: Parents) -> None:
        for _ in range(_SWEEPS):
            self._sweep(parents)

    def _sweep(self, parents: Parents) -> None:
        """Fit the net to the cells as they are, and then make one sweep of Gibbs sampling."""
        blankets: dict[int, list[tuple[list[int], np.ndarray]]] = {v: [] for v in self._gaps}
        for child, its_parents in enumerate(parents):
            family = [*its_parents, child]
            if open_members := [member for member in family if member in blankets]:
                logs = self._log_cpt(family)
                for member in open_members:
                    others = [other for other in family if other != member]
                    blankets[member].append((others, np.moveaxis(logs, family.index(member), -1)))
        for variable, rows in self._gaps.items():
            logs = self._generator.gumbel(size=(len(rows), self._sizes[variable]))
            for others, table in blankets[variable]:
                logs += table[tuple([self._codes[other, rows] for other in others])]
            self._codes[variable, rows] = logs.argmax(axis=1)

    def _log_cpt(self, family: list[int]) -> np.ndarray:
        shape = [self._sizes[member] for member in family]
        entries = np.ravel_multi_index(tuple(self._codes[family]), shape)
        counts = np.bincount(entries, self._weights, np.prod(shape)).reshape(shape) + 1 / shape[-1]
        return np.log(counts / counts.sum(axis=-1, keepdims=True))
