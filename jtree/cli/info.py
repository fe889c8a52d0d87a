"""`jtree info`: the size and cost of a model."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import click

from jtree.cli.options import ModelSource, json_option, model_options
from jtree.cli.printing import print_facts, print_json
from jtree.errors import TooLargeError
from jtree.query import compile, triangulate


@click.command("info")
@model_options
@json_option
def command(source: ModelSource, as_json: bool) -> None:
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
    (print_json if as_json else print_facts)(facts)
