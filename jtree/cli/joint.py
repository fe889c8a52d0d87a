"""`jtree joint`: the posterior over several variables together."""

from __future__ import annotations

from itertools import product

import click

from jtree.cli.evidence import TypedEvidence, evidence_options
from jtree.cli.options import ModelSource, json_option, model_options
from jtree.cli.printing import print_json, print_text


@click.command("joint")
@model_options
@click.argument("variables", metavar="VARIABLE...", nargs=-1, required=True)
@click.option("--given", multiple=True, metavar="VARIABLE", help="Condition on each of its states.")
@evidence_options
@json_option
def command(
    source: ModelSource,
    variables: tuple[str, ...],
    given: tuple[str, ...],
    findings: TypedEvidence,
    as_json: bool,
) -> None:
    """Print the joint posterior of the VARIABLEs, or a conditional table."""
    compiled = source.compile(once=True)
    table = compiled.joint(variables, *findings.read(compiled), given=given or None)
    if not as_json:
        return print_text(str(table))
    entries = [
        {"states": states, "probability": chance if chance == chance else None}
        for states, chance in zip(product(*table.states), table.to_dict().values(), strict=True)
    ]
    print_json({"variables": table.variables, "entries": entries})
