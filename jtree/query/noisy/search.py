"""Beam search, widened until it has dropped nothing that could be among the k best.

A partial assignment is dropped for good if its bound cannot beat the k-th best found so far, or if
k others with the same context are as good in every weight and drive (Maua and de Campos 2012).
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.factors.combination import log_chance
from jtree.floats import standard_arithmetic
from jtree.program.steps import Scope
from jtree.query.noisy.allowance import Allowance
from jtree.query.noisy.bounds import Bounds, ladder, points_near
from jtree.query.noisy.dominance import undominated
from jtree.query.noisy.factoring import Factoring, Tables
from jtree.query.noisy.problem import SearchProblem, SearchStep
from jtree.runtime import costs
from jtree.runtime.options import Options
from jtree.runtime.reduction.pruning import Network

RELAXATIONS, _FIRST_RELAXATIONS = 64, 24
"""The relaxations behind each bound: in later passes, and in the first."""

_FIRST_WIDTH, _WIDENING = 4, 16
"""The first beam keeps so many partials for each of the k; each later one, so many times more."""

_ROUNDING = 1e-13
"""Log weights that differ by less than this share of their size are ties."""


class Solutions(NamedTuple):
    """Whole assignments, one a row, sorted by case and then best first."""

    cases: np.ndarray
    log_weights: np.ndarray
    states: np.ndarray
    drives: np.ndarray

    def take(self, rows: np.ndarray) -> Solutions:
        return Solutions(*[column[rows] for column in self])


class _Partials(NamedTuple):
    """Partial assignments, one a row."""

    cases: np.ndarray
    log_weights: np.ndarray
    """(rows, 1, *axes): the factors so far, over the summed variables that are still needed."""
    drives: np.ndarray
    """(rows, families)"""
    origins: np.ndarray
    """The row that each came from in the last step."""
    context: dict[int, np.ndarray]

    def take(self, rows: np.ndarray) -> _Partials:
        context = {variable: states[rows] for variable, states in self.context.items()}
        return _Partials(
            self.cases[rows], self.log_weights[rows], self.drives[rows], self.origins[rows], context
        )

    def read(self, scope: Scope, values: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """A table's entries for each row, ready to broadcast as (rows, relaxations, *axes)."""
        given = {axis: self.context[v] for axis, v in enumerate(scope, 2) if v in self.context}
        free = [2 + scope.index(variable) for variable in axes if variable in scope]
        cases = self.cases if len(values) > 1 else 0 if given else slice(None)
        rows = values.transpose(0, *given, 1, *free)[cases, *given.values()]
        return rows[:, :, *[slice(None) if v in scope else None for v in axes]] if axes else rows


@standard_arithmetic()
def search(
    network: Network, options: Options, cases: Cases, chosen: Collection[int], k: int
) -> Solutions:
    """The k best assignments of positive weight, in cases that differ in likelihoods only."""
    allowance, count = Allowance(options), len(cases.states)
    problem = SearchProblem(Factoring(network, cases, chosen, allowance))
    beam = _Beam(problem, k, allowance, np.maximum(cases.states[0], 0))
    unproven, bars = np.arange(count), np.full(count, -np.inf)
    points = ladder(problem.families, _FIRST_RELAXATIONS)
    width, best = k if options.forced.search else _FIRST_WIDTH * k, None
    while True:
        found, dropped = beam.run(Bounds(problem, points, allowance), unproven, bars, width)
        best = _leaders(found if best is None else _merged(best, found), k)
        ranks = _ranks(best.cases)
        last = best.take(ranks == k - 1)
        bars[last.cases] = last.log_weights + _ROUNDING * (1 + np.abs(last.log_weights))
        unproven = np.flatnonzero(dropped > bars)
        if not len(unproven):
            return best
        drives = np.ones((count, problem.families))
        drives[best.cases[ranks == 0]] = best.drives[ranks == 0]
        points, width = points_near(drives, RELAXATIONS), width * _WIDENING


def _merged(first: Solutions, second: Solutions) -> Solutions:
    both = Solutions(*map(np.concatenate, zip(first, second, strict=True)))
    _, distinct = np.unique(np.column_stack([both.cases, both.states]), axis=0, return_index=True)
    return both.take(distinct)


def _leaders(solutions: Solutions, k: int) -> Solutions:
    order = np.lexsort((-solutions.log_weights, solutions.cases))
    return solutions.take(order[_ranks(solutions.cases[order]) < k])


def _ranks(cases: np.ndarray) -> np.ndarray:
    """Each row's place among those of its case. The cases must be sorted."""
    return np.arange(len(cases)) - np.searchsorted(cases, cases)


