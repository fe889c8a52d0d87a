"""`jtree info`: the size and cost of a model."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import click

from jtree.cli.options import Source, json_option, model_options
from jtree.cli.printing import print_json, print_text
from jtree.display import Sheet
from jtree.errors import TooLargeError
from jtree.query import compile, triangulate


@click.command("info")
@model_options
@json_option
def command(source: Source, as_json: bool) -> None:
    """Print the size of a model's clique tree, and the cost of a query.

    No table is allocated, so this works for a model that is too large to run.
    """
    model, settings = source.load()
    facts: dict[str, Any] = {"variables": len(model.variables)}
    try:
        tree = triangulate(model, settings.get("effort", "auto"), settings.get("order"))
        facts |= {
            "factors": len(model.to_factor_graph().factors),
            "cliques": len(tree.cliques),
            "width": tree.width,
            "table_entries": tree.table_entries,
        }
        settings["order"] = tree.order
        facts |= asdict(compile(model, **settings).info)
    except TooLargeError as error:
        facts["too_large"] = str(error)
    if as_json:
        print_json(facts)
        return
    rows = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else str(value))
        for name, value in facts.items()
    ]
    print_text(Sheet([], rows).text())
