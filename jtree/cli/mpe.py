"""`jtree mpe`: the best assignments, and marginal MAP."""

from __future__ import annotations

import click

from jtree.cli.evidence import Case, one_case
from jtree.cli.printing import exponential, print_json, print_text
from jtree.display import Sheet
from jtree.domain.legend import Legend
from jtree.query import CompiledModel, Explanation


@click.command("mpe")
@one_case
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@click.option("-k", "--top", type=click.IntRange(1), metavar="K", help="Print the K best.")
def command(
    compiled: CompiledModel, case: Case, variables: tuple[str, ...], top: int | None, as_json: bool
) -> None:
    """Print the most probable assignment.

    With VARIABLEs, it is their most probable joint value, the rest summed out (marginal MAP).
    """
    best = compiled.top_k(top or 1, *case, variables=variables or None)
    if as_json:
        print_json(_as_json(best[0]) if top is None else list(map(_as_json, best)))
    else:
        print_text(_side_by_side(best, compiled.domain.legend))


def _as_json(explanation: Explanation) -> dict[str, object]:
    names = "assignment", "log_weight", "log_probability"
    return {name: getattr(explanation, name) for name in names}


def _side_by_side(best: list[Explanation], legend: Legend) -> str:
    rows = [
        [
            legend.name(name),
            *map(str, legend.states(name, [each.assignment[name] for each in best])),
        ]
        for name in best[0].assignment
    ]
    rows.append([""] * (1 + len(best)))
    rows.append(["probability", *(exponential(each.log_probability) for each in best)])
    rows.append(["log weight", *(f"{each.log_weight:.6f}" for each in best)])
    return Sheet([], rows).text()
