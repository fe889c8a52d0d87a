"""Answering one question for many rows: in blocks of bounded size, here or on a cluster."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.data.encoding import Findings
from jtree.data.questions import Answers, Ask, Question
from jtree.domain.cases import Cases
from jtree.query.explanations import best
from jtree.query.posteriors import MARGINALS, TOTAL
from jtree.runtime.cluster import capacity, check_executor, stream
from jtree.runtime.engine import Engine

if TYPE_CHECKING:
    from jtree.query.compiled import CompiledModel

BLOCK_CELLS = 2**22
"""The cells of one block's findings and answers together."""

_UNBLOCKED_CELLS = 2**24
"""Posteriors of so few findings come from one run, which spares a copy of the answer."""

_PARTS_PER_THREAD = 8
"""Enough that workers finish together, and that one which dies loses little."""

_WORTH_SORTING = 500
"""Table entries for each variable, above which equal rows are found and answered once."""


def answer(
    compiled: CompiledModel, question: Question, findings: Findings, executor: Any = None
) -> Answers:
    """Answer every row. Without an `executor`, the one given to `compile` serves, if any."""
    engine, rows = compiled.engine, len(findings)
    executor = engine.options.executor if executor is None else executor
    check_executor(executor)
    cells = rows * findings.width
    if executor is None and question.ask is Ask.POSTERIORS and 0 < cells <= _UNBLOCKED_CELLS:
        return _answer_block(question, compiled, findings)
    width = question.width(compiled.domain)
    block = max(1, BLOCK_CELLS // (1 + width + 3 * findings.width))
    if executor is not None:
        threads, _ = capacity(executor)
        block = min(block, rows // (_PARTS_PER_THREAD * threads) + 1)
    starts = range(0, rows, block)
    parts = (findings[start : start + block] for start in starts)
    blocks = stream(executor, partial(_answer_block, question), compiled, parts)
    kind = np.int32 if question.ask is Ask.BEST else np.float64
    answers = Answers(np.empty(rows), np.empty((rows, width), kind))
    for start, part in zip(starts, blocks, strict=True):
        answers.log_probabilities[start : start + block] = part.log_probabilities
        answers.values[start : start + block] = part.values
    return answers


def _answer_block(question: Question, compiled: CompiledModel, findings: Findings) -> Answers:
    if _is_costly(compiled, question):
        distinct, positions = findings.distinct()
        if len(distinct) < len(findings):
            answers = _answer_rows(question, compiled, distinct)
            return Answers(answers.log_probabilities[positions], answers.values[positions])
    return _answer_rows(question, compiled, findings)


def _is_costly(compiled: CompiledModel, question: Question) -> bool:
    """Whether a row takes far longer to answer than to sort."""
    engine = compiled.engine
    if engine.deferred or (compiled._has_chains and question.ask is Ask.BEST):
        return True
    return engine.skeleton.tree.table_entries > _WORTH_SORTING * len(engine.domain.names)


def _answer_rows(question: Question, compiled: CompiledModel, findings: Findings) -> Answers:
    engine, variables, states = compiled.engine, question.variables, findings.states()
    if not variables:
        totals, values = _totals(engine, states), np.empty((len(states), 0))
    elif question.ask is Ask.POSTERIORS:
        totals, values = _posteriors(engine, variables, states)
        values[totals == -inf] = np.nan
    elif len(variables) == 1:
        totals, values = _posteriors(engine, variables, states)
        values = np.where(totals == -inf, -1, values.argmax(axis=1))[:, None]
    else:
        totals, values = _best(compiled, variables, states)
        values[totals == -inf] = -1
        totals = _totals(engine, states) if question.scored else totals
    if question.scored and (normaliser := compiled._log_normaliser) > -inf:
        totals = totals - normaliser
    return Answers(totals, values)


def _totals(engine: Engine, states: np.ndarray) -> np.ndarray:
    return engine.runner(TOTAL).run(Cases(states)).totals


def _posteriors(
    engine: Engine, variables: Sequence[int], states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cases = Cases(states, wanted=np.array(variables, np.int64))
    result = engine.runner(MARGINALS).run(cases)
    return result.totals, result.values


def _best(
    compiled: CompiledModel, variables: Sequence[int], states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log weight and the states of each row's best choice."""
    choose = compiled._noisy.best if compiled._has_chains else partial(best, compiled.engine)
    totals, chosen = choose(variables, Cases(states))
    return totals, chosen.take(variables, axis=1)
