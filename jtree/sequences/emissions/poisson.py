"""Poisson emissions, for counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.sequences.emissions.base import Emission, checked_numbers

_MAX_RATE = 1e15
"""Beyond this, a float64 no longer holds every count."""


class Poisson(Emission):
    """A count in each state, or several independent ones.

    Args:
        rates: The mean counts, (states,) or (states, d).

    >>> from jtree import HMM
    >>> HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Poisson([1, 9])).viterbi([0, 2, 11]).path.tolist()
    [0, 0, 1]
    """

    support = "a count: a whole number, 0 or more"

    def __init__(self, rates: Any) -> None:
        self.rates = checked_numbers(rates, "rates", axes=2)
        if len(bad := self.rates[(self.rates < 0) | (self.rates > _MAX_RATE)]):
            raise ModelError(f"rates must be from 0 to {_MAX_RATE:g}, not {bad[0]}")
        self.states, self.shape = len(self.rates), self.rates.shape[1:]
        self.parameters = self.rates.size
        self._rates = self.rates.reshape(self.states, -1)

    def log_likelihoods(self, observations: np.ndarray) -> np.ndarray:
        values = observations.reshape(len(observations), -1)
        if values.shape[1] == 1 and 0 <= values.min() <= (most := values.max()) < len(values) / 2:
            counts = values[:, 0].astype(np.intp)
            if (counts == values[:, 0]).all():  # They repeat, so each is scored once.
                return self._score(np.arange(most + 1)[:, None]).take(counts, axis=0)
        return self._score(values)

    def _score(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln

        seen, rates = ~np.isnan(values), self._rates.T
        counts, ones = np.where(seen, values, 0), np.ones((len(rates), rates.shape[1]))
        valid = (counts >= 0) & (counts == np.floor(counts))
        factorials = np.where(valid, gammaln(counts + 1), np.nan)
        log_rates = np.log(rates, out=0 * ones, where=rates > 0)
        logs = np.hstack([counts, seen, factorials]) @ np.vstack([log_rates, -rates, -ones])
        if not rates.all():
            logs[counts @ (rates == 0) > 0] -= np.inf
        return logs

    def fit(self, observations: np.ndarray, weights: np.ndarray) -> Poisson:
        values = observations.reshape(len(weights), -1)
        seen = ~np.isnan(values)
        sums, totals = weights.T @ np.where(seen, values, 0), weights.T @ seen.astype(float)
        rates = np.divide(sums, totals, out=self._rates.copy(), where=totals > 0)
        return Poisson(rates.reshape(self.rates.shape))

    def sample(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return generator.poisson(self.rates[states])

    def __repr__(self) -> str:
        return f"<Poisson: rates of shape {self.rates.shape}>"
