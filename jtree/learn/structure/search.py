"""An iterated local search over arcs (Lourenço, Martin and Stützle 2003).

It starts from the Chow-Liu forest and adds arcs greedily. Each move then strips a few neighbouring
variables of their arcs, and adds arcs again in a randomly biased order, which may turn them round.
A move that lowers the score is undone, unless simulated annealing lets it stand.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random
from time import perf_counter
from typing import Any

import numpy as np

from jtree.learn.structure.forest import best_forest
from jtree.learn.structure.graph import Constraints, Dag, Parents
from jtree.learn.structure.rows import Variables
from jtree.learn.structure.scores import Scores, joined, without
from jtree.structure import Effort

_AUTO_FACTOR, _AUTO_FACTOR_BOUNDED, _AUTO_SECONDS = 4.0, 12.0, 0.005
"""The effort "auto" is so many times the greedy start, and so many nominal seconds more."""

_AUTO_MOST_SECONDS = 10.0
"""But after the greedy start it takes no more than this."""

_HEAD_START = 0.25
"""The share of the effort by which the clock may run ahead of the nominal time, unheeded."""

_MOVES_PER_PAIR = 100
"""More moves than this, for each pair of variables, would only find the same nets again."""

_HEAT = 0.5
"""The first temperature, as a share of the lower quartile of the arcs' worth."""

_BIASES = (0.02, 0.02, 0.02, 0.5, 2.0)
"""A move favours each child by a random factor, whose log has one of these deviations. The small
one does little more than break the tie between an arc and its reverse."""

_WALK_ON, _LOSE_CHILDREN, _HUB = 0.5, 0.8, 20
"""The chances that a move strips a further variable, and that it takes the variable's children as
well as its parents. That is rarer in proportion for one with more children than `_HUB`."""


class Search:
    """`seconds` limits the clock from now on, whatever the effort."""

    def __init__(
        self, scores: Scores, limits: Constraints, random: Random, seconds: float, bar: Any
    ) -> None:
        self._scores, self._limits, self._random, self._bar = scores, limits, random, bar
        from_forest = limits.width == 1 or not any([*limits.required, *limits.forbidden])
        self.start = best_forest(scores, limits) if from_forest else limits.required
        self._graph = Dag(scores.sizes, self.start, limits)
        self._graph.is_narrow()  # The clock does not count the wait for the compiler.
        self._seconds, self._deadline = seconds, perf_counter() + seconds

    def greedy(self) -> Iterator[tuple[Parents, float]]:
        """The start, and then the net in which no further arc gains, each with its BIC."""
        yield self.start, self._scores.total(self.start)
        if self._limits.width != 1:
            try:
                self._add_greedily(range(len(self.start)), bias=0.0)
            finally:  # Ctrl-C keeps the arcs so far, and is raised after them.
                yield tuple(self._graph.parents), self._scores.total(self._graph.parents)

    def improvements(self, effort: Effort) -> Iterator[tuple[Parents, float]]:
        """Ever better nets, each with its BIC."""
        graph, scores, bar = self._graph, self._scores, self._bar
        yield from self.greedy()
        if self._limits.width == 1:
            return
        best = scores.total(graph.parents)
        first, score, variables = self._spent(), best, self._in_turn()
        if effort == "auto":
            factor = _AUTO_FACTOR_BOUNDED if self._limits.width else _AUTO_FACTOR
            nominal, heat = min((factor - 1) * first + _AUTO_SECONDS, _AUTO_MOST_SECONDS), 0.0
        else:
            nominal, heat = float(effort), _HEAT * self._typical_worth()
        for moves in count() if self._seconds else ():
            done = max(
                (self._spent() - first) / nominal,
                moves / (_MOVES_PER_PAIR * len(graph.parents) ** 2),
                self._share_of_clock(),
            )
            if done >= 1:
                return
            bar.update(done - bar.n)
            graph.former.clear()
            self._add_greedily(self._strip(next(variables)), self._random.choice(_BIASES))
            gain = sum(
                scores.family(child, graph.parents[child]) - scores.family(child, parents)
                for child, parents in graph.former.items()
            )
            slack = heat * (1 - done) ** 2 * self._random.expovariate(1) + scores.rounding
            if gain < -slack or not graph.is_narrow():
                graph.undo()
            elif (score := score + gain) > best + scores.rounding:
                yield tuple(graph.parents), (best := score)

    def _spent(self) -> float:
        return self._graph.seconds + self._scores.rows.seconds

    def _share_of_clock(self) -> float:
        if self._seconds == inf:
            return 0.0
        return 1 - (self._deadline - perf_counter()) / ((1 - _HEAD_START) * self._seconds)

    def _in_turn(self) -> Iterator[int]:
        while True:
            yield from self._random.sample(range(len(self.start)), len(self.start))

    def _typical_worth(self) -> float:
        arcs = [(p, c, ps) for c, ps in enumerate(self._graph.parents) for p in ps]
        worths = [self._scores.worth(*arc) for arc in arcs]
        return max(0.0, float(np.quantile(worths or [0], 0.25)))

    def _strip(self, variable: int) -> list[int]:
        """Remove arcs along a short random walk. Returns the variables that may now want some."""
        graph, random, required = self._graph, self._random, self._limits.required
        walk = [variable]
        while random.random() < _WALK_ON:
            if neighbours := sorted(graph.children[walk[-1]].union(graph.parents[walk[-1]])):
                walk.append(random.choice(neighbours))
        touched = set(walk)
        for stripped in walk:
            touched.update(graph.parents[stripped])
            graph.set_parents(stripped, required[stripped])
            children = [c for c in sorted(graph.children[stripped]) if stripped not in required[c]]
            if random.random() * max(len(children), _HUB) < _LOSE_CHILDREN * _HUB:
                touched.update(children)
                for child in children:
                    graph.set_parents(child, without(graph.parents[child], stripped))
        return sorted(touched)

    def _add_greedily(self, children: Iterable[int], bias: float) -> None:
        """Give these variables further parents, always the one that gains most."""
        graph, additions = self._graph, self._scores.additions
        factors = {child: self._random.lognormvariate(0, bias) for child in children}
        offers: list[tuple[float, int, int]] = []

        def offer(child: int, rank: int) -> None:
            self._bar.update(0)  # On many rows, this is long enough to need the bar.
            gains = additions(child, graph.parents[child]).gains
            if rank < len(gains):
                heappush(offers, (-gains[rank] * factors[child], child, rank))

        for child in factors:
            offer(child, 0)
        while offers and perf_counter() < self._deadline:
            _, child, rank = heappop(offers)
            candidates, gains = additions(child, graph.parents[child])
            if (allowed := graph.first_allowed(child, candidates, rank)) is None:
                continue
            if offers and -gains[allowed] * factors[child] > offers[0][0]:
                offer(child, allowed)
            else:
                parents = joined(graph.parents[child], candidates[allowed])
                graph.set_parents(child, self._pruned(child, parents))
                offer(child, 0)

    def _pruned(self, child: int, parents: Variables) -> Variables:
        """The parents, less those that the others have made needless."""
        while len(parents) > 1:
            free = [parent for parent in parents if parent not in self._limits.required[child]]
            worths = [self._scores.worth(parent, child, parents) for parent in free]
            if min(worths, default=0) >= 0:
                break
            parents = without(parents, free[worths.index(min(worths))])
        return parents
