"""The loop of a dynamic Bayes net, for a pattern of observations.

A variable that is observed at every step may be taken as *known*. It then leaves the model, and
each CPT over it becomes a feed, whose table at a step is the part that agrees with the findings.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.contract import Feed, LoopResult, Sequences
from jtree.errors import ImpossibleEvidenceError
from jtree.models import Factor
from jtree.program import Kind
from jtree.program.looping import Template
from jtree.program.steps import Scope
from jtree.runtime.looped import Looped, first_impossible
from jtree.runtime.options import Options
from jtree.sequences.dynamic.observations import Series
from jtree.sequences.findings import log_feed, sum_by_line


class Placement(NamedTuple):
    """A CPT, feed or watch. Among n variables, variable v of the step before is n + v."""

    scope: Scope
    steps: tuple[int, ...] = (0, 1)
    """Where it holds: 0 is the first step, and 1 all the others."""


class Structure(NamedTuple):
    """A net without its numbers."""

    sizes: tuple[int, ...]
    families: tuple[Placement, ...]
    static: frozenset[int]


class LoopPattern(NamedTuple):
    """What a loop takes and gives. No known variable is among the other two."""

    known: frozenset[int]
    noted: tuple[int, ...]
    """The variables that have a feed of findings."""
    watched: tuple[int, ...] | None
    """The variables to report; None for the counts of all the CPTs."""
    smooth: bool = True

    @classmethod
    def of(cls, series: Series, watched: Sequence[int] | None, smooth: bool) -> LoopPattern:
        """The pattern that takes and gives no more than it must for these sequences."""
        known, noted = series.pattern()
        hidden = None if watched is None else tuple(sorted(set(watched) - known))
        return cls(known, tuple(sorted(noted)), hidden, smooth)


@lru_cache(maxsize=256)
def templates(structure: Structure, pattern: LoopPattern) -> tuple[Template, ...]:
    """The feeds are the CPTs over a known variable, and then the findings."""
    (sizes, families, _), count, known = structure, len(structure.sizes), pattern.known
    first_only = _first_only(structure, pattern)

    def hidden(scope: Scope) -> Scope:
        return tuple(v for v in scope if v % count not in known)

    def singles(variables: Sequence[int]) -> list[Placement]:
        return [Placement((v,), (0,) if v in first_only else (0, 1)) for v in variables]

    factors = [family for family in families if hidden(family.scope) == family.scope]
    fed = [Placement(hidden(scope), steps) for scope, steps in families if hidden(scope) != scope]
    watches = fed if pattern.watched is None else singles(pattern.watched)
    parts = factors, fed + singles(pattern.noted), watches

    linked = {v for family in families for v in family.scope if v >= count}
    previous = hidden(tuple(sorted(linked | structure.static - first_only)))
    following = tuple(variable % count for variable in previous)
    own = [1 if v in known else size for v, size in enumerate(sizes)]
    later = [1 if v in first_only else size for v, size in enumerate(own)]
    before = [size if v + count in linked else 1 for v, size in enumerate(own)]

    def placed(among: list[Placement], step: int) -> tuple[tuple[int, Scope], ...]:
        return tuple((n, part.scope) for n, part in enumerate(among) if step in part.steps)

    return (
        Template(tuple(own), (), following, *(placed(among, 0) for among in parts)),
        Template((*later, *before), previous, following, *(placed(among, 1) for among in parts)),
    )


def _first_only(structure: Structure, pattern: LoopPattern) -> frozenset[int]:
    """The static variables that no message need carry, since no later step depends on them.
    A filter carries them all, because their findings and posteriors go by step."""
    later = {v for family in structure.families if 1 in family.steps for v in family.scope}
    return structure.static - later if pattern.smooth else frozenset()


class TimeSlices:
    """A net's CPTs, given as log probabilities, in the loop of one pattern."""

    def __init__(
        self,
        structure: Structure,
        tables: Sequence[np.ndarray],
        pattern: LoopPattern,
        options: Options,
        stepped: bool = False,
    ) -> None:
        self.pattern, self._structure, self._tables = pattern, structure, tables
        self._first_only, count = _first_only(structure, pattern), len(structure.sizes)
        self._known_axes = [
            [axis for axis, v in enumerate(family.scope) if v % count in pattern.known]
            for family in structure.families
        ]
        self._fed: list[tuple[list[int], Feed]] = []
        """For each CPT over known variables: those, and a feed that lacks its lines."""
        factors = []
        for family, axes, table in zip(structure.families, self._known_axes, tables, strict=True):
            if not axes:
                factors.append(Factor((), table, True))
                continue
            moved = np.moveaxis(table, axes, range(len(axes)))
            feed = log_feed(moved.reshape(prod(moved.shape[: len(axes)]), -1), np.empty(0))
            self._fed.append(([family.scope[axis] for axis in axes], feed))
        shape = templates(structure, pattern)
        self.loop = Looped(shape, factors, options, smooth=pattern.smooth, stepped=stepped)

    def sequences(self, series: Series) -> Sequences:
        cpts = [feed._replace(lines=self._lines(known, series)) for known, feed in self._fed]
        findings = [
            _pooled(series.feed(v), series) if v in self._first_only else series.feed(v)
            for v in self.pattern.noted
        ]
        return Sequences(series.packing.starts, cpts + findings)

    def impossible(self, series: Series) -> ImpossibleEvidenceError:
        """A static variable's findings may be pooled, so each part gets feeds of its own."""

        def totals(part: Series) -> np.ndarray:
            return self.loop.run(Kind.TOTAL, self.sequences(part)).totals

        starts = series.packing.starts
        return first_impossible(starts, totals(series), lambda *at: totals(series.part(*at))[0])

    def _lines(self, known: list[int], series: Series) -> np.ndarray:
        sizes, lines = self._structure.sizes, np.zeros(series.packing.steps, np.int64)
        for lag, variable in (divmod(v, len(sizes)) for v in known):
            states = series.numbers[variable]
            # A first step reads the end of another sequence here, but it has no such feed.
            lines = lines * sizes[variable] + (np.roll(states, 1) if lag else states)
        return lines

    def watch(self, variable: int, kind: Kind, series: Series, result: LoopResult) -> np.ndarray:
        """A variable's beliefs or best state at each step."""
        if variable in self.pattern.known:
            states, each = series.numbers[variable], np.arange(self._structure.sizes[variable])
            return states if kind is Kind.BEST else (states[:, None] == each).astype(float)
        steps = result.watches[(self.pattern.watched or ()).index(variable)]
        if variable in self._first_only:
            return steps[series.packing.starts[:-1].repeat(series.packing.lengths)]
        return steps

    def counts(self, sequences: Sequences, result: LoopResult) -> Iterator[np.ndarray]:
        """The expected counts of each CPT, in order."""
        pooled, fed = iter(result.counts), zip(sequences.feeds, result.watches, strict=False)
        for axes, table in zip(self._known_axes, self._tables, strict=True):
            if axes:
                counts = np.empty_like(table)
                by_line = np.moveaxis(counts, axes, range(len(axes)))
                by_line[...] = sum_by_line(*next(fed)).reshape(by_line.shape)
                yield counts
            else:
                yield next(pooled)


def _pooled(feed: Feed, series: Series) -> Feed:
    """A feed whose table, at every step, is the product of those of its whole sequence."""
    lengths = series.packing.lengths
    firsts, lengths = series.packing.starts[:-1][lengths > 0], lengths[lengths > 0]
    logs = np.add.reduceat(feed.log_weights[feed.lines], firsts)
    return log_feed(logs, np.arange(len(firsts)).repeat(lengths))
