"""`jtree explain`: how much each finding moved a posterior."""

from __future__ import annotations

import click

from jtree.cli.evidence import Case, one_case, read_target, target_argument
from jtree.cli.printing import print_json, print_text
from jtree.query import CompiledModel


@click.command("explain")
@one_case
@target_argument
def command(compiled: CompiledModel, case: Case, target: tuple[str, ...], as_json: bool) -> None:
    """Print how much each finding moved P(VARIABLE=STATE), and whether the findings conflict."""
    why = compiled.explain(*read_target(target, compiled.domain), *case)
    if not as_json:
        return print_text(str(why))
    summary = {name: getattr(why, name) for name in ("posterior", "prior", "conflict")}
    print_json({**summary, "findings": [finding._asdict() for finding in why.findings]})
