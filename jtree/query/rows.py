"""Answering one question for many rows: in blocks of bounded size, here or on a cluster."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from jtree.data.encoding import Findings
from jtree.data.questions import Answers, Ask, Question, Scorer
from jtree.domain.cases import Cases
from jtree.query.maxima import Maxima
from jtree.runtime import costs
from jtree.runtime.precision import log_ratio
from jtree.runtime.solvers.solver import MARGINALS, TOTAL, Solver
from jtree.runtime.workers import capacity, check_executor, stream

_PARTS_PER_THREAD = 8
"""Enough that workers finish together, and that one which dies loses little."""


class RowScorer:
    """Answers the rows of a table."""

    def __init__(self, solver: Solver, maxima: Maxima) -> None:
        self._solver, self._maxima = solver, maxima

    def answer(self, question: Question, findings: Findings) -> Answers:
        block = self._solver.options.forced.block_rows
        cells = len(findings) * findings.width
        if block is None and question.ask is Ask.POSTERIORS and 0 < cells <= costs.UNBLOCKED_CELLS:
            return self._answer_block(question, findings)
        blocks = _blocks(findings, block or self._block_rows(question))
        return self._joined(question, findings, map(partial(self._answer_block, question), blocks))

    def spread(
        self, question: Question, findings: Findings, model: Scorer, executor: Any
    ) -> Answers:
        """As `answer`, by the copies of `model` on the workers of a Dask `Client`."""
        check_executor(executor)
        share = len(findings) // (_PARTS_PER_THREAD * capacity(executor)[0]) + 1
        blocks = _blocks(findings, min(share, self._block_rows(question)))
        parts = stream(executor, partial(_answer_on_worker, question), model, blocks)
        return self._joined(question, findings, parts)

    def _block_rows(self, question: Question) -> int:
        domain = self._solver.domain
        return max(1, costs.BLOCK_CELLS // (1 + question.width(domain) + 3 * len(domain.names)))

    def _joined(self, question: Question, findings: Findings, parts: Iterable[Answers]) -> Answers:
        rows, width, start = len(findings), question.width(self._solver.domain), 0
        kind = np.int32 if question.ask is Ask.BEST else np.float64
        answers = Answers(np.empty(rows), np.empty((rows, width), kind))
        for part in parts:
            span = slice(start, start := start + len(part.values))
            answers.log_probabilities[span], answers.values[span] = part
        return answers

    def _answer_block(self, question: Question, findings: Findings) -> Answers:
        if self._is_costly(question):
            distinct, positions = findings.distinct()
            if len(distinct) < len(findings):
                answers = self._answer_rows(question, distinct)
                return Answers(answers.log_probabilities[positions], answers.values[positions])
        return self._answer_rows(question, findings)

    def _is_costly(self, question: Question) -> bool:
        """Whether a row takes far longer to answer than to sort."""
        solver, searches = self._solver, self._maxima.is_costly and question.ask is Ask.BEST
        if not solver.has_tree or searches or solver.options.forced.block_rows:
            return True
        entries = solver.whole.engine.skeleton.tree.table_entries
        return entries > costs.DISTINCT_ROWS_ENTRIES * len(solver.domain.names)

    def _answer_rows(self, question: Question, findings: Findings) -> Answers:
        solver, variables, cases = self._solver, question.variables, Cases(findings.states())
        if not variables:
            totals, values = solver.run(TOTAL, cases).totals, np.empty((len(findings), 0))
        elif question.ask is Ask.POSTERIORS or len(variables) == 1:
            result = solver.run(MARGINALS, Cases(cases.states, None, np.array(variables, np.int64)))
            totals, values = result.totals, result.values
            if question.ask is Ask.BEST:
                values = values.argmax(axis=1)[:, None]
        else:
            totals, states = self._maxima.best(variables, cases)
            values = states.take(variables, axis=1)
            totals = solver.run(TOTAL, cases).totals if question.scored else totals
        values[totals == -inf] = -1 if question.ask is Ask.BEST else np.nan
        return Answers(
            log_ratio(totals, solver.log_normaliser) if question.scored else totals, values
        )


def _blocks(findings: Findings, rows: int) -> Iterable[Findings]:
    return (findings[start : start + rows] for start in range(0, len(findings), rows))


def _answer_on_worker(question: Question, model: Scorer, findings: Findings) -> Answers:
    return model.answer_rows(question, findings, None)
