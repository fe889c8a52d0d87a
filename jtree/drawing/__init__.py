"""Pictures of models, factor graphs and clique trees."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jtree.domain.evidence import Encoder, Evidence
from jtree.domain.labels import Label, nearest
from jtree.domain.variables import Domain, Names
from jtree.drawing import graphs, nodes
from jtree.drawing.picture import MAX_NODES, Drawing, check_size
from jtree.errors import EvidenceError, ModelError
from jtree.models import FactorGraph, Model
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
) -> Drawing:
    """Draw a model, its factor graph or its clique tree, and save it if `path` is given.

    By default, the `kind` is that of the subject, and `posteriors` are shown as bars if the
    model is compiled or there is evidence. `variables` limits the picture to a part of the model.
    """
    if not isinstance(subject, Model | CompiledModel | CliqueTree):
        raise ModelError(
            f"draw takes a model, a compiled model or a clique tree, not {type(subject).__name__}; "
            "jtree.load reads a model from a file"
        )
    if kind is not None and kind not in KINDS:
        raise ModelError(f"there is no picture of the kind {kind!r}; {nearest(kind, KINDS)}")
    informed = evidence is not None or likelihood is not None
    if isinstance(subject, CliqueTree) or kind == "cliques":
        if kind not in (None, "cliques"):
            raise ModelError(f"a clique tree cannot be drawn as {kind!r}; pass its model")
        if informed or posteriors:
            raise EvidenceError("a clique tree is drawn without evidence or posteriors")
        drawing = _draw_cliques(subject, variables)
    else:
        if posteriors is None:
            posteriors = informed or isinstance(subject, CompiledModel)
        model = subject.model if isinstance(subject, CompiledModel) else subject
        looks = _looks(subject, variables, evidence, likelihood, posteriors)
        as_factors = kind == "factors" or (kind is None and type(model) is FactorGraph)
        drawing = (graphs.factor_graph if as_factors else graphs.model_graph)(model, looks)
    if path is not None:
        drawing.save(path)
    return drawing


def _draw_cliques(subject: Model | CompiledModel | CliqueTree, variables: Names | None) -> Drawing:
    if isinstance(subject, Model):
        subject = triangulate(subject)
    tree = subject.clique_tree if isinstance(subject, CompiledModel) else subject
    if variables is None:
        return graphs.clique_graph(tree)
    return graphs.clique_graph(tree, set(_named(Domain(dict.fromkeys(tree.order, ())), variables)))


def _looks(
    subject: Model | CompiledModel,
    variables: Names | None,
    evidence: Evidence,
    likelihood: Evidence,
    posteriors: bool,
) -> graphs.Looks:
    domain = Domain(subject.variables)
    names = domain.names[: domain.visible] if variables is None else _named(domain, variables)
    check_size(len(names), MAX_NODES, "nodes")
    observed = _observed(domain, evidence, likelihood)
    if not posteriors:
        return {name: nodes.variable(name, name in observed) for name in names}
    compiled = subject if isinstance(subject, CompiledModel) else compile(subject, once=True)
    marginals = compiled.marginals(names, evidence, likelihood)
    return {name: nodes.posterior(table, name in observed) for name, table in marginals.items()}


def _named(domain: Domain, variables: Names) -> Sequence[Label]:
    return [domain.names[number] for number in domain.variables(variables)]


def _observed(domain: Domain, evidence: Evidence, likelihood: Evidence) -> set[Label]:
    """The variables that a finding of any sort bears on, however their names were spelt."""
    cases = Encoder(domain).encode(evidence, likelihood)
    marked = cases.states[0] >= 0
    if cases.log_weights is not None:
        marked |= np.logical_or.reduceat(cases.log_weights[0] != 0, domain.offsets[:-1])
    return {domain.names[number] for number in np.flatnonzero(marked)}
