"""`jtree sensitivity`: the table entries on which a posterior depends most."""

from __future__ import annotations

import math

import click

from jtree.cli.evidence import Case, one_case, read_target, target_argument
from jtree.cli.printing import print_json, print_text
from jtree.models import BayesNet
from jtree.query import CompiledModel


@click.command("sensitivity")
@one_case
@target_argument
@click.option("-k", "--top", type=click.IntRange(1), default=20, show_default=True, metavar="K")
@click.option(
    "--spread", default=0.1, show_default=True, help="How far an entry moves, as a share."
)
@click.option("--no-covary", is_flag=True, help="Leave the rest of a CPT's row as it is.")
def command(
    compiled: CompiledModel,
    case: Case,
    target: tuple[str, ...],
    top: int,
    spread: float,
    no_covary: bool,
    as_json: bool,
) -> None:
    """Print the K table entries with the steepest effect on P(VARIABLE=STATE)."""
    covary = not no_covary and isinstance(compiled.model, BayesNet)
    asked = read_target(target, compiled.domain)
    slopes = compiled.sensitivity(*asked, *case, covary=covary)
    if not as_json:
        return print_text(slopes.sheet(top, spread).text())
    entries = [entry._asdict() for entry in slopes.ranked(top, spread)]
    for entry in entries:
        entry["value"] = entry["value"] if entry["value"] > -math.inf else None
        entry["slope"] = None if math.isnan(entry["slope"]) else entry["slope"]
    print_json({"posterior": slopes.posterior, "entries": entries})
