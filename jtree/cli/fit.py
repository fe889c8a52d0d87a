"""`jtree fit`: a model's tables, fitted to a file of cases."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from tempfile import TemporaryDirectory
from typing import Any

import click

from jtree.cli.options import (
    CaseSource,
    ModelSource,
    executor_at,
    json_option,
    model_and_cases_options,
    protect,
    scheduler_option,
)
from jtree.cli.printing import print_facts, print_json
from jtree.errors import Error, EvidenceError, FormatError
from jtree.formats import WRITABLE
from jtree.models import BayesNet, Model
from jtree.storage import save


@click.command("fit", context_settings={"show_default": True})
@model_and_cases_options
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="The result.")
@click.option("--to", metavar="NAME", help=f"Its format: {', '.join(WRITABLE)}.")
@click.option("--prior", default=1.0, help="What a CPT row is worth, in cases for each state.")
@click.option("--experience", type=float, metavar="N", help="Or the cases that every row is worth.")
@click.option("--l2", default=0.0, help="An undirected model's penalty on changes in log weight.")
@click.option("--max-iter", default=100, metavar="N", help="The most iterations.")
@click.option("--tol", default=1e-6, help="Stop when an iteration gains less for each case.")
@click.option("--seed", default=0, metavar="N", help="For the start, where it is random.")
@click.option("--random-start", is_flag=True, help="Start from random tables, not MODEL's.")
@click.option("--weights", metavar="COLUMN", help="Weighs each row; by default NumCases.")
@click.option(
    "--fixed",
    multiple=True,
    metavar="TABLE",
    help="Leave a table alone: a CPT by its child, a factor by its position. May be repeated.",
)
@click.option(
    "--tied",
    multiple=True,
    metavar="I,J,...",
    help="Factors that share one table, by their positions. May be repeated.",
)
@scheduler_option
@json_option
def command(
    source: ModelSource,
    cases: CaseSource,
    output: str,
    to: str | None,
    fixed: tuple[str, ...],
    tied: tuple[str, ...],
    scheduler: str | None,
    as_json: bool,
    **steering: Any,
) -> None:
    """Fit MODEL's tables to CASES, and write the fitted model.

    CASES is a table of text, a workbook or a Parquet file, or - for standard input. An empty cell
    is unobserved, and a variable with no column is latent.
    """
    from jtree.learn.fitting import fit

    model, settings = source.load(allow_undefined=True)
    if not isinstance(model, BayesNet):
        model.to_factor_graph()  # It refuses, with advice, a model that has no fixed tables to fit.
    protect(output, cases=cases.file)
    check_output(model, output, to)
    settings.pop("order", None)
    with cases.open(model.domain(), weights=steering["weights"]) as file:
        frame = file.to_pandas()
    steering["fixed"] = _tables(model, fixed)
    steering["tied"] = [_tables(model, group.split(",")) for group in tied] or None
    with executor_at(scheduler) as executor:
        try:
            result = fit(model, frame, executor=executor, **steering, **settings)
        except EvidenceError as error:
            raise type(error)(f"{cases.file}: {error}") from None
    save(result.model, output, to)
    if not result.converged:
        ran_out = len(result.history) == steering["max_iter"]
        advice = "a higher --max-iter may help" if ran_out else "see if it had anything to learn"
        warnings.warn(f"the fit has not converged; {advice}", stacklevel=1)
    latent = [name for name in model.variables if name not in frame or frame[name].isna().all()]
    if as_json:
        report = {name: value for name, value in vars(result).items() if name != "model"}
        return print_json({"rows": len(frame), "latent": latent, **report})
    facts = {"rows": len(frame)} | ({"latent": ", ".join(map(str, latent))} if latent else {})
    ending = {"iterations": len(result.history), "log likelihood": result.log_likelihood}
    print_facts(facts | ending)


def _tables(model: Model, keys: Iterable[str]) -> list[int | str]:
    by_position = not isinstance(model, BayesNet)
    return [int(key) if by_position and key.strip().isdecimal() else key for key in keys]


def check_output(model: Model, output: str, to: str | None) -> None:
    """Refuse now what would otherwise fail only after the fit."""
    if output == "-":
        raise click.UsageError("the report goes to standard output; name a file for the model")
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise FormatError("its folder does not exist", output)
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial = os.path.join(folder, os.path.basename(output))
        try:
            save(model, trial, to)
        except Error as error:
            raise FormatError(str(error).removeprefix(f"{trial}: "), output) from None
