"""`jtree joint`: the posterior over several variables together."""

from __future__ import annotations

from itertools import product

import click

from jtree.cli.evidence import Case, one_case
from jtree.cli.printing import print_json, print_text
from jtree.query import CompiledModel


@click.command("joint")
@one_case
@click.argument("variables", metavar="VARIABLE...", nargs=-1, required=True)
@click.option("--given", multiple=True, metavar="VARIABLE", help="Condition on each of its states.")
def command(
    compiled: CompiledModel,
    case: Case,
    variables: tuple[str, ...],
    given: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print the joint posterior of the VARIABLEs, or a conditional table."""
    table = compiled.joint(variables, *case, given=given or None)
    if not as_json:
        return print_text(str(table))
    entries = [
        {"states": states, "probability": chance if chance == chance else None}
        for states, chance in zip(product(*table.states), table.to_dict().values(), strict=True)
    ]
    print_json({"variables": table.variables, "entries": entries})
