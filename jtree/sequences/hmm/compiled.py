"""Inference in an HMM: a chain of slices, with a feed of emission likelihoods."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jtree.contract import Feed, Sequences
from jtree.domain.labels import Label
from jtree.floats import log_of, standard_arithmetic
from jtree.program import Kind
from jtree.runtime.looped import Looped
from jtree.runtime.options import Options
from jtree.sequences.filtering import Stepper
from jtree.sequences.hmm.measurements import Likelihoods
from jtree.sequences.hmm.observations import Observed, Observer, ending
from jtree.sequences.hmm.parameters import Tables, labelled, templates


class CompiledHMM:
    """The loops of one HMM. Each query answers in the form in which its sequences were given."""

    def __init__(self, tables: Tables, observer: Observer, options: Options) -> None:
        self._tables, self._observer, self._options = tables, observer, options

    @cached_property
    def _loop(self) -> Looped:
        tables = self._tables
        shape = templates(tables.states, tables.order, 1 if tables.end is None else 2)
        return Looped(shape, tables.factors(), self._options)

    @cached_property
    def _filtered(self) -> Looped:
        shape = templates(self._tables.states, self._tables.order)
        return Looped(shape, self._tables.factors(), self._options, smooth=False)

    def _read(self, *given: Any) -> tuple[Observed, Sequences]:
        """`given` is, here and below, a query's observations, lengths and log likelihoods."""
        with standard_arithmetic():
            observed = self._observer.read(*given)
            feeds = [self._observer.feed(observed)]
            if self._tables.end is not None:
                feeds.append(ending(observed.batch, log_of(self._tables.end)))
        return observed, Sequences(observed.batch.starts, feeds)

    def posteriors(self, smooth: bool, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        if not smooth:
            sequences = sequences._replace(feeds=sequences.feeds[:1])
        result = (self._loop if smooth else self._filtered).run_possible(Kind.MARGINALS, sequences)
        return observed.batch.answer(observed.batch.each(result.watches[0]))

    def viterbi(self, labels: tuple[Label, ...] | None, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        batch, result = observed.batch, self._loop.run_possible(Kind.BEST, sequences)
        paths = batch.each(labelled(result.watches[0], labels))
        # The total is found later, if at all, when the caller may have changed its own array.
        (logs, lines, weights), *rest = sequences.feeds
        if isinstance(observed, Likelihoods):
            logs = logs.copy() if observed.is_shared else logs
        else:
            lines = lines.copy()
        kept = Sequences(batch.starts, [Feed(logs, lines, weights), *rest])
        return batch.explanations(
            paths, result.totals, lambda: self._loop.run(Kind.TOTAL, kept).totals
        )

    def log_likelihood(self, *given: Any) -> Any:
        observed, sequences = self._read(*given)
        totals = self._loop.run(Kind.TOTAL, sequences).totals
        return totals if observed.batch.many else totals.item()

    @cached_property
    @standard_arithmetic()
    def stepper(self) -> Stepper:
        """What a filter runs on."""
        tables, options = self._tables, self._options
        shape = templates(tables.states, tables.order)
        given = shape, tables.factors(), options, self._observer.read_step
        is_matrix = tables.order == 1 and type(tables.transition) is np.ndarray
        if not (is_matrix and options.backend == "auto"):
            return Stepper(*given)
        from jtree.sequences.hmm.stepping import MatrixStepper

        return MatrixStepper(*given)
