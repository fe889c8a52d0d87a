"""Pictures of models, factor graphs and clique trees."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jtree.display import graphs, nodes
from jtree.display.outline import Outline
from jtree.display.picture import MAX_NODES, Drawing, check_size
from jtree.domain.evidence import Encoder, Evidence
from jtree.domain.labels import Auxiliary, Label, nearest
from jtree.domain.legend import NO_LEGEND
from jtree.domain.variables import Domain, Names
from jtree.errors import EvidenceError, ModelError
from jtree.models import Model
from jtree.query import CliqueTree, CompiledModel, compile, triangulate

__all__ = ["KINDS", "Drawing", "draw"]

KINDS = ("model", "factors", "cliques")


def draw(
    subject: Model | CompiledModel | CliqueTree,
    path: str | os.PathLike[str] | None = None,
    *,
    kind: Literal["model", "factors", "cliques"] | None = None,
    variables: Names | None = None,
    evidence: Evidence = None,
    likelihood: Evidence = None,
    posteriors: bool | None = None,
    saved_layout: bool | None = None,
) -> Drawing:
    """Draw a model, its factor graph or its clique tree.

    Args:
        subject: A model, a compiled model or a clique tree.
        path: An SVG, PNG, PDF or DOT file to write.
        kind: By default, that of the subject.
        variables: The part of the model to draw. By default, all of it.
        evidence: As in a query. These variables are marked.
        likelihood: Likewise.
        posteriors: Whether to show bars. By default, if the model is compiled or has evidence.
        saved_layout: Whether each node goes to the "position" in its metadata. By default, if
            they all have one.

    >>> import jtree
    >>> draw(jtree.MarkovNet.from_ising({}, {("a", "b"): 1}))
    <Drawing: 2 nodes, 1 edges>
    """
    if not isinstance(subject, Model | CompiledModel | CliqueTree):
        raise ModelError(
            f"draw takes a model, a compiled model or a clique tree, not {type(subject).__name__}; "
            "jtree.load reads a model from a file"
        )
    if kind is not None and kind not in KINDS:
        raise ModelError(f"there is no picture of the kind {kind!r}; {nearest(kind, KINDS)}")
    model = subject.model if isinstance(subject, CompiledModel) else subject
    outline = model.outline() if isinstance(model, Model) else Outline((), NO_LEGEND, {})
    if isinstance(subject, CliqueTree) and kind not in (None, "cliques"):
        raise ModelError(f"a clique tree cannot be drawn as {kind!r}; pass its model")
    kind = kind or ("factors" if outline.shows_factors else "model")
    if saved_layout and (kind != "model" or isinstance(subject, CliqueTree)):
        raise ModelError('only a picture of the kind "model" has a saved layout')
    if kind != "model" and outline.roles:
        raise ModelError(f'an influence diagram is drawn as "model", not as {kind!r}')
    informed = evidence is not None or likelihood is not None
    if isinstance(model, CliqueTree) or kind == "cliques":
        if informed or posteriors:
            raise EvidenceError("a clique tree is drawn without evidence or posteriors")
        drawing = _draw_cliques(subject, variables, outline)
    else:
        names = outline.names if variables is None else _named(outline.names, variables)
        names = [name for name in names if type(name) is not Auxiliary]
        check_size(len(names), MAX_NODES, "nodes")
        observed = _observed(model.domain(), evidence, likelihood) if informed else set()
        if posteriors is None:
            posteriors = isinstance(subject, CompiledModel) or (informed and not outline.roles)
        looks = graphs.plain_looks(outline, names, observed)
        if posteriors:
            compiled = subject if isinstance(subject, CompiledModel) else compile(model, once=True)
            marginals = compiled.marginals(names, evidence, likelihood)
            looks = {name: nodes.posterior(marginals[name], name in observed) for name in names}
        if kind == "factors":
            drawing = graphs.factor_graph(outline, looks)
        else:
            drawing = graphs.model_graph(outline, looks, saved_layout)
    if path is not None:
        drawing.save(path)
    return drawing


def _draw_cliques(
    subject: Model | CompiledModel | CliqueTree, variables: Names | None, outline: Outline
) -> Drawing:
    if isinstance(subject, Model):
        subject = triangulate(subject)
    tree = subject.clique_tree if isinstance(subject, CompiledModel) else subject
    held = None if variables is None else set(_named(tree.order, variables))
    return graphs.clique_graph(tree, held, outline.legend)


def _named(names: Sequence[Label], variables: Names) -> Sequence[Label]:
    """The names that `variables` spell."""
    domain = Domain(dict.fromkeys(names, ()))
    return [domain.names[number] for number in domain.variables(variables)]


def _observed(domain: Domain, evidence: Evidence, likelihood: Evidence) -> set[Label]:
    """The variables that a finding of any sort bears on, however their names were spelt."""
    cases = Encoder(domain).encode(evidence, likelihood)
    marked = cases.states[0] >= 0
    if cases.log_weights is not None:
        marked |= np.logical_or.reduceat(cases.log_weights[0] != 0, domain.offsets[:-1])
    return {domain.names[number] for number in np.flatnonzero(marked)}
