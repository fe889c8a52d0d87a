"""Fitting an undirected model by L-BFGS (Koller and Friedman 2009, chapter 20).

The derivative of the log likelihood by a log weight is the entry's expected count given the
cases, less its expected count under the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.factors.factor import LOG_RANGE, flattened
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import CaseCounter
from jtree.learn.fitting.history import Fit
from jtree.learn.fitting.layout import Solvers, TableLayout
from jtree.learn.fitting.parameters import Barren, ParameterMap, owners_of
from jtree.learn.fitting.settings import Settings
from jtree.learn.fitting.symmetry import have_parted, latents_in_field
from jtree.learn.fitting.ties import Ties
from jtree.learn.lbfgs import Point, minimise
from jtree.models import FactorGraph
from jtree.query.editing import FactorIndex
from jtree.runtime.options import Options
from jtree.runtime.solvers.solver import FACTOR_BELIEFS

_LEAST_SHARE = 1e-4
"""In scaling the steps, an entry counts as used by at least this share of the cases."""

_DEEPEST = 30.0
"""How far below its table's largest a log weight that cases use may start."""


class Likelihood:
    """The log likelihood of cases as a function of all the log weights."""

    def __init__(self, layout: TableLayout, cases: TrainingCases, options: Options) -> None:
        self.counter = CaseCounter(layout, cases, options)
        self._solvers = Solvers(layout, replace(options, executor=None))
        self.cases = cases.total
        # The counts leave out the variables that are in no table.
        lone = set(range(len(layout.sizes))).difference(*layout.scopes)
        self._lone = sum(
            np.log(layout.sizes[v]) * cases.weights[cases.columns.get(v, -1) < 0].sum()
            for v in lone
        )

    def __call__(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        counts, solver = self.counter.count(logs), self._solvers.at(logs)
        model = solver.run(FACTOR_BELIEFS, solver.encoder.encode(None))
        value = counts.log_weight + self._lone - self.cases * model.totals.item()
        return value, counts.entries - self.cases * model.values[0]


def fit_factor_graph(
    graph: Any, cases: TrainingCases, fixed: Sequence[Any], settings: Settings, options: Options
) -> Fit[Any]:
    layout, own = (
        TableLayout(cases.domain.sizes, graph.scopes(cases.domain), cases.domain.names),
        flattened(graph.factors),
    )
    likelihood, level = Likelihood(layout, cases, options), np.where(own > -inf, 0, own)
    counts = likelihood.counter.count(level)
    if counts.log_weight == -inf:
        raise cases.impossible(
            int(likelihood.counter.log_weights(level).argmin()), "the model's zeros"
        )
    held = set(map(FactorIndex(graph.factors).position, fixed))
    ties, used = Ties(settings.tied, graph, layout, own, held), counts.entries > 0
    free = [table for table in range(len(layout.scopes)) if table not in held]
    barren = Barren(layout, cases.columns, [table for table in free if table not in ties.tables])
    informed = [table for table in free if table not in barren.tables]
    tables = sorted({*informed, *ties.keep_informed(informed)})
    parameters = ParameterMap(ties.joined(owners_of(layout, informed, barren.variables, used)), own)
    if not settings.max_iter:
        return Fit(graph.copy(), [], likelihood(own)[0], False)

    seen = cases.columns.keys() | barren.variables
    names = {v: name for v, name in enumerate(cases.domain.names) if v not in seen}
    acting = [table for table in range(len(layout.scopes)) if table not in barren.tables]
    centre = _moderated(ties.averaged(own), layout, tables, parameters, used, likelihood)
    centre = ties.averaged(centre)  # Moderating may shift one table and not another.
    twins = [v for v in latents_in_field(layout, centre, names, acting) if v.has_twins()]
    to_level = -parameters.peaks(centre).clip(-_DEEPEST, _DEEPEST)
    noise = settings.generator.normal(size=len(to_level))
    is_alike = parameters.sums(layout.mask(t for twin in twins for t in twin.tables)) > 0
    starts = [to_level + noise if settings.random_start else noise * is_alike]
    if likelihood.counter.is_complete:  # There is one optimum, so any start will do.
        starts.append(to_level)
    logs, history, converged = _maximise(likelihood, parameters, centre, starts, settings)
    converged &= have_parted(twins, latents_in_field(layout, logs, names, acting))
    converged &= any(layout.scopes[table] for table in tables)
    fitted = _with_logs(graph, layout, logs, tables)
    return Fit(fitted, history, likelihood(logs)[0], converged)


def _moderated(
    logs: np.ndarray,
    layout: TableLayout,
    tables: Sequence[int],
    parameters: ParameterMap,
    used: np.ndarray,
    likelihood: Likelihood,
) -> np.ndarray:
    """The log weights, with the tiny ones that cases use raised if that fits clearly better.

    No number of steps would bring a weight back from -1e30.
    """
    logs, relative = logs.copy(), logs.copy()
    for table in tables:
        peak = layout.table(logs, table).max()
        layout.table(relative, table)[...] -= peak
        layout.table(logs, table)[...] -= peak if abs(peak) > LOG_RANGE else 0
    peaks = parameters.peaks(relative)
    tiny = (peaks < -_DEEPEST) & (parameters.sums(used) > 0)
    if not tiny.any():
        return logs
    raised = parameters.added(parameters.added(relative, -peaks * tiny), -_DEEPEST * tiny)
    with suppress(ModelError):  # The cases force a weight too tiny to compute with.
        if likelihood(logs)[0] + 1 > likelihood(raised)[0]:
            return logs
    return raised


def _maximise(
    likelihood: Likelihood,
    parameters: ParameterMap,
    centre: np.ndarray,
    starts: Sequence[np.ndarray],
    settings: Settings,
) -> tuple[np.ndarray, list[float], bool]:
    """From the best of some starts: the log weights, the history, and whether they met `tol`."""
    total = likelihood.cases
    penalties = settings.l2 * parameters.sizes / total

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = likelihood(parameters.added(centre, values))
        slopes = 2 * penalties * values - parameters.sums(gradient) / total
        return penalties @ values**2 - value / total, slopes

    start = min(starts, key=lambda values: loss(values)[0])
    # The curvature along a parameter is about its share of the cases.
    counts = likelihood.counter.count(parameters.added(centre, start)).entries
    curvatures = np.maximum(parameters.sums(counts) / total, _LEAST_SHARE) + 2 * penalties

    def is_converged(point: Point, gain: float) -> bool:
        return bool(np.abs(point.slope).max(initial=0) <= settings.tol)

    values, losses, converged = minimise(
        loss, start, lambda slope: slope / curvatures, settings.max_iter, is_converged
    )
    return parameters.added(centre, values), [-value * total for value in losses], converged


def _with_logs(
    graph: FactorGraph, layout: TableLayout, logs: np.ndarray, tables: Sequence[int]
) -> FactorGraph:
    """A copy with new tables, each in the form of the old one if float64 can hold it so."""
    result, factors = graph.copy(), graph.factors
    for index in tables:
        factor = factors[index]
        values = layout.table(logs, index).reshape(factor.values.shape)
        low, high = values[values > -inf].min(), values.max()
        log = factor.log or high - low > 2 * LOG_RANGE
        if not log:
            values = np.exp(values - ((low + high) / 2 if max(-low, high) > LOG_RANGE else 0))
        if factor.is_sparse and values.ndim:
            values = type(factor.values).from_numpy(values, fill_value=-inf if log else 0.0)
        result.replace_factor(index, values, log)
    return result
