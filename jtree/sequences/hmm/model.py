"""The hidden Markov model: a chain of slices, with a feed of emission likelihoods."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from jtree.domain.labels import Label, as_scope, nearest
from jtree.domain.sequences import check_amount, check_count
from jtree.errors import EvidenceError, ModelError
from jtree.formats import Document
from jtree.learn.climbing import Iteration, climb, reestimated, sum_by_line
from jtree.learn.fitting import Fit
from jtree.models import BayesNet, Factor
from jtree.program import Kind
from jtree.runtime import looped
from jtree.runtime.looped import Decoding, Looped
from jtree.runtime.options import Options, seeded
from jtree.sequences.hmm import parameters
from jtree.sequences.hmm.observations import Alphabet, Observed, read_log_likelihoods

_TABLES = ("start", "transition", "emission")


class HMM:
    """A hidden Markov model (Rabiner 1989). It never changes, and threads may share it.

    `transition[i, j]` is P(j | i), and may be sparse. With three axes, `transition[i, j, k]` is
    P(k | i, j), and `start` is the joint distribution of the first two states. `emission[i, s]` is
    P(symbol s | state i). `states` and `symbols` give labels, in place of numbers.

    A query takes one sequence of symbols, in which None, NaN or -1 is a missing one. For many, it
    takes a list of sequences, or one array with their `lengths`, and returns an answer for each.
    In place of symbols it takes `log_likelihoods`, an array (length, states) for each sequence.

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
        states: Iterable[Label] | None = None,
        symbols: Iterable[Label] | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self._transition = parameters.checked_transition(transition)
        count = self._transition.shape[0]
        self._start = parameters.checked_start(start, count, self.order)
        self._emission = None if emission is None else parameters.checked_emission(emission, count)
        self._states = parameters.checked_labels(states, count, "states")
        symbol_count = 0 if self._emission is None else self._emission.shape[1]
        self._symbols = parameters.checked_labels(symbols, symbol_count, "symbols")
        self._alphabet = None if self._emission is None else Alphabet(self._emission, self._symbols)
        self._options = Options(backend, threads=threads)
        self._tables = [*self._opening_tables(), self._transition]
        factors = [Factor((), table) for table in self._tables]
        self._loop = Looped(looped.chain(count, self.order), factors, self._options)

    def _opening_tables(self) -> list[np.ndarray]:
        """The distribution of each of the first `order` states, given those before it."""
        if self.order == 1:
            return [self._start]
        first = self._start.sum(axis=1, keepdims=True)
        second = np.full(self._start.shape, 1 / len(first))
        return [first[:, 0], np.divide(self._start, first, out=second, where=first > 0)]

    @property
    def start(self) -> np.ndarray:
        return self._start

    @property
    def transition(self) -> Any:
        return self._transition

    @property
    def emission(self) -> np.ndarray | None:
        return self._emission

    @property
    def order(self) -> int:
        """How many earlier states each state depends on."""
        return self._transition.ndim - 1

    @property
    def states(self) -> tuple[Label, ...]:
        return self._states or tuple(range(len(self._start)))

    @property
    def symbols(self) -> tuple[Label, ...]:
        return self._symbols or tuple(
            range(0 if self._emission is None else self._emission.shape[1])
        )

    def posteriors(
        self, observations: Any = None, lengths: Any = None, *, log_likelihoods: Any = None
    ) -> Any:
        """P(state at each step | all the observations), as an array (length, states)."""
        observed = self._read(observations, lengths, log_likelihoods)
        result = self._loop.run_possible(Kind.MARGINALS, observed.sequences)
        return observed.answer(observed.each(result.watches[0]))

    def viterbi(
        self, observations: Any = None, lengths: Any = None, *, log_likelihoods: Any = None
    ) -> Any:
        """The most probable states, as `.path`, with log P(path, observations) as `.log_weight`."""
        observed = self._read(observations, lengths, log_likelihoods)
        result = self._loop.run_possible(Kind.BEST, observed.sequences)
        paths = observed.each(_labelled(result.watches[0], self._states))
        return observed.answer(list(map(Decoding, paths, result.totals.tolist())))

    def log_likelihood(
        self, observations: Any = None, lengths: Any = None, *, log_likelihoods: Any = None
    ) -> Any:
        """log P(observations); -inf if they are impossible. For many sequences, an array."""
        observed = self._read(observations, lengths, log_likelihoods)
        totals = self._loop.run(Kind.TOTAL, observed.sequences).totals
        return totals if observed.many else totals.item()

    def _read(self, observations: Any, lengths: Any, log_likelihoods: Any) -> Observed:
        if (observations is None) == (log_likelihoods is None):
            raise EvidenceError("give either observations or log_likelihoods")
        if observations is None:
            return read_log_likelihoods(log_likelihoods, lengths, len(self._start))
        if self._alphabet is None:
            raise EvidenceError("this HMM has no emission table; give log_likelihoods=array")
        return self._alphabet.read(observations, lengths)

    def fit(
        self,
        observations: Any = None,
        lengths: Any = None,
        *,
        log_likelihoods: Any = None,
        prior: float = 0.0,
        max_iter: int = 100,
        tol: float = 1e-6,
        fixed: str | Collection[str] = (),
    ) -> Fit[Any]:
        """Baum-Welch from this model, which is left as it is. Returns `.model` and `.history`.

        `prior` is a pseudo-count for each entry that is not zero; zeros stay so. `fixed` names
        tables to keep. It stops when an iteration gains less than the share `tol` of the objective.
        """
        check_amount(prior, "prior")
        kept = set(as_scope(fixed)) | ({"emission"} if observations is None else set())
        for name in kept.difference(_TABLES):
            raise ModelError(f"an HMM has no table {name!r}; {nearest(name, _TABLES)}")
        observed = self._read(observations, lengths, log_likelihoods)
        return climb(self, lambda hmm: hmm._improved(observed, prior, kept), max_iter, tol)

    def _improved(self, observed: Observed, prior: float, kept: set[Any]) -> Iteration:
        """One iteration of Baum-Welch."""
        sequences = observed.sequences
        if "emission" not in kept and self._alphabet is not None:
            sequences = self._alphabet.sequences(sequences.starts, sequences.feeds[0].lines)
        result = self._loop.run_possible(Kind.FACTOR_BELIEFS, sequences)
        names = ["start"] * self.order + ["transition", "emission"]
        tables: list[Any] = [*self._tables, self._emission]
        counts = [*result.counts]
        if "emission" not in kept:
            counts.append(sum_by_line(sequences.feeds[0], result.watches[0])[:-1].T)
        log_priors = 0.0
        for index, name in enumerate(names):
            if name not in kept:
                tables[index], log_prior = reestimated(tables[index], counts[index], prior)
                log_priors += log_prior
        start = tables[0] if self.order == 1 else tables[0][:, None] * tables[1]
        better = HMM(start, *tables[-2:], **self._settings())
        return Iteration(float(result.totals.sum()), log_priors, better)

    def sample(self, length: int, seed: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """A random path, and the symbols that it emits; None for those, if there is no table."""
        check_count(length, "length")
        generator = seeded(seed)
        path: list[int] = []
        draw = parameters.Drawer(self._tables)
        for step, uniform in enumerate(generator.random(length).tolist()):
            given = tuple(path[max(0, step - self.order) :])
            path.append(draw(len(given), given, uniform))
        states = _labelled(np.array(path, np.int64), self._states)
        if self._emission is None:
            return states, None
        draw, uniforms = parameters.Drawer([self._emission]), generator.random(length).tolist()
        symbols = [draw(0, (state,), u) for state, u in zip(path, uniforms, strict=True)]
        return states, _labelled(np.array(symbols, np.int64), self._symbols)

    def unroll(self, length: int) -> BayesNet:
        """The Bayes net of `length` steps, over "state[0]", "symbol[0]", "state[1]" and so on."""
        check_count(length, "length")
        net = BayesNet()
        for step in range(length):
            state, symbol = f"state[{step}]", f"symbol[{step}]"
            parents = [f"state[{before}]" for before in range(max(0, step - self.order), step)]
            net.add_variable(state, self.states)
            net.add_cpt(state, self._tables[len(parents)], parents)
            if self._emission is not None:
                net.add_variable(symbol, self.symbols)
                net.add_cpt(symbol, self._emission, [state])
        return net

    def _settings(self) -> dict[str, Any]:
        labels = {"states": self._states, "symbols": self._symbols}
        return labels | {"backend": self._options.backend, "threads": self._options.threads}

    def to_document(self) -> Document:
        """What `jtree.save` and pickling keep."""
        arrays = {"start": self._start, **parameters.pack_transition(self._transition)}
        if self._emission is not None:
            arrays["emission"] = self._emission
        return Document("hmm", self._settings(), arrays)

    @staticmethod
    def from_document(document: Document) -> HMM:
        """The saved model, which passes the same checks as a new one."""
        arrays = document.arrays
        transition = parameters.unpack_transition(arrays)
        return HMM(arrays["start"], transition, arrays.get("emission"), **document.meta)

    def __reduce__(self) -> tuple[Any, ...]:
        return HMM.from_document, (self.to_document(),)

    def __repr__(self) -> str:
        return f"<HMM: order {self.order}, {len(self.states)} states, {len(self.symbols)} symbols>"


def _labelled(numbers: np.ndarray, labels: tuple[Label, ...] | None) -> np.ndarray:
    return numbers if labels is None else np.array(labels, object)[numbers]
