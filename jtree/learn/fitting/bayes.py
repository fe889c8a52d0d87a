"""Fitting a Bayes net: counts, and EM (Dempster, Laird and Rubin 1977) where they are not seen.

The objective is the log likelihood plus `prior` times the sum of the fitted log probabilities.
Adding `prior` to each expected count and normalising never lowers it.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import Counter, Counts
from jtree.learn.fitting.families import Families
from jtree.learn.fitting.history import Fit, History, Settings
from jtree.learn.fitting.symmetry import symmetric_tables
from jtree.models import BayesNet
from jtree.runtime.options import Options

_SOFTENING = 0.1
"""The share of a uniform row in a starting table whose zeros cannot stay."""


def fit_bayes_net(
    net: BayesNet,
    cases: TrainingCases,
    fixed: Sequence[Label],
    settings: Settings,
    options: Options,
    history: History,
) -> Fit[BayesNet]:
    try:
        families = Families(net, cases.domain, set(map(cases.domain.variable, fixed)))
    except EvidenceError as error:
        raise ModelError(f"in fixed: {error}") from None
    counter, free, prior = Counter(families.layout, cases, options), families.free, settings.prior

    def objective(logs: np.ndarray, counts: Counts) -> float:
        return counts.log_weight + (prior * logs[free].sum() if prior else 0.0)

    logs, counts = _feasible(_start(families, cases, settings), families, counter, cases)
    before, converged = objective(logs, counts), False
    while len(history.objectives) < settings.max_iter and not converged:
        logs = np.where(free, families.normalised(counts.entries + prior), logs)
        counts = counter.count(logs)
        history.add(after := objective(logs, counts))
        converged = counter.is_complete or abs(after - before) < settings.tol * cases.total
        before = after
    return Fit(families.net(logs), history.objectives, counts.log_weight, bool(converged))


def _start(families: Families, cases: TrainingCases, settings: Settings) -> np.ndarray:
    """The net's own tables, except where EM could never move them."""
    layout, logs = families.layout, families.logs
    draws = np.random.default_rng(settings.seed).exponential(size=len(logs))
    if settings.random_start:
        return np.where(families.free, families.normalised(draws), logs)
    logs = _softened(logs, families, families.noisy)
    latent = set(range(len(cases.domain.names))) - cases.columns.keys()
    tables = symmetric_tables(layout, logs, latent, directed=True) | families.twin_causes(latent)
    noisy = np.logaddexp(logs, families.normalised(draws)) - np.log(2)
    return np.where(families.free & layout.mask(tables), noisy, logs)


def _softened(logs: np.ndarray, families: Families, among: np.ndarray) -> np.ndarray:
    """The log probabilities, with a little of a uniform row in each of those that has a zero."""
    uniform = families.normalised(np.ones(len(logs)))
    mixed = np.logaddexp(logs + np.log(1 - _SOFTENING), uniform + np.log(_SOFTENING))
    return np.where(among & families.free & (families.row_sums(logs == -inf) > 0), mixed, logs)


def _feasible(
    logs: np.ndarray, families: Families, counter: Counter, cases: TrainingCases
) -> tuple[np.ndarray, Counts]:
    """A start under which every case is possible, and its counts."""
    counts = counter.count(logs)
    if counts.log_weight == -inf:
        logs = _softened(logs, families, families.free)
        counts = counter.count(logs)
    if counts.log_weight == -inf:
        raise cases.impossible(counter.first_impossible(logs), "the fixed tables")
    return logs, counts
