"""Inference in an HMM: a chain of time slices, with a feed of emission likelihoods."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jtree.contract import Feed, Sequences
from jtree.floats import log_of, standard_arithmetic
from jtree.learn.fitting.settings import Settings
from jtree.program import Kind
from jtree.runtime.looped import Looped, chain
from jtree.runtime.options import Options
from jtree.sequences.filtering import Stepper
from jtree.sequences.hmm.fitting import BaumWelch
from jtree.sequences.hmm.measurements import Likelihoods
from jtree.sequences.hmm.observations import Observed, Observer, ending
from jtree.sequences.hmm.parameters import HMMTables, labelled
from jtree.sequences.hmm.stepping import MatrixStepper
from jtree.sequences.hmm.symbols import Alphabet


class CompiledHMM:
    """The loops of one HMM. Each query answers in the form in which its sequences were given."""

    def __init__(
        self, tables: HMMTables, states: Any, observer: Observer, options: Options
    ) -> None:
        """`states` are their labels, or None."""
        self._tables, self._states = tables, states
        self._observer, self._options = observer, options

    @cached_property
    def _loop(self) -> Looped:
        return self._looped(feeds=1 if self._tables.end is None else 2, smooth=True)

    @cached_property
    def _filtered(self) -> Looped:
        return self._looped(feeds=1, smooth=False)

    def _looped(self, feeds: int, smooth: bool) -> Looped:
        shape = chain(self._tables.states, self._tables.order, feeds=feeds)
        return Looped(shape, self._tables.factors(), self._options, smooth=smooth)

    def _read(self, *given: Any) -> tuple[Observed, Sequences]:
        """`given` is, here and below, a query's observations, lengths and log likelihoods."""
        with standard_arithmetic():
            observed = self._observer.read(*given)
            feeds = [self._observer.feed(observed)]
            if self._tables.end is not None:
                feeds.append(ending(observed.packing, log_of(self._tables.end)))
        return observed, Sequences(observed.packing.starts, feeds)

    def posteriors(self, smooth: bool, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        if not smooth:
            sequences = sequences._replace(feeds=sequences.feeds[:1])
        result = (self._loop if smooth else self._filtered).run_possible(Kind.MARGINALS, sequences)
        return observed.packing.answer(observed.packing.each(result.watches[0]))

    def viterbi(self, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        packing, result = observed.packing, self._loop.run_possible(Kind.BEST, sequences)
        paths = packing.each(labelled(result.watches[0], self._states))
        # The total is found later, if at all, when the caller may have changed its own array.
        (logs, lines, weights), *rest = sequences.feeds
        if isinstance(observed, Likelihoods):
            logs = logs.copy() if observed.is_shared else logs
        else:
            lines = lines.copy()
        kept = Sequences(packing.starts, [Feed(logs, lines, weights), *rest])
        return packing.explanations(paths, result, lambda: self._loop.run(Kind.TOTAL, kept))

    def log_likelihood(self, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        totals = self._loop.run(Kind.TOTAL, sequences).totals
        return totals if observed.packing.many else totals.item()

    def problem(self, known: Any, fixed: Any, settings: Settings, *given: Any) -> BaumWelch:
        observed = self._observer.read(*given)
        if known is not None:
            alphabet = Alphabet(self._tables.states, self._states, "state")
            known = alphabet.read_beside(known, observed.packing)
        return BaumWelch(self._tables, observed, known, fixed, settings, self._options)

    @cached_property
    @standard_arithmetic()
    def stepper(self) -> Stepper:
        """What a filter runs on."""
        tables, options = self._tables, self._options
        shape = chain(tables.states, tables.order)
        given = shape, tables.factors(), options, self._observer.read_step
        is_matrix = tables.order == 1 and type(tables.transition) is np.ndarray
        return (MatrixStepper if is_matrix and options.backend == "auto" else Stepper)(*given)
