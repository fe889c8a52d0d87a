"""`jtree plugins`: what is installed, and what is broken."""

from __future__ import annotations

import click

from jtree.cli.options import json_option
from jtree.cli.printing import print_json, print_text
from jtree.contract.registry import plugins
from jtree.display import Sheet


@click.command("plugins")
@json_option
def command(as_json: bool) -> None:
    """List the backends and semirings, and any plugin that failed."""
    if as_json:
        print_json([status._asdict() for status in plugins()])
        return
    rows = []
    for status in plugins():
        facts = {
            "backends": ", ".join(status.backends),
            "semirings": ", ".join(status.semirings),
            "error": status.error,
        }
        shown = [(kind, text) for kind, text in facts.items() if text]
        rows += [(status.name, *fact) for fact in shown or [("adds nothing", "")]]
    print_text(Sheet([], rows).text())
