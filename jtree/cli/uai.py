"""`jtree uai`: the calling form and result files of the UAI inference competitions."""

from __future__ import annotations

from collections.abc import Iterator
from math import log
from pathlib import Path
from typing import Any

import click

from jtree.cli.options import ModelSource, executor_at, model_options, scheduler_option
from jtree.domain.labels import Label
from jtree.files import atomic_write
from jtree.formats.evidence import load_evidence, load_query
from jtree.query import CompiledModel, compile

TASKS = ("PR", "MAR", "MAP", "MPE", "MMAP")


@click.command("uai")
@model_options
@click.argument("evidence_file", metavar="EVIDENCE", type=click.Path(readable=False))
@click.argument("query_file", metavar="QUERY", type=click.Path(readable=False))
@click.argument("task", metavar="TASK", type=click.Choice(TASKS, case_sensitive=False))
@scheduler_option
def command(
    source: ModelSource, evidence_file: str, query_file: str, task: str, scheduler: str | None
) -> None:
    """Solve a task of the UAI inference competition.

    TASK is PR (log10 of the total weight), MAR (marginals), MAP or MPE (a best assignment), or MMAP
    (best states of the variables in QUERY, which no other task reads). The answer is written to
    the current folder, under MODEL's file name followed by .TASK.
    """
    model, settings = source.load()
    evidence = load_evidence(evidence_file, model)
    query = load_query(query_file, model) if task == "MMAP" else []
    # The file is opened first, so that no long run ends in a folder that cannot be written.
    with atomic_write(f"{Path(source.path).name}.{task}") as path, executor_at(scheduler) as client:
        compiled = compile(model, **settings, executor=client, once=True)
        solution = " ".join(map(str, _solution(compiled, task, evidence, query)))
        path.write_text(f"{task}\n{solution}\n", encoding="ascii")


def _solution(
    compiled: CompiledModel, task: str, evidence: dict[Label, Any], query: list[Label]
) -> Iterator[float]:
    """The numbers of the solution line. Variables and states are counted in declared order."""
    states = compiled.variables
    if task == "PR":
        yield compiled.log_partition(evidence) / log(10)
    elif task == "MAR":
        yield len(states)
        for table in compiled.marginals(evidence=evidence).values():
            yield len(table.values)
            yield from table.values.tolist()
    elif task == "MMAP":
        best = compiled.marginal_map(query, evidence).assignment
        numbers = {name: number for number, name in enumerate(states)}
        yield len(query)
        for name in query:
            yield from (numbers[name], states[name].index(best[name]))
    else:
        best = compiled.mpe(evidence).assignment
        yield len(states)
        yield from (states[name].index(best[name]) for name in states)
