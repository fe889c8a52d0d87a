"""The hidden Markov model, as users see it. The other modules here do its work."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.floats import standard_arithmetic
from jtree.formats import Document
from jtree.learn.fitting import Fit
from jtree.learn.fitting.em import expectation_maximisation
from jtree.learn.fitting.settings import Settings
from jtree.models import BayesNet
from jtree.runtime.options import Options, seeded
from jtree.sequences.common import keywords
from jtree.sequences.emissions.base import Emission
from jtree.sequences.filtering import Filter
from jtree.sequences.hmm import learning, unrolling
from jtree.sequences.hmm.compiled import CompiledHMM
from jtree.sequences.hmm.observations import Observer
from jtree.sequences.hmm.parameters import HMMTables, checked_labels
from jtree.sequences.hmm.sampling import Sampler


class HMM:
    """A hidden Markov model (Rabiner 1989). It never changes, and threads may share it.

    A query takes `observations`: one sequence, in which None or NaN is missing and a set means "one
    of these symbols". For many, it takes a list of sequences, or one array with their `lengths`,
    and returns an answer for each. In place of observations it takes `log_likelihoods`, an array
    (length, states) for each sequence.

    Args:
        start: P(first state). For a trigram, the joint distribution of the first two states.
        transition: `[i, j]` is P(j | i), dense or sparse. A trigram's `[i, j, k]` is P(k | i, j).
        emission: A table in which `[i, s]` is P(symbol s | state i); or a `Gaussian`, a `Poisson`
            or another `Emission`.
        end: For each state, the probability that the sequence ends there. A dense row of
            `transition` may then sum to one less that.
        states, symbols: Labels, in place of numbers.
        unknown: What a symbol that is not listed stands for: "missing", or one of the symbols. By
            default it is an error.
        backend, threads, max_memory, max_seconds: As in `compile`.

    >>> hmm = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.3, 0.7]])
    >>> hmm.viterbi([0, 0, None, 1]).path.tolist()
    [0, 0, 0, 0]
    """

    def __init__(
        self,
        start: Any,
        transition: Any,
        emission: Any = None,
        *,
        end: Any = None,
        states: Iterable[Label] | None = None,
        symbols: Iterable[Label] | None = None,
        unknown: Label | None = None,
        backend: Any = "auto",
        threads: int | None = None,
        max_memory: float | None = None,
        max_seconds: float | None = None,
    ) -> None:
        with standard_arithmetic():
            self._tables = tables = HMMTables.checked(start, transition, emission, end)
        self._symbol_count = tables.emission.shape[1] if type(tables.emission) is np.ndarray else 0
        self._states = checked_labels(states, tables.states, "states")
        self._symbols = checked_labels(symbols, self._symbol_count, "symbols")
        self._unknown, observer = unknown, Observer(tables, self._symbols, unknown)
        self._options = Options(backend, "auto", max_memory, threads, max_seconds=max_seconds)
        self._compiled = CompiledHMM(tables, self._states, observer, self._options)

    @property
    def start(self) -> np.ndarray:
        return self._tables.opening.joint

    @property
    def transition(self) -> Any:
        """Its rows sum to one. With an `end`, they hold given that the sequence goes on."""
        return self._tables.transition

    @property
    def emission(self) -> Any:
        return self._tables.emission

    @property
    def end(self) -> np.ndarray | None:
        return self._tables.end

    @property
    def order(self) -> int:
        """How many earlier states each state depends on."""
        return self._tables.order

    @property
    def states(self) -> tuple[Label, ...]:
        return self._states or tuple(range(self._tables.states))

    @property
    def symbols(self) -> tuple[Label, ...]:
        return self._symbols or tuple(range(self._symbol_count))

    def posteriors(
        self,
        observations: Any = None,
        lengths: Any = None,
        *,
        log_likelihoods: Any = None,
        smooth: bool = True,
    ) -> Any:
        """P(state at each step | the observations), as an array (length, states).

        `observations`, `lengths` and `log_likelihoods` are as the class describes. Without
        `smooth`, each step is given only the observations up to it, as in a filter.

        >>> hmm = HMM([0.5, 0.5], [[1, 0], [0, 1]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.posteriors([None, 1], smooth=False).round(2).tolist()
        [[0.5, 0.5], [0.2, 0.8]]
        """
        return self._compiled.posteriors(smooth, observations, lengths, log_likelihoods)

    def viterbi(
        self, observations: Any = None, lengths: Any = None, *, log_likelihoods: Any = None
    ) -> Any:
        """An `Explanation`: the most probable `.path`, and log P(path, observations).

        `lengths` and `log_likelihoods` are as the class describes.

        >>> hmm = HMM([1, 0], [[0, 1], [1, 0]], [[1], [1]], states="ab")
        >>> path, log_weight = hmm.viterbi([0, 0])
        >>> path.tolist(), log_weight
        (['a', 'b'], 0.0)
        """
        return self._compiled.viterbi(observations, lengths, log_likelihoods)

    def log_likelihood(
        self, observations: Any = None, lengths: Any = None, *, log_likelihoods: Any = None
    ) -> Any:
        """log P(observations); -inf if they are impossible. For many sequences, an array.

        `lengths` and `log_likelihoods` are as the class describes.

        >>> np.exp(HMM([1], [[1]], [[0.2, 0.8]]).log_likelihood([[0], [1, 1]])).round(2).tolist()
        [0.2, 0.64]
        """
        return self._compiled.log_likelihood(observations, lengths, log_likelihoods)

    def filter(self, lag: int = 0) -> Filter:
        """A `Filter` that takes one observation at a time, and can smooth `lag` steps back.

        >>> HMM([0.5, 0.5], [[1, 0], [0, 1]], [[1, 0], [0, 1]]).filter().update(1).tolist()
        [0.0, 1.0]
        """
        return Filter(self._compiled.stepper, lag)

    def fit(
        self,
        observations: Any = None,
        lengths: Any = None,
        *,
        log_likelihoods: Any = None,
        known: Any = None,
        prior: float = 0.0,
        experience: Any = None,
        max_iter: int = 100,
        tol: float = 1e-6,
        fixed: str | Collection[str] | None = (),
        seed: Any = 0,
    ) -> Fit[HMM]:
        """Baum-Welch from this model, which is left as it is.

        Args:
            observations, lengths, log_likelihoods: As in a query.
            known: The states, in the form of the observations. None is an unknown one, and a set
                means "one of these".
            prior, experience, max_iter, tol, seed: As in `jtree.fit`, with a step for a case. The
                tables are named "start", "transition", "emission" and "end".
            fixed: The tables to keep.

        >>> guess = HMM([0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], [[0.5, 0.5], [0.5, 0.5]])
        >>> guess.fit([0, 0, 1, 1], known=[0, 0, 1, 1]).model.transition.tolist()
        [[0.5, 0.5], [0.0, 1.0]]
        """
        settings = Settings(prior, max_iter=max_iter, tol=tol, seed=seed, experience=experience)
        with standard_arithmetic():
            given = observations, lengths, log_likelihoods
            problem = self._compiled.problem(known, fixed, settings, *given)
            return self._fitted(expectation_maximisation(problem, settings))

    @classmethod
    def learn(
        cls,
        observations: Any,
        states: int | Iterable[Label] = 2,
        emission: str | Emission = "gaussian",
        restarts: int = 10,
        seed: Any = 0,
        *,
        lengths: Any = None,
        known: Any = None,
        covariance: str = "full",
        dimensions: int | None = None,
        end: bool = False,
        prior: float = 0.0,
        max_iter: int = 500,
        tol: float = 1e-7,
        **options: Any,
    ) -> Fit[HMM]:
        """Fit an HMM from no guess, and keep the best of several starts. Compare sizes by `.bic`.

        Args:
            observations: One sequence, or a list of arrays. An array (length, d) is one sequence.
            states: Their number, or their labels.
            emission: "gaussian", "poisson", "categorical", or an `Emission` to fit.
            restarts: How many starts to try.
            seed: Draws the starts.
            lengths, known, prior, max_iter, tol: As in `fit`. The prior is centred on uniform rows.
            covariance: "full", "diagonal" or "spherical".
            dimensions: The numbers in one observation, where nested lists leave that in doubt.
            end: Whether to learn where sequences end.
            options: The other keywords of `HMM`. `symbols` are by default those that occur.

        >>> result = HMM.learn([0.1, -0.1, 0.0, 5.1, 4.9, 5.0], states=2)
        >>> sorted(result.model.emission.means.round(1).tolist())
        [0.0, 5.0]
        """
        settings = Settings(prior, max_iter=max_iter, tol=tol, seed=seed)
        with standard_arithmetic():
            given = observations, states, emission, covariance, dimensions, end
            hmm = cls(**learning.blank_model(*given, options))
            problem = hmm._compiled.problem(known, (), settings, observations, lengths, None)
            return hmm._fitted(learning.best_of_restarts(problem, restarts, settings))

    def _fitted(self, result: Fit[Any]) -> Fit[HMM]:
        return replace(result, model=_restored(result.model, self._keywords()))

    def sample(self, length: int, seed: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """A random path of `length` steps, and what it emits; None for that, with no emission.

        With an `end`, the path may stop sooner. The same `seed` gives the same sample.

        >>> hmm = HMM([1, 0], [[0, 1], [1, 0]], [[0, 1], [1, 0]], symbols="xy")
        >>> states, symbols = hmm.sample(3)
        >>> states.tolist(), symbols.tolist()
        ([0, 1, 0], ['y', 'x', 'y'])
        """
        with standard_arithmetic():
            return self._sampler.sample(length, seeded(seed))

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._tables, self._states, self._symbols)

    def unroll(self, length: int) -> BayesNet:
        """The Bayes net of `length` steps, over "state[0]", "symbol[0]", "state[1]" and so on.

        Only a table of symbols appears as an emission. An `end` adds "end[0]" and so on, which are
        1 where the sequence ends.

        >>> list(HMM([1], [[1]], [[0.2, 0.8]]).unroll(2).variables)
        ['state[0]', 'symbol[0]', 'state[1]', 'symbol[1]']
        """
        return unrolling.unroll(self._tables, length, self.states, self.symbols)

    def _keywords(self, named: bool = False) -> dict[str, Any]:
        labels = {"states": self._states, "symbols": self._symbols, "unknown": self._unknown}
        return labels | keywords(self._options, named)

    def to_document(self) -> Document:
        """What `jtree.save` keeps.

        >>> HMM([1], [[1]]).to_document().kind
        'hmm'
        """
        arrays, family = self._tables.to_arrays()
        return Document("hmm", self._keywords(named=True) | {"family": family}, arrays)

    @staticmethod
    def from_document(document: Document) -> HMM:
        """The model in a `document`, which passes the same checks as a new one.

        >>> HMM.from_document(HMM([1], [[1]]).to_document()).states
        (0,)
        """
        meta = dict(document.meta)
        return _restored(HMMTables.from_arrays(document.arrays, meta.pop("family", None)), meta)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._tables, self._keywords())

    def __repr__(self) -> str:
        emits = f"{self._symbol_count} symbols"
        emits = type(self.emission).__name__ if isinstance(self.emission, Emission) else emits
        return f"<HMM: order {self.order}, {self._tables.states} states, {emits}>"


def _restored(tables: HMMTables, settings: dict[str, Any]) -> HMM:
    return HMM(tables.opening, tables.transition, tables.emission, end=tables.end, **settings)
