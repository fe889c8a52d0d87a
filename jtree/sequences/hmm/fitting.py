"""Baum-Welch: EM for an HMM."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from jtree.contract import Feed, Sequences
from jtree.domain.labels import as_scope, nearest
from jtree.errors import Error, ModelError
from jtree.floats import log_of
from jtree.learn.fitting.counts import Counts
from jtree.learn.fitting.cpts import Cpt, Cpts, checked_experience
from jtree.learn.fitting.em import EMProblem, Parameters
from jtree.learn.fitting.settings import Settings
from jtree.learn.fitting.symmetry import Latent
from jtree.models import Factor
from jtree.runtime.options import Options
from jtree.sequences.common import check_informative
from jtree.sequences.findings import sum_by_line
from jtree.sequences.hmm.clustering import memberships
from jtree.sequences.hmm.counting import ChainCounter
from jtree.sequences.hmm.known import PathCounter
from jtree.sequences.hmm.lumping import Lump
from jtree.sequences.hmm.measurements import Likelihoods, Measurements
from jtree.sequences.hmm.observations import Observed, ending
from jtree.sequences.hmm.parameters import HMMTables, Opening, going_on, with_entries
from jtree.sequences.hmm.symbols import Symbols

_NAMES = ("start", "transition", "emission", "end")

_NEGLIGIBLE = 1e-150
"""A count below this is taken as zero, before its probability can make a product underflow."""

_DENSE_ENTRIES = 2**20
"""A sparse transition up to this size is taken in full if a sequence contradicts its zeros."""


class BaumWelch(EMProblem):
    """An HMM with its sequences. The CPTs are those of the steps, then the emission table if
    symbols are observed, then (going on, ending) for each state if there is an end."""

    def __init__(
        self,
        tables: HMMTables,
        observed: Observed,
        known: Symbols | None,
        fixed: Any,
        settings: Settings,
        options: Options,
    ) -> None:
        self._lump = None
        if isinstance(observed, Symbols) and isinstance(tables.emission, np.ndarray):
            self._lump = Lump.of(tables.emission, observed)
            observed = self._lump.renumbered(observed) if self._lump else observed
        self._tables, self._observed, transition = tables, observed, tables.transition
        self._fixed = {_NAMES[_number(name)] for name in (() if fixed is None else as_scope(fixed))}
        if isinstance(observed, Likelihoods):
            self._fixed.add("emission")
        check_informative(
            observed.packing,
            observed.observes or (known is not None and known.observes),
            1 if "transition" in self._fixed else tables.order + 1,
            "give one sequence as a flat list or an array (length, 1), or pass "
            'fixed="transition" to fit the other tables',
        )
        self.cases, self._known = observed.packing.steps, known
        given = tables, 1 + (tables.end is not None), observed.packing, options
        self._counter = ChainCounter(*given) if known is None else PathCounter(*given, known)
        self.infers = self._counter.infers
        self._lay_out(tables.steps, settings)
        is_small = not isinstance(transition, np.ndarray) and transition.size <= _DENSE_ENTRIES
        if is_small and self.expect(self.start).log_weight == -inf:
            self._lay_out([*tables.opening.tables, transition.todense()], settings)

    def _lay_out(self, steps: list[Any], settings: Settings) -> None:
        tables = self._tables
        self._old: list[Any] = list(steps)
        names = ["start"] * tables.order + ["transition"]
        if isinstance(self._observed, Symbols):
            self._old.append(self._lump.table if self._lump else tables.emission)
            names.append("emission")
        if tables.end is not None:
            self._old.append(tables.stopping)
            names.append("end")
        given = settings.experience_by_table(_number, len(_NAMES))
        for name in set(getattr(settings.experience, "keys", tuple)()).difference(names):
            raise ModelError(f"experience names {name!r}, but this fit has no such table")
        cpts = []
        for name, table in zip(names, self._old, strict=True):
            whole: Any = tables.emission if name == "emission" else table
            prior = settings.prior * whole.shape[-1]
            cpts.append(_cpt(name, table, given[_number(name)], prior, name not in self._fixed))
        self.cpts, self._hidden = Cpts(cpts), (0, 0.0)
        """The free parameters and the log prior that a lump hides."""
        if self._lump and "emission" not in self._fixed:
            self._hidden = self._lump.hidden(cpts[tables.order + 1].experience)
        is_family = isinstance(self._observed, Measurements)
        self.start = Parameters(self.cpts.logs, tables.emission if is_family else None)
        self._fits_family = is_family and "emission" not in self._fixed

    def _logs(self, parameters: Parameters, table: int) -> Any:
        logs, old = parameters.logs[self.cpts.spans[table]], self._old[table]
        return logs.reshape(old.shape) if type(old) is np.ndarray else with_entries(old, logs, -inf)

    def _likelihoods(self, parameters: Parameters) -> Feed:
        if isinstance(self._observed, Symbols):
            return self._observed.feed(self._logs(parameters, self._tables.order + 1))
        return self._observed.feed(parameters.emission)

    def _chain(self, parameters: Parameters) -> tuple[list[Factor], list[Feed]]:
        tables = self._tables
        factors = [Factor((), self._logs(parameters, n), True) for n in range(tables.order + 1)]
        feeds = [self._likelihoods(parameters)]
        if tables.end is not None:
            goes_on, ends = self._logs(parameters, -1).T
            factors = going_on(factors, goes_on)
            feeds.append(ending(self._observed.packing, ends))
        return factors, feeds

    def expect(self, parameters: Parameters) -> Counts:
        factors, feeds = self._chain(parameters)
        result = self._counter.count(factors, feeds)
        counts, beliefs = result.counts, result.watches[0]
        if isinstance(self._observed, Symbols):
            logs = self._logs(parameters, self._tables.order + 1)
            by_line = self._counter.by_line(feeds[0], beliefs)
            counts.append(_emission_counts(self._observed, feeds[0], by_line, logs).ravel())
        if self._tables.end is not None:
            counts.append(self._counter.by_line(feeds[-1], beliefs).T.ravel())
        kept = self._counter.posteriors(beliefs) if self._fits_family else None
        return Counts(sum(result.totals.tolist()), np.concatenate(counts), kept)

    def maximise(self, parameters: Parameters, counts: Counts) -> Parameters:
        emission = self._fitted_family(parameters, counts.posteriors)
        entries = counts.entries * (counts.entries > _NEGLIGIBLE)
        return Parameters(self.cpts.maximised(entries), emission)

    def _fitted_family(self, parameters: Parameters, weights: np.ndarray) -> Any:
        observed = self._observed
        if not (self._fits_family and isinstance(observed, Measurements) and observed.observes):
            return parameters.emission
        return parameters.emission.fit(observed.values, observed.observed(weights))

    def guess(self, generator: np.random.Generator, window: int) -> Parameters:
        """A start with no zero, from a clustering of the steps by their surroundings."""
        observed, states = self._observed, self._tables.states
        assert not isinstance(observed, Likelihoods)
        if not self.infers:
            return self._labelled_guess()
        weights = memberships(observed, states, window, generator)
        if self._known is not None:
            known = self._known.reader.feed(self._known.numbers)
            allowed = np.exp(known.log_weights)[known.lines]
            weights = (weights + 1e-3) * (allowed + 1e-9) / allowed.sum(axis=1, keepdims=True) ** 3
        counts = [np.ones(states), _smoothed(weights[:-1].T @ weights[1:])]
        if isinstance(observed, Symbols):
            logs = self._logs(self.start, 2)
            by_line = sum_by_line(feed := observed.feed(logs), weights)
            counts.append(_smoothed(_emission_counts(observed, feed, by_line, logs)))
        if self._tables.end is not None:
            counts.append(np.tile([self.cases, len(observed.packing.lengths)], states))
        return self.maximise(self.start, Counts(0.0, np.concatenate(counts, axis=None), weights))

    def _labelled_guess(self) -> Parameters:
        """With every state known, any tables will do. A state that is never seen to emit starts
        like the steps as a whole."""
        if not self._fits_family:
            return self.start
        weights = self.expect(self.start).posteriors + 1e-9
        return self.start._replace(emission=self._fitted_family(self.start, weights))

    def refusal(self, parameters: Parameters) -> Error:
        factors, feeds = self._chain(parameters)
        return self._counter.refusal(factors, Sequences(self._observed.packing.starts, feeds))

    def latents(self, parameters: Parameters) -> list[Latent]:
        if self._known is not None and self._known.observes:
            return []
        order, likelihoods = self._tables.order, self._likelihoods(parameters).log_weights.T
        rows, transition = [], self._logs(parameters, order)
        if type(transition) is np.ndarray:  # Swapping two states swaps their columns too.
            rows.append(np.sort(transition.reshape(len(likelihoods), -1)))
        return [Latent("the hidden states", range(order, len(self._old)), [likelihoods], rows)]

    def perturbed(
        self, parameters: Parameters, twins: Sequence[Latent], generator: np.random.Generator
    ) -> Parameters:
        parameters = super().perturbed(parameters, twins, generator)
        if not (self._fits_family and isinstance(self._observed, Measurements)):
            return parameters
        weights = memberships(self._observed, self._tables.states, 1, generator)
        return parameters._replace(emission=self._fitted_family(parameters, weights))

    def size(self, parameters: Parameters) -> int:
        family = self._fits_family and parameters.emission.parameters
        return super().size(parameters) + family + self._hidden[0]

    def log_prior(self, parameters: Parameters) -> float:
        return super().log_prior(parameters) + self._hidden[1]

    def model(self, parameters: Parameters, learnt: np.ndarray) -> HMMTables:
        tables, order = self._tables, self._tables.order
        new = [
            self.cpts.weights(number, parameters.logs, old)
            if type(old) is np.ndarray
            else with_entries(old, self.cpts.weights(number, parameters.logs, old.data), 0.0)
            for number, old in enumerate(self._old)
        ]
        transition = new[order]
        if type(transition) is not type(tables.transition):
            transition = type(tables.transition).from_numpy(transition)
        emission = new[order + 1] if isinstance(self._observed, Symbols) else parameters.emission
        emission = self._lump.spread(emission) if self._lump else emission
        return HMMTables(
            tables.opening if "start" in self._fixed else Opening.of(*new[:order]),
            transition,
            tables.emission if emission is None else emission,
            None if tables.end is None else new[-1][:, 1],
        )


def _number(name: Any) -> int:
    if name not in _NAMES:
        raise ModelError(f"an HMM has no table {name!r}; {nearest(name, _NAMES)}")
    return _NAMES.index(name)


def _cpt(name: str, table: Any, given: Any, default: float, free: bool) -> Cpt:
    """The stored entries alone, if the table is sparse."""
    *rows, width = table.shape
    owner = f"the {name} table"
    experience = checked_experience(given, default, tuple(rows), owner)
    if isinstance(table, np.ndarray):
        return Cpt.of(owner, Factor((), table), width, experience, free)
    widths = np.bincount(table.linear_loc() // width)
    each = (np.full(len(widths), np.ravel(value)) for value in (experience, free))
    return Cpt(owner, log_of(table.data), widths, *each)


def _emission_counts(
    observed: Symbols, feed: Feed, by_line: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """(states, symbols). A set's count is shared among its symbols by their probabilities."""
    size = observed.reader.size
    counts = by_line[:size].T
    for line, members in enumerate(observed.reader.sets, size + 1):
        shares = np.exp(logs[:, members] - feed.log_weights[line][:, None])
        counts[:, members] += by_line[line][:, None] * np.nan_to_num(shares)
    return counts


def _smoothed(counts: np.ndarray) -> np.ndarray:
    """Each row, mixed with a tenth of the mean row and a little of a uniform one."""
    return counts + 0.1 * counts.mean(axis=0) + 1e-3 * counts.mean()