@dataclass
class _Beam:
    """Passes over the steps."""

    problem: SearchProblem
    k: int
    allowance: Allowance
    observed: np.ndarray
    """The states of the variables that no step assigns."""

    def run(
        self, bounds: Bounds, cases: np.ndarray, bars: np.ndarray, width: int
    ) -> tuple[Solutions, np.ndarray]:
        """Assignments above the bars, and each case's highest bound that the width cut off."""
        drives = np.zeros((len(cases), self.problem.families))
        partials = _Partials(cases, np.zeros((len(cases), 1)), drives, np.arange(len(cases)), {})
        dropped, trail = np.full(len(bars), -np.inf), []
        axes: tuple[int, ...] = ()
        for position, ahead in sorted(bounds.ahead.items()):
            step = self.problem.steps[position]
            self._spend(partials, step, bounds.relaxations)
            partials = _extended(partials, axes, position, step, bounds.exact[position])
            ceilings, axes = _ceilings(partials, step, ahead, bounds), step.axes
            alive = np.flatnonzero(ceilings > bars[partials.cases])
            if len(alive) > self.k:
                alive = alive[self._undominated(partials.take(alive), step)]
            if len(alive) > width:
                alive = alive[np.lexsort((-ceilings[alive], partials.cases[alive]))]
                ranks = _ranks(partials.cases[alive])
                best_cut = alive[ranks == width]
                np.maximum.at(dropped, partials.cases[best_cut], ceilings[best_cut])
                alive = alive[ranks < width]
            partials = partials.take(alive)
            trail.append((step, partials.origins, partials.context.get(position)))
            partials = partials._replace(context={v: partials.context[v] for v in step.context})
        states, kept = np.tile(self.observed, (len(partials.cases), 1)), slice(None)
        for step, origins, chosen in reversed(trail[1:]):
            if chosen is not None:
                states[:, step.variable] = chosen[kept]
            kept = origins[kept]
        found = Solutions(partials.cases, partials.log_weights[:, 0], states, partials.drives)
        return found, dropped

    def _spend(self, partials: _Partials, step: SearchStep, relaxations: int) -> None:
        """Bounding a step takes four arrays of terms, and sorting it three copies of its rows."""
        weights, columns = partials.log_weights.size * step.size, self.problem.families + 4
        each = costs.SEARCH_SORTING_TERMS + self.k // 16 + relaxations * (1 + len(step.unfinished))
        self.allowance.held += 2 * len(partials.cases)
        numbers = 4 * relaxations + 3 * (columns + len(step.context))
        self.allowance.spend(weights * each, weights * numbers)

    def _undominated(self, partials: _Partials, step: SearchStep) -> np.ndarray:
        weights = partials.log_weights
        for axis, position in enumerate(step.axes, 2):
            if (outlook := self.problem.steps[position].outlook) is not None:
                options = np.moveaxis(weights, axis, -1)[..., None, :] + outlook
                weights = np.moveaxis(np.logaddexp.reduce(options, axis=-1), -1, axis)
        weights = weights.reshape(len(partials.cases), -1)
        keys = np.array([partials.cases, *(partials.context[v] for v in step.context)])
        merits = np.concatenate([weights, partials.drives[:, step.unfinished]], axis=1)
        order = np.lexsort((-merits[:, -1], -merits[:, 0], *keys))
        keys = keys[:, order]
        firsts = np.concatenate([[True], (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
        return order[undominated(merits[order], firsts, self.k)]


def _extended(
    partials: _Partials, axes: tuple[int, ...], position: int, step: SearchStep, tables: Tables
) -> _Partials:
    """The partials after one more step: a row for each state, or one more axis if it is summed."""
    rows = np.arange(len(partials.cases))
    partials = partials._replace(origins=rows)
    if step.summed:
        weights, axes = partials.log_weights[..., None].repeat(step.size, -1), (*axes, position)
    else:
        origins, states = np.divmod(np.arange(len(rows) * step.size), step.size)
        partials = partials.take(origins)
        partials.context[position], weights = states, partials.log_weights
    for scope, logs in tables.items():
        weights += partials.read(scope, logs, axes)
    for axis in reversed(range(len(axes))):
        if axes[axis] not in step.axes:
            weights = np.logaddexp.reduce(weights, axis=axis + 2)
    for cause in step.causes:
        partials.drives[:, cause.family] += partials.read(cause.scope, cause.drive, ())[:, 0]
    if step.finished:
        chances = log_chance(partials.drives[:, step.finished]).sum(axis=1)
        weights += chances.reshape(-1, *[1] * (weights.ndim - 1))
    return partials._replace(log_weights=weights)


def _ceilings(partials: _Partials, step: SearchStep, ahead: Tables, bounds: Bounds) -> np.ndarray:
    """For each partial, a log weight that no completion of it passes."""
    totals = sum(
        (partials.read(*table, step.axes) for table in ahead.items()), partials.log_weights
    )
    totals = totals.reshape(*totals.shape[:2], prod(totals.shape[2:]))
    totals = np.logaddexp.reduce(totals, axis=2) if step.axes else totals[..., 0]
    for family in step.unfinished:
        totals = totals + bounds.relaxed(family, partials.cases, partials.drives[:, family])
    return totals.min(axis=1)
