"""`jtree draw`: a picture of a model, its factor graph or its clique tree."""

from __future__ import annotations

from typing import Any

import click

from jtree.cli.evidence import TypedEvidence, evidence_options
from jtree.cli.options import ModelSource, model_options
from jtree.drawing import KINDS, draw
from jtree.models import InfluenceDiagram
from jtree.query import compile, triangulate


@click.command("draw")
@model_options
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    metavar="FILE",
    help="An .svg, .png, .pdf or .dot file. By default, DOT is printed.",
)
@click.option("--kind", type=click.Choice(KINDS), help="The model (default), or a graph of it.")
@click.option("--posteriors", is_flag=True, help="Show bars even without evidence.")
@click.option("--only", multiple=True, metavar="VARIABLE", help="Draw only these. Repeat for each.")
@evidence_options
def command(
    source: ModelSource,
    output: str | None,
    kind: Any,
    posteriors: bool,
    only: tuple[str, ...],
    findings: TypedEvidence,
) -> None:
    """Draw a model, its factor graph or its clique tree.

    With evidence, each variable shows its posterior as bars.
    """
    model, settings = source.load()
    evidence, likelihood = findings.read(model)
    subject: Any = model
    if kind == "cliques":
        subject = triangulate(model, settings.get("effort", "auto"), settings.get("order"))
    elif posteriors or ((evidence or likelihood) and not isinstance(model, InfluenceDiagram)):
        subject = compile(model, **settings, once=True)
    drawing = draw(
        subject,
        output,
        kind=kind,
        variables=only or None,
        evidence=evidence or None,
        likelihood=likelihood or None,
        posteriors=posteriors or None,
    )
    if output is None:
        click.echo(drawing.to_dot().encode(), nl=False)
