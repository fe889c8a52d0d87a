"""Expectation-maximisation for models of sequences: from a loop's counts to better tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed
from jtree.domain.sequences import check_amount, check_count
from jtree.learn.fitting import Fit
from jtree.progress import progress_bar


class Iteration(NamedTuple):
    """The two terms of a model's objective, and the model that one iteration makes from it."""

    log_likelihood: float
    log_prior: float
    better: Any

    @property
    def objective(self) -> float:
        return self.log_likelihood + self.log_prior


def climb(model: Any, iterate: Callable[[Any], Iteration], max_iter: int, tol: float) -> Fit[Any]:
    """Iterate until the objective gains less than the share `tol` of itself."""
    check_count(max_iter, "max_iter")
    check_amount(tol, "tol")
    history: list[float] = []
    latest, converged = iterate(model), False
    with progress_bar("fitting", total=max_iter) as bar:
        while len(history) < max_iter and not converged:
            model, before = latest.better, latest.objective
            latest = iterate(model)
            history.append(latest.objective)
            converged = latest.objective - before <= tol * abs(latest.objective)
            bar.update()
    return Fit(model, history, latest.log_likelihood, converged)


def sum_by_line(feed: Feed, beliefs: np.ndarray) -> np.ndarray:
    """For each table of a feed, the sum of the beliefs of the steps that use it."""
    from scipy.sparse import csc_array

    steps = len(feed.lines)
    uses = np.ones(steps), feed.lines, np.arange(steps + 1)
    return csc_array(uses, shape=(len(feed.log_weights), steps)) @ beliefs


def reestimated(table: Any, counts: np.ndarray, prior: float) -> tuple[Any, float]:
    """The distributions that best explain the counts, and the log prior of the present ones.

    An entry of zero stays so, and a row with nothing to go by stays as it is.
    """
    dense = isinstance(table, np.ndarray)
    old = table.ravel() if dense else table.data
    rows = (np.arange(old.size) if dense else table.linear_loc()) // table.shape[-1]
    counts = counts.ravel() + prior * (old > 0)
    totals = np.bincount(rows, counts)[rows]
    new = np.divide(counts, totals, out=old.copy(), where=totals > 0)
    log_prior = prior * float(np.log(old[old > 0]).sum())
    if dense:
        return new.reshape(table.shape), log_prior
    return type(table)(table.coords, new, table.shape), log_prior
