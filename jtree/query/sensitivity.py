"""Which numbers matter: the derivative of a posterior by every table entry."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from math import exp, inf, log1p
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jtree.arrays import dense, finite
from jtree.display import Sheet, probability
from jtree.domain.arguments import check_count
from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.models import BayesNet, Factor
from jtree.query.base import Interventions
from jtree.query.entries import GRADIENTS, Entries
from jtree.query.factors import FactorQueries
from jtree.query.results import FactorTables


class Parameter(NamedTuple):
    """One table entry, and what it does to the posterior."""

    entry: str
    """Such as "P(wet=yes | rain=no)"."""
    value: float
    slope: float
    low: float
    """The exact posterior if the entry's weight is lowered by the share `spread` of itself."""
    high: float
    """The same if it is raised, to at most one in a CPT. Both are NaN if the slope overflows."""


class Sensitivity(FactorTables):
    """The slopes of one posterior: a table for each factor, a ranking and a chart.

    >>> from jtree.testing import garden
    >>> slopes = garden().sensitivity("rain", "yes", {"wet": "yes"})
    >>> slopes["wet"].variables
    ('rain', 'hose', 'wet')
    """

    __slots__ = ("_entries", "_growth", "posterior", "target")

    def __init__(
        self,
        entries: Entries,
        starts: list[int],
        slopes: np.ndarray,
        target: tuple[Label, Label],
        posterior: float,
        growth: Callable[[], np.ndarray],
    ) -> None:
        """`growth` finds the slopes of the evidence's log weight."""
        super().__init__(entries.domain, entries.scopes, starts, slopes)
        self._entries, self._growth = entries, growth
        self.target, self.posterior = target, posterior

    def ranked(self, n: int | None = None, spread: float = 0.1) -> list[Parameter]:
        """The `n` entries, or all, with the steepest slopes. See `Parameter` for `spread`.

        >>> from jtree.testing import garden
        >>> slopes = garden().sensitivity("rain", "yes", {"wet": "yes"})
        >>> len(slopes.ranked(3))
        3
        """
        return self._parameters(np.abs(self._values), n, self._swings(spread))

    def to_pandas(self, n: int | None = None, spread: float = 0.1) -> Any:
        """`ranked`, as a DataFrame indexed by entry.

        `n` and `spread` are those of `ranked`.

        >>> from jtree.testing import garden
        >>> slopes = garden().sensitivity("rain", "yes", {"wet": "yes"})
        >>> len(slopes.to_pandas(3))
        3
        """
        import pandas as pd

        return pd.DataFrame(self.ranked(n, spread), columns=Parameter._fields).set_index("entry")

    def plot(self, n: int = 10, spread: float = 0.1, ax: Any = None) -> Any:
        """A tornado chart of the `n` entries that swing the posterior most. Returns the axes.

        `spread` is as in `ranked`, and `ax` is the matplotlib axes to draw on, by default new ones.

        >>> from jtree.testing import garden
        >>> slopes = garden().sensitivity("rain", "yes", {"wet": "yes"})
        >>> axes = slopes.plot(3)
        """
        from jtree.display.tornado import tornado

        swings = self._swings(spread)
        bars = self._parameters(np.abs(swings[1] - swings[0]), n, swings)
        ends = {bar.entry: (bar.low, bar.high) for bar in bars}
        return tornado(ends, self.posterior, "P({}={})".format(*self.target), spread, ax)

    @np.errstate(all="ignore")
    def _swings(self, spread: float) -> np.ndarray:
        """(2, entries). A posterior is a ratio of two linear functions of any one weight."""
        if not (isinstance(spread, Real) and 0 < spread < 1):
            raise EvidenceError(f"spread must be a share between 0 and 1, not {spread!r}")
        entries, logs = self._entries, self._entries.log_weights
        room = np.where(entries.flags(lambda f: f.child is not None), np.expm1(-logs), inf)
        shares = np.stack([np.full(len(logs), -spread), np.minimum(spread, room)])
        steps = shares * np.where(entries.flags(lambda f: f.given_in_logs), 1, np.exp(logs))
        swings = np.nan_to_num(self._values * steps / (1 + self._growth() * steps))
        swings[np.isinf(self._values) & (steps != 0)] = np.nan
        return (self.posterior + swings).clip(0, 1)

    def _parameters(self, sizes: np.ndarray, n: int | None, swings: np.ndarray) -> list[Parameter]:
        n = None if n is None else check_count(n, "n", error=EvidenceError)
        best = np.argsort(-sizes, kind="stable")[:n]
        return [
            Parameter(*self._entries.describe(i), self._values.item(i), *swings[:, i].tolist())
            for i in best.tolist()
        ]

    def sheet(self, n: int = 20, spread: float = 0.1) -> Sheet:
        """`ranked`, with its `n` and `spread`, laid out for printing.

        >>> from jtree.testing import garden
        >>> len(garden().sensitivity("rain", "yes", {"wet": "yes"}).sheet(3).rows)
        3
        """
        rows = [
            [entry, f"{value:.4g}", f"{slope:+.3g}", probability(low), probability(high)]
            for entry, value, slope, low, high in self.ranked(n, spread)
        ]
        about = "P({}={}) is {}".format(*self.target, probability(self.posterior))
        note = f"{about}; low and high are its values with one entry {100 * spread:g}% off"
        return Sheet([Parameter._fields], rows, range(1, 5), [note])

    def _sheets(self) -> list[Sheet]:
        return [self.sheet()]

    def __reduce__(self) -> tuple[Any, ...]:
        return FactorTables, (self._domain, self._scopes, self._starts, self._values)


