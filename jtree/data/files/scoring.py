"""From a file of cases to the tables of its answers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from jtree.data.columns import SCORE
from jtree.data.files.reading import CaseFile
from jtree.data.questions import Question, Scorer
from jtree.data.scoring import to_arrow, warn_of_repeats
from jtree.errors import EvidenceError
from jtree.progress import progress_bar

_TABLE_CELLS = 2**21
"""The answers in one table."""


def scored_tables(
    compiled: Scorer, question: Question, file: CaseFile, executor: Any
) -> Iterator[pa.Table]:
    """At least one table: the file's other columns, the answers, and the log probability."""
    width = 1 + question.width(compiled.domain)
    step = compiled.solver.options.forced.block_rows or max(1, _TABLE_CELLS // width)
    rows = impossible = 0
    filled = set(question.variables)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    with progress_bar("scoring", total=100, bar_format=layout) as bar:
        for findings, others, _ in file:
            filled = findings.filled(filled)
            gain = (100 * file.share_read() - bar.n) / max(1, len(findings))
            for start in range(0, max(1, len(findings)), step):
                answers = compiled.answer_rows(question, findings[start : start + step], executor)
                scores = answers.log_probabilities
                answered = to_arrow(compiled.domain, question, answers)
                yield _side_by_side(others.slice(start, step), answered, scores)
                rows += len(scores)
                impossible += int(np.isneginf(scores).sum())
                bar.set_postfix_str(f"{rows:,} rows", refresh=False)
                bar.update(min(gain * len(scores), 100 - bar.n))
    if rows:
        warn_of_repeats(compiled.domain, question, filled)
    if impossible:
        warnings.warn(
            f"impossible under the model: {impossible:,} of {rows:,} rows, whose {SCORE} is -inf",
            stacklevel=2,
        )


def _side_by_side(others: pa.Table, answered: pa.Table, scores: np.ndarray) -> pa.Table:
    names = [*answered.column_names, SCORE]
    if shared := set(others.column_names).intersection(names):
        name = min(shared)
        raise EvidenceError(f"the cases have a column {name!r}, as the answers do; rename it")
    columns = [*others.columns, *answered.columns, pa.array(scores)]
    fields = [*others.schema, *answered.schema, pa.field(SCORE, pa.float64())]
    return pa.table(columns, schema=pa.schema(fields))
