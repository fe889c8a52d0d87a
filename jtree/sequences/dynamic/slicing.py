"""The loop of a dynamic Bayes net, for the observations at hand.

A variable that is observed at every step is *known*. It leaves the model, and each CPT over it
becomes a feed, whose table at a step is the part that agrees with the observations.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.contract import Feed, LoopResult, Sequences
from jtree.learn.climbing import sum_by_line
from jtree.models import Factor
from jtree.plugin import Template
from jtree.program import Kind
from jtree.program.steps import Scope
from jtree.runtime.looped import Looped, plain_feed
from jtree.runtime.options import Options
from jtree.sequences.dynamic.observations import Series


class Family(NamedTuple):
    """A CPT. Among n variables, variable v of the step before has the number n + v."""

    scope: Scope
    table: np.ndarray
    slices: tuple[int, ...]
    """Where it holds: 0 is the first slice, and 1 all the others."""


class _Part(NamedTuple):
    """A factor, feed or watch, with the slices that have it."""

    scope: Scope
    slices: tuple[int, ...] = (0, 1)


class Slicing:
    """One question about some sequences, answered as it is made."""

    def __init__(
        self,
        sizes: Sequence[int],
        families: Sequence[Family],
        series: Series,
        kind: Kind,
        asked: Sequence[int],
        options: Options,
    ) -> None:
        self._sizes, self._families, self._series = sizes, families, series
        observed = series.states >= 0
        self._known = set(np.flatnonzero(observed.all(axis=0)).tolist())
        self._watched = [variable for variable in asked if variable not in self._known]
        self._constant = [family for family in families if not self._known_axes(family)]
        self._fed = [family for family in families if self._known_axes(family)]
        sometimes = sorted(set(np.flatnonzero(observed.any(axis=0)).tolist()) - self._known)

        fed = [_Part(self._hidden(family.scope), family.slices) for family in self._fed]
        watches = fed if kind is Kind.FACTOR_BELIEFS else [_Part((v,)) for v in self._watched]
        parts = (
            [_Part(family.scope, family.slices) for family in self._constant],
            fed + [_Part((variable,)) for variable in sometimes],
            watches,
        )
        self._feeds = [*map(self._cpt_feed, self._fed), *map(self._finding_feed, sometimes)]
        factors = [Factor((), family.table) for family in self._constant]
        loop = Looped(self._templates(*parts), factors, options)
        run = loop.run if kind is Kind.TOTAL else loop.run_possible
        self.result: LoopResult = run(kind, Sequences(series.starts, self._feeds))

    def _hidden(self, scope: Scope) -> Scope:
        return tuple(v for v in scope if v % len(self._sizes) not in self._known)

    def _known_axes(self, family: Family) -> list[int]:
        return [axis for axis, v in enumerate(family.scope) if v % len(self._sizes) in self._known]

    def _templates(self, *parts: list[_Part]) -> tuple[Template, ...]:
        count = len(self._sizes)
        linked = {v for family in self._families for v in family.scope if v >= count}
        previous = self._hidden(tuple(sorted(linked)))
        following = tuple(variable - count for variable in previous)
        own = tuple(1 if v in self._known else size for v, size in enumerate(self._sizes))
        before = tuple(size if v in following else 1 for v, size in enumerate(own))

        def placed(among: list[_Part], piece: int) -> tuple[tuple[int, Scope], ...]:
            return tuple((n, part.scope) for n, part in enumerate(among) if piece in part.slices)

        return (
            Template(own, (), following, *(placed(among, 0) for among in parts)),
            Template(own + before, previous, following, *(placed(among, 1) for among in parts)),
        )

    def _cpt_feed(self, family: Family) -> Feed:
        axes, count = self._known_axes(family), len(self._sizes)
        lines = np.zeros(len(self._series.states), np.int64)
        for axis in axes:
            lag, variable = divmod(family.scope[axis], count)
            # A first step reads the end of another sequence here, but its slice has no such feed.
            lines = lines * self._sizes[variable] + np.roll(self._series.states[:, variable], lag)
        table = np.moveaxis(family.table, axes, range(len(axes)))
        return plain_feed(table.reshape(prod(table.shape[: len(axes)]), -1), lines)

    def _finding_feed(self, variable: int) -> Feed:
        seen, lines = np.unique(self._series.states[:, variable], return_inverse=True)
        agrees = (seen[:, None] < 0) | (seen[:, None] == np.arange(self._sizes[variable]))
        return plain_feed(agrees, lines.astype(np.int64))

    def best_states(self, variable: int) -> np.ndarray:
        if variable in self._known:
            return self._series.states[:, variable]
        return self.result.watches[self._watched.index(variable)]

    def beliefs(self, variable: int) -> np.ndarray:
        if variable in self._known:
            states = self._series.states[:, variable, None]
            return (states == np.arange(self._sizes[variable])).astype(np.float64)
        return self.result.watches[self._watched.index(variable)]

    def counts(self) -> Iterator[np.ndarray]:
        """The expected counts of each family, in order."""
        pooled, fed = iter(self.result.counts), zip(self._feeds, self.result.watches, strict=False)
        for family in self._families:
            if axes := self._known_axes(family):
                counts = np.empty_like(family.table)
                by_line = np.moveaxis(counts, axes, range(len(axes)))
                by_line[...] = sum_by_line(*next(fed)).reshape(by_line.shape)
                yield counts
            else:
                yield next(pooled)
