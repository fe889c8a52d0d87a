"""The three graphs: of a model, of its factors, and of its cliques."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from math import inf, isfinite, log
from typing import Any

from jtree.display import nodes
from jtree.display.extra import MissingExtraError
from jtree.display.outline import Outline
from jtree.display.picture import DotGraph, Drawing, Markup
from jtree.display.text import counted
from jtree.domain.labels import Label
from jtree.domain.legend import Legend
from jtree.errors import ModelError, TooLargeError

Looks = Mapping[Label, nodes.Attributes]
"""The nodes to draw, each with its attributes."""

_LAYERED_SPAN = 5000
"""The layers that a Bayes net's arcs may cross in all. More take long to lay out, and tangle."""

_ROUTED_NODES = 60
"""Up to this many, edges between springs bend around the nodes in their way."""

_SAVED_POINTS = 4000
"""A saved layout that is wider or taller than this is scaled down."""

_CARD_SPREAD = 1.5
"""Cards of bars need so much more room than the nodes for which a layout was saved."""


def plain_looks(
    model: Outline, names: Collection[Label], observed: Collection[Label] = ()
) -> Looks:
    """Nodes with no bars."""
    other = "chance" if model.roles else ""
    return {
        name: nodes.variable(
            model.legend.name(name, brief=True), name in observed, model.roles.get(name, other)
        )
        for name in names
    }


def notebook_picture(model: Outline) -> str | None:
    """A model as SVG, or None if it has too many edges or Graphviz is not installed."""
    graph = factor_graph if model.shows_factors else model_graph
    try:
        return graph(model, plain_looks(model, model.names)).to_svg()
    except (MissingExtraError, TooLargeError):
        return None


def model_graph(model: Outline, looks: Looks, saved_layout: bool | None = None) -> Drawing:
    """A directed model's arcs. In another, an edge joins two variables that share a factor."""
    places = {} if saved_layout is False else _saved_places(model, looks, bool(saved_layout))
    if places:
        looks = {name: look | {"pos": places[name]} for name, look in looks.items()}
        dot = DotGraph("nop", **_spacing(len(looks)))
    else:
        dot = _layers() if _span(model, looks) <= _LAYERED_SPAN else _springs(looks)
    keys = _add_variables(dot, looks)
    if model.directed:
        for child, parents in _parents(model, looks).items():
            style = {"style": "dashed"} if model.roles.get(child) == "decision" else {}
            for parent in parents:
                dot.add_edge(keys[parent], keys[child], arrowsize=0.7, **style)
        return Drawing(dot)
    joined = set()
    for scope in model.scopes:
        for ends in combinations(sorted(keys[v] for v in scope if v in keys), 2):
            if ends not in joined:
                joined.add(ends)
                dot.add_edge(*ends, dir="none")
    return Drawing(dot)


def factor_graph(model: Outline, looks: Looks) -> Drawing:
    """A square for each factor, joined to its variables. A CPT lies between parents and child."""
    layered = 2 * _span(model, looks) <= _LAYERED_SPAN
    dot = _layers(0.25) if layered else _springs(looks, len(model.scopes))
    keys = _add_variables(dot, looks)
    for index, scope in enumerate(model.scopes):
        shown = [name for name in scope if name in keys]
        if scope and not shown:
            continue
        square = f"f{index}"
        dot.add_node(square, **nodes.FACTOR)
        for name in shown:
            ends = (square, keys[name]) if name == scope[-1] else (keys[name], square)
            dot.add_edge(*ends, dir="none")
    return Drawing(dot)


