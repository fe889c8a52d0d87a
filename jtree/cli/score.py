"""`jtree score`: answers for every row of a file, in bounded memory."""

from __future__ import annotations

import click

from jtree.cli.options import (
    CaseSource,
    ModelSource,
    do_option,
    executor_at,
    model_and_cases_options,
    output_option,
    protect,
    scheduler_option,
)


@click.command("score")
@model_and_cases_options
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@do_option
@output_option
@click.option("--predict", is_flag=True, help="Write their most probable joint value instead.")
@click.option("--no-posteriors", is_flag=True, help="Write only each row's log probability.")
@scheduler_option
def command(
    source: ModelSource,
    cases: CaseSource,
    variables: tuple[str, ...],
    output: str | None,
    predict: bool,
    no_posteriors: bool,
    scheduler: str | None,
) -> None:
    """Write the posterior of each VARIABLE, or of all, for every row of CASES.

    CASES is a CSV, Parquet or Excel file, or - for standard input. Its columns that are not
    variables are copied, and each row's log probability is added.
    """
    from jtree.data.files import write_tables
    from jtree.data.files.scoring import scored_tables
    from jtree.data.questions import Ask, Question
    from jtree.data.scoring import asked

    if no_posteriors and (predict or variables):
        raise click.UsageError("--no-posteriors goes with neither --predict nor a VARIABLE")
    protect(output, cases=cases.file, model=source.path)
    compiled = source.compile()
    domain = compiled.domain
    if no_posteriors:
        question = Question(Ask.NOTHING)
    else:
        ask = Ask.BEST if predict else Ask.POSTERIORS
        question = Question(ask, asked(domain, variables or None))
    with executor_at(scheduler) as executor, cases.open(domain, question.variables) as file:
        tables = scored_tables(compiled, question, file, executor)
        write_tables(tables, output, compiled.threads)
