"""Filling empty cells by stochastic EM, so that rows with gaps can be scored like complete ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.learn.structure.graph import Parents


class Filling:
    """`codes` is (variables, rows). Its gaps, -1 at first, are drawn in place."""

    def __init__(
        self,
        codes: np.ndarray,
        sizes: Sequence[int],
        weights: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        self._codes, self._sizes, self._weights, self._generator = codes, sizes, weights, generator
        self._gaps = {v: np.flatnonzero(c < 0) for v, c in enumerate(codes) if c.min() < 0}
        for variable, rows in self._gaps.items():
            counts = np.bincount(codes[variable].astype(int) + 1, weights, sizes[variable] + 1)[1:]
            shares = counts / counts.sum() if counts.any() else None
            codes[variable, rows] = generator.choice(len(counts), len(rows), p=shares)

    def redraw(self, parents: Parents) -> None:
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