def clique_graph(tree: Any, variables: Collection[Label] | None, legend: Legend) -> Drawing:
    """A `CliqueTree` with its sizes, or the cliques that hold any of `variables`, roots on top."""

    def titles(names: Sequence[Label]) -> list[str]:
        return [legend.name(name, brief=True) for name in names]

    sizes = [
        counted(len(tree.cliques), "clique"),
        f"width {tree.width}",
        counted(tree.table_entries, "table entry", "table entries"),
    ]
    dot = _layers(0.2, label=Markup(", ".join(sizes)), fontsize=11)
    least, most = log(min(tree.entries, default=1)), log(max(tree.entries, default=1))
    shown = set()
    for index, (names, entries) in enumerate(zip(tree.cliques, tree.entries, strict=True)):
        if variables is None or any(name in variables for name in names):
            shown.add(index)
            weight = (log(entries) - least) / (most - least) if most > least else 0
            dot.add_node(f"c{index}", **nodes.clique(titles(names), entries, weight))
    for child, parent in tree.edges:
        if child in shown and parent in shown:
            label = nodes.separator(titles(tree.separator(child, parent)))
            dot.add_edge(f"c{parent}", f"c{child}", dir="none", **label)
    return Drawing(dot)


def _saved_places(model: Outline, looks: Looks, required: bool) -> dict[Label, str]:
    """Each node's saved position as Graphviz takes it, or none if they do not make a layout."""
    places = {}
    for name in looks:
        try:
            x, y = map(float, model.positions[name])
        except (KeyError, TypeError, ValueError):
            x = y = inf
        if not isfinite(x - y):
            if required:
                raise ModelError(f'the metadata of {name!r} has no "position" of two numbers')
            return {}
        places[name] = x, y
    # Some tools save a model that was never laid out with all its nodes in one place.
    if not places or (not required and 2 * len(set(places.values())) <= len(places)):
        return {}
    xs, ys = zip(*places.values(), strict=True)
    left, top = min(xs), min(ys)
    scale = _SAVED_POINTS / max(max(xs) - left, max(ys) - top, _SAVED_POINTS)
    scale *= _CARD_SPREAD if _has_cards(looks) else 1
    return {n: f"{(x - left) * scale:.1f},{(top - y) * scale:.1f}" for n, (x, y) in places.items()}


def _parents(model: Outline, shown: Collection[Label]) -> dict[Label, list[Label]]:
    parents = {scope[-1]: scope[:-1] for scope in model.scopes}
    return {child: [p for p in parents[child] if p in shown] for child in shown}


def _span(model: Outline, shown: Collection[Label]) -> float:
    """The layers that the arcs cross, with roots pulled down and the rest pulled up to them."""
    if not model.directed:
        return inf
    parents, heights = _parents(model, shown), dict.fromkeys(shown, 0)
    try:
        downward = list(TopologicalSorter(parents).static_order())
    except CycleError:
        return inf
    for child in reversed(downward):
        for parent in parents[child]:
            heights[parent] = max(heights[parent], heights[child] + 1)
    for child in downward:
        heights[child] = min((heights[p] - 1 for p in parents[child]), default=heights[child])
    return sum(heights[parent] - heights[child] for child in shown for parent in parents[child])


def _layers(inches_apart: float = 0.4, **attributes: object) -> DotGraph:
    return DotGraph("dot", 1, ranksep=inches_apart, nodesep=0.2, nslimit=4, **attributes)


def _springs(looks: Looks, squares: int = 0) -> DotGraph:
    """Nodes placed as if edges were springs, which are longer between cards of bars."""
    return DotGraph(
        "neato",
        edge_inches=(2.2 if _has_cards(looks) else 1.1) * (0.6 if squares else 1),
        mode="sgd",
        maxiter=15,
        **_spacing(len(looks) + squares),
    )


def _has_cards(looks: Looks) -> bool:
    return any(look["shape"] == nodes.CARD for look in looks.values())


def _spacing(count: int) -> dict[str, Any]:
    """The attributes that push overlapping nodes apart, and bend the edges of a small graph."""
    routed = count <= _ROUTED_NODES
    return {"overlap": "vpsc", "sep": "+8", "splines": routed, "outputorder": "edgesfirst"}


def _add_variables(dot: DotGraph, looks: Looks) -> dict[Label, str]:
    """Add their nodes under keys of our own, so that no name can be read as DOT."""
    keys = {name: f"v{index}" for index, name in enumerate(looks)}
    for name, key in keys.items():
        dot.add_node(key, **looks[name])
    return keys
