"""The queries on a whole table."""

from __future__ import annotations

import warnings
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import narwhals as nw

from jtree.data import columns
from jtree.data.encoding import read_findings
from jtree.data.matching import match_columns
from jtree.data.questions import Answers, Ask, Question, Scorer
from jtree.domain.frames import as_frame
from jtree.domain.variables import Domain, Names

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def predict_proba(compiled: Scorer, df: Any, variables: Names | None, executor: Any) -> Any:
    question = Question(Ask.POSTERIORS, asked(compiled.domain, variables), scored=False)
    return _score(compiled, question, df, executor)


def predict(compiled: Scorer, df: Any, variables: Names | None, executor: Any) -> Any:
    question = Question(Ask.BEST, asked(compiled.domain, variables), scored=False)
    return _score(compiled, question, df, executor)


def score_samples(compiled: Scorer, df: Any, executor: Any) -> Any:
    return _score(compiled, Question(Ask.NOTHING), df, executor)


def asked(domain: Domain, variables: Names | None) -> tuple[int, ...]:
    return tuple(range(domain.visible)) if variables is None else domain.variables(variables)


def warn_of_repeats(domain: Domain, question: Question, filled: Container[int]) -> None:
    """Warn if the answer only copies variables that are `filled` in every row.

    Among all the variables of a model that is to be expected, unless nothing else is left.
    """
    names = [domain.names[variable] for variable in question.variables if variable in filled]
    if names and (len(names) == domain.visible or len(question.variables) < domain.visible):
        warnings.warn(
            f"every row gives {', '.join(map(repr, names)):.200}, so the answer only repeats the "
            "column; drop it to predict it from the others",
            stacklevel=6,
        )


def _score(compiled: Scorer, question: Question, table: Any, executor: Any) -> Any:
    if nw.dependencies.is_dask_dataframe(table):
        return _score_partitions(compiled, question, table)
    frame = as_frame(table, compiled.domain)
    matched = match_columns(compiled.domain, frame.columns, frame, question.variables)
    result = _score_frame(frame, compiled, question, matched, executor)
    if type(table).__name__ != "RecordBatch":
        return result
    if question.ask is Ask.NOTHING:
        return result.combine_chunks()
    return table.from_arrays([column.combine_chunks() for column in result], schema=result.schema)


def _score_frame(
    frame: nw.DataFrame[Any],
    compiled: Scorer,
    question: Question,
    matched: dict[int, Any],
    executor: Any,
) -> Any:
    domain = compiled.domain
    findings = read_findings(domain, frame, matched, threads=compiled.threads)
    if len(findings):
        warn_of_repeats(domain, question, findings.filled(question.variables))
    answers = compiled.answer_rows(question, findings, executor)
    if frame.implementation.is_pandas():
        return _to_pandas(domain, question, answers, frame.to_native().index)
    if question.ask is Ask.NOTHING:
        scores = answers.log_probabilities
        return nw.new_series(columns.SCORE, scores, backend=frame.implementation).to_native()
    result = to_arrow(domain, question, answers)
    return nw.from_arrow(result, backend=frame.implementation).to_native()


def _score_partitions(compiled: Scorer, question: Question, table: Any) -> Any:
    """A lazy result. The model is one task of the graph, so it reaches each worker once."""
    from dask import delayed
    from dask.dataframe.dispatch import make_meta

    empty = make_meta(table)
    frame = as_frame(empty, compiled.domain)
    matched = match_columns(compiled.domain, frame.columns, frame, question.variables)
    model = delayed(compiled, traverse=False)
    meta = _score_partition(empty, compiled, question, matched)
    return table.map_partitions(
        _score_partition, model, question, matched, meta=meta, enforce_metadata=False
    )


def _score_partition(
    part: pd.DataFrame, compiled: Scorer, question: Question, matched: dict[int, Any]
) -> Any:
    """Partitions must agree in type, whether or not they have impossible rows."""
    result = _score_frame(as_frame(part, compiled.domain), compiled, question, matched, None)
    if question.ask is Ask.BEST:
        return result.astype(dict.fromkeys(result.select_dtypes("int64"), "Int64"))
    return result


def _to_pandas(domain: Domain, question: Question, answers: Answers, index: pd.Index) -> Any:
    import pandas as pd

    variables, values = question.variables, answers.values
    if question.ask is Ask.POSTERIORS:
        return columns.pandas_posteriors(domain, variables, values, index)
    if question.ask is Ask.BEST:
        return columns.pandas_states(domain, variables, columns.by_column(values), index)
    return pd.Series(answers.log_probabilities, index, name=columns.SCORE, copy=False)


def to_arrow(domain: Domain, question: Question, answers: Answers) -> pa.Table:
    """The posteriors or best states as labelled columns."""
    if question.ask is Ask.BEST:
        return columns.arrow_states(domain, question.variables, columns.by_column(answers.values))
    return columns.arrow_posteriors(domain, question.variables, answers.values)
