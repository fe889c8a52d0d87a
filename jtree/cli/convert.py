"""`jtree convert`: a model in another format, or compiled."""

from __future__ import annotations

import click

from jtree.cli.options import ModelSource, model_options
from jtree.errors import FormatError
from jtree.formats import WRITABLE, format_of
from jtree.query import compile
from jtree.storage import save


@click.command("convert")
@model_options
@click.argument("output", type=click.Path(allow_dash=True))
@click.option("--to", metavar="NAME", help=f"OUTPUT's format: {', '.join(WRITABLE)}.")
@click.option("--compile", "compiled", is_flag=True, help="Save the clique tree too, in .jtree.")
def command(source: ModelSource, output: str, to: str | None, compiled: bool) -> None:
    """Write MODEL in the format that OUTPUT's suffix names, or with - to standard output.

    With --compile or an option for compiling, such as --effort, the file keeps the clique tree,
    and later commands skip the search.
    """
    output = "/dev/stdout" if output == "-" else output
    keeps_trees = format_of(output, to) == "jtree"
    if (compiled or source.settings) and not keeps_trees:
        raise FormatError("only a .jtree file can hold a compiled model", output)
    model, settings = source.load()
    save(
        compile(model, **settings) if compiled or (keeps_trees and settings) else model, output, to
    )
