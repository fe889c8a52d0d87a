"""Fitting an undirected model by L-BFGS (Koller and Friedman 2009, chapter 20).

The derivative of the log likelihood by a log weight is the entry's expected count given the
cases, less its expected count under the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import Counter
from jtree.learn.fitting.history import Fit, History, Settings
from jtree.learn.fitting.layout import Engines, Layout, flattened
from jtree.learn.fitting.symmetry import symmetric_tables
from jtree.learn.lbfgs import minimise
from jtree.models import FactorGraph
from jtree.models.factor import LOG_RANGE
from jtree.query.diagnosis import FACTOR_BELIEFS
from jtree.query.editing import factor_position
from jtree.runtime.options import Options

_LEAST_SHARE = 1e-4
"""In scaling the steps, an entry counts as used by at least this share of the cases."""


class Likelihood:
    """The log likelihood of cases as a function of all the log weights."""

    def __init__(self, layout: Layout, cases: TrainingCases, options: Options) -> None:
        self.counter = Counter(layout, cases, options)
        self._engines = Engines(layout, replace(options, executor=None))
        self._total = cases.total
        # The counts leave out the variables that are in no table.
        lone = set(range(len(layout.sizes))).difference(*layout.scopes)
        self._lone = sum(
            np.log(layout.sizes[v]) * cases.weights[cases.columns.get(v, -1) < 0].sum()
            for v in lone
        )

    def __call__(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        counts, solver = self.counter.count(logs), self._engines.at(logs)
        model = solver.run(FACTOR_BELIEFS, solver.encoder.encode(None))
        value = counts.log_weight + self._lone - self._total * model.totals.item()
        return value, counts.entries - self._total * model.values[0]


def fit_factor_graph(
    graph: FactorGraph,
    cases: TrainingCases,
    fixed: Sequence[Any],
    settings: Settings,
    options: Options,
    history: History,
) -> Fit[FactorGraph]:
    layout = Layout(cases.domain.sizes, graph.scopes(cases.domain))
    held = {factor_position(key, graph) for key in fixed}
    tables = [table for table in range(len(layout.scopes)) if table not in held]
    logs = flattened(graph.factors)
    free = layout.mask(tables) & (logs > -inf)
    likelihood = Likelihood(layout, cases, options)
    counts = likelihood.counter.count(logs)
    if counts.log_weight == -inf:
        raise cases.impossible(likelihood.counter.first_impossible(logs), "the model's zeros")
    start = _start(logs, free, layout, likelihood, cases, settings)
    # The curvature along an entry is about its share of the cases.
    shares = likelihood.counter.count(start).entries[free] / cases.total
    curvatures = np.maximum(shares, _LEAST_SHARE) + 2 * settings.l2 / cases.total

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs[free] = weights
        value, gradient = likelihood(logs)
        value -= settings.l2 * weights @ weights
        return -value / cases.total, (2 * settings.l2 * weights - gradient[free]) / cases.total

    logs[free], converged = minimise(
        loss,
        start[free],
        curvatures,
        settings.max_iter,
        lambda point, _: np.abs(point.gradient).max(initial=0) <= settings.tol,
        lambda value: history.add(-value * cases.total),
    )
    fitted = _with_logs(graph, layout, logs, tables)
    return Fit(fitted, history.objectives, likelihood(logs)[0], bool(converged))


def _start(
    logs: np.ndarray,
    free: np.ndarray,
    layout: Layout,
    likelihood: Likelihood,
    cases: TrainingCases,
    settings: Settings,
) -> np.ndarray:
    """The model's tables, or level ones if those fit better; with noise where states are alike."""
    noise = np.random.default_rng(settings.seed).normal(size=len(logs))
    if settings.random_start:
        return np.where(free, noise, logs)
    level = np.where(free, 0, logs)
    if likelihood(level)[0] > likelihood(logs)[0]:
        logs = level
    latent = set(range(len(layout.sizes))) - cases.columns.keys()
    alike = layout.mask(symmetric_tables(layout, logs, latent, directed=False))
    return np.where(free & alike, logs + noise, logs)


def _with_logs(
    graph: FactorGraph, layout: Layout, logs: np.ndarray, tables: Sequence[int]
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