class SensitivityQueries(FactorQueries):
    @cached_property
    def _parameters(self) -> Entries:
        net = self._model
        if not isinstance(net, BayesNet) or all(
            isinstance(net.family(v), Factor) for v in net.variables
        ):
            return self._entries
        from jtree.query.noisy.parameters import NoisyEntries

        return NoisyEntries(net, self.solver)

    @cached_property
    def _refilled(self) -> SensitivityQueries | None:
        """The net with arbitrary numbers in its undefined rows, if it has any."""
        if not isinstance(self._model, BayesNet) or not self._model.undefined_rows:
            return None
        net, generator = self._model.copy(), np.random.default_rng(0)
        for name, undefined in self._model.undefined_rows.items():
            old: Any = net.family(name)
            rows = dense(old.values).reshape(len(undefined), -1).copy()
            filler = generator.dirichlet(np.ones(rows.shape[1]), undefined.sum())
            rows[undefined] = np.log(filler) if old.log else filler
            net.set_family(old._replace(values=rows.reshape(old.values.shape)))
        twin = self._with_model(net, self.solver)
        twin._set_by_do = self._set_by_do
        return twin

    @np.errstate(under="ignore")
    def sensitivity(
        self,
        variable: Label,
        state: Label,
        evidence: Evidence = None,
        likelihood: Evidence = None,
        *,
        covary: bool = False,
        do: Interventions = None,
    ) -> Sensitivity:
        """The derivative of P(`variable` = `state` | evidence) by every entry of every table.

        With `covary`, the rest of an entry's CPT row gives way in proportion, keeping its sum.
        A noisy family's table holds its own parameters: a row "leak", and a row such as "flu=yes"
        for each state of each parent. A gate's is empty. A slope is NaN if it depends on an
        undefined row, which the change would make possible.

        >>> from jtree.testing import garden
        >>> slopes = garden().sensitivity("rain", "yes", {"wet": "yes"}, covary=True)
        >>> round(slopes["rain"]["yes"], 2)
        1.54
        """
        this = self.do(do) if do else self
        entries, solver, domain = this._parameters, this.solver, self.domain
        number, case = domain.variable(variable), solver.encoder.encode(evidence, likelihood)
        chosen, places = domain.state(number, state), entries.dense_starts
        logs = None if case.log_weights is None else case.log_weights.repeat(2, axis=0)
        both = Cases(case.states.repeat(2, axis=0), logs)
        split = np.zeros((2, domain.sizes[number]))
        split[0] = -inf
        split[0, chosen], split[1, chosen] = 0, -inf
        solver.encoder.weigh(both, number, split)
        result = entries.gradients(both)

        # With A the weight of the state and B that of the others, p' = (A'B - AB') / (A + B)^2.
        log_a, log_b = result.totals.tolist()
        if log_a == log_b == -inf:
            raise solver.impossible(case)
        # numpy's logaddexp takes a microsecond, which a query on a small model notices.
        log_total = max(log_a, log_b) + log1p(exp(-abs(log_a - log_b)))
        solver.check_precision(GRADIENTS, case, log_total)
        terms = dense(result.values)
        terms[0] += log_b - 2 * log_total
        terms[1] += log_a - 2 * log_total
        target = domain.names[number], domain.states[number][chosen]
        slopes, growth = this._slopes(terms, covary), partial(this._growth, case, covary)
        if (twin := this._refilled) is not None:
            others = twin.sensitivity(variable, state, evidence, likelihood, covary=covary)._values
            slopes[~np.isclose(slopes, others, rtol=1e-9, atol=1e-13)] = np.nan
        return Sensitivity(entries, places, slopes, target, exp(log_a - log_total), growth)

    def _growth(self, case: Cases, covary: bool) -> np.ndarray:
        result = self._parameters.gradients(case)
        logs = dense(result.values)[0] - result.totals[0]
        return self._slopes(np.stack([logs, np.full_like(logs, -inf)]), covary)

    def _slopes(self, terms: np.ndarray, covary: bool) -> np.ndarray:
        """Slopes by the entries as given, from the logs of two terms of those by the weights."""
        entries = self._parameters
        if entries.log_slopes is not None and not covary:
            terms += entries.log_slopes
        # A slope by a tiny weight may overflow, but that by its logarithm cannot.
        by_logs = _difference_of_exps(terms + entries.log_weights) if covary else None
        slopes = _difference_of_exps(terms)
        if not (covary or self._set_by_do):
            return slopes
        tables = FactorTables(entries.domain, entries.scopes, entries.dense_starts, slopes)
        for factor, table, start in zip(
            entries.factors, tables, entries.dense_starts, strict=False
        ):
            if factor.child is None:
                raise ModelError(f"covary needs CPTs, and the factor over {table.variables} is not")
            rows = table.values.reshape(-1, len(table.states[-1]))
            if factor.child in self._set_by_do:
                rows[:] = 0
            elif by_logs is not None:
                weights = dense(factor.weights()).reshape(rows.shape)
                own = by_logs[start : start + rows.size].reshape(rows.shape)
                rows[:] = _covaried(rows, own, weights, factor.given_in_logs)
        return slopes


