"""`jtree query`: posterior marginals."""

from __future__ import annotations

import warnings

import click

from jtree.cli.evidence import TypedEvidence, evidence_options
from jtree.cli.options import ModelSource, executor_at, json_option, model_options, scheduler_option
from jtree.cli.printing import exponential, print_json, print_text
from jtree.display import Sheet, bars
from jtree.domain.evidence import Evidence
from jtree.errors import EvidenceError, TooLargeError
from jtree.query import CompiledModel
from jtree.table import Table


@click.command("query")
@model_options
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@evidence_options
@json_option
@scheduler_option
def command(
    source: ModelSource,
    variables: tuple[str, ...],
    findings: TypedEvidence,
    as_json: bool,
    scheduler: str | None,
) -> None:
    """Print the posterior of each VARIABLE, or of all."""
    with executor_at(scheduler) as executor:
        compiled = source.compile(once=True, executor=executor)
        evidence, likelihood = findings.read(compiled)
        marginals = compiled.marginals(variables or None, evidence, likelihood)
        given = evidence or likelihood
        log_probability = _log_probability(compiled, evidence, likelihood) if given else 0.0
    domain = compiled.domain
    moments = {n: _moments(t) for n, t in marginals.items() if domain.numbers[n] in domain.scales}
    if as_json:
        answer = {"log_probability": log_probability, "marginals": marginals.to_dict()}
        print_json(answer | {"moments": moments} if moments else answer)
        return
    observed = {name for name, state in evidence.items() if not isinstance(state, set)}
    print_text(bars(marginals, observed))
    rows = [
        [domain.legend.name(name), *(f"{number:.6g}" for number in known.values())]
        for name, known in moments.items()
        if known and name not in observed
    ]
    if rows:
        print_text("\n" + Sheet([["", "mean", "std"]], rows, numeric=[1, 2]).text())
    if given and log_probability is not None:
        print_text(f"\nP(evidence) = {exponential(log_probability)}, log {log_probability:.6f}")


def _moments(posterior: Table) -> dict[str, float] | None:
    """None if a bin with no bound is possible."""
    try:
        return {"mean": posterior.mean(), "std": posterior.std()}
    except EvidenceError:
        return None


def _log_probability(
    compiled: CompiledModel, evidence: Evidence, likelihood: Evidence
) -> float | None:
    """None if only the evidence made the model small enough: its total without any is needed."""
    try:
        return compiled.log_probability(evidence, likelihood)
    except TooLargeError as error:
        warnings.warn(f"P(evidence) is left out: {error}", stacklevel=2)
        return None
