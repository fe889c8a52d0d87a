"""`jtree rank`: which test to make next."""

from __future__ import annotations

import click

from jtree.cli.evidence import Case, one_case
from jtree.cli.printing import print_json, print_text
from jtree.display import Sheet, probability
from jtree.domain.cells import with_decimal_point
from jtree.errors import EvidenceError
from jtree.formats.evidence import WrittenFindings
from jtree.query import CompiledModel


@click.command("rank")
@one_case
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--test", "tests", multiple=True, metavar="VARIABLE", help="Rank only these.")
@click.option("--cost", "costs", multiple=True, metavar="NAME=COST", help="Rank by nats per cost.")
def command(
    compiled: CompiledModel,
    case: Case,
    targets: tuple[str, ...],
    tests: tuple[str, ...],
    costs: tuple[str, ...],
    as_json: bool,
) -> None:
    """Rank the unobserved variables by what they would tell about the TARGETs, in nats."""
    domain, prices = compiled.domain, {}
    for text in costs:
        variable, cost = WrittenFindings(domain).split(text, "NAME=COST")
        try:
            prices[domain.names[variable]] = float(with_decimal_point(cost.strip()))
        except ValueError:
            raise EvidenceError(f"the cost in {text!r} is not a number") from None
    ranking = compiled.rank_tests(targets, tests or None, *case, costs=prices or None)
    if as_json:
        return print_json(ranking)
    rows = [[domain.legend.name(name), probability(nats)] for name, nats in ranking.items()]
    print_text(Sheet([["test", "nats per cost" if prices else "nats"]], rows, [1]).text())
