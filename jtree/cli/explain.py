"""`jtree explain`: how much each finding moved a posterior."""

from __future__ import annotations

import click

from jtree.cli.evidence import TypedEvidence, evidence_options, read_target, target_argument
from jtree.cli.options import ModelSource, json_option, model_options
from jtree.cli.printing import print_json, print_text


@click.command("explain")
@model_options
@target_argument
@evidence_options
@json_option
def command(
    source: ModelSource, target: tuple[str, ...], findings: TypedEvidence, as_json: bool
) -> None:
    """Print how much each finding moved P(VARIABLE=STATE), and whether the findings conflict."""
    compiled = source.compile(once=True)
    why = compiled.explain(*read_target(target, compiled.domain), *findings.read(compiled))
    if not as_json:
        return print_text(str(why))
    summary = {name: getattr(why, name) for name in ("posterior", "prior", "conflict")}
    print_json({**summary, "findings": [finding._asdict() for finding in why.findings]})