def _difference_of_exps(terms: np.ndarray) -> np.ndarray:
    """exp(terms[0]) - exp(terms[1]), also where both would overflow."""
    if not terms.size or terms.max() < 700:
        np.exp(terms, out=terms)
        return terms[0] - terms[1]
    peak = finite(terms.max(axis=0))
    with np.errstate(all="ignore"):
        share = np.exp(terms[0] - peak) - np.exp(terms[1] - peak)
        return np.sign(share) * np.exp(peak + np.log(np.abs(share)))


@np.errstate(over="ignore")
def _covaried(slopes: np.ndarray, by_logs: np.ndarray, rows: np.ndarray, log: bool) -> np.ndarray:
    """Derivatives when the rest of each row gives way in proportion, or evenly if it is all 0."""
    if rows.shape[1] == 1:
        return np.zeros_like(slopes)
    rest = _sum_of_others(rows)
    given_way = _sum_of_others(slopes) / (rows.shape[1] - 1)
    np.divide(_sum_of_others(by_logs), rest, out=given_way, where=rest > 0)
    return by_logs - rows * given_way if log else slopes - given_way


def _sum_of_others(rows: np.ndarray) -> np.ndarray:
    """For each entry, the sum of the rest of its row. Subtracting from the whole would cancel."""
    others = np.zeros_like(rows)
    others[:, 1:] += rows[:, :-1].cumsum(axis=1)
    others[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return others
