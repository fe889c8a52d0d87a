"""The three graphs: of a model, of its factors, and of its cliques."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter
from itertools import combinations
from math import log

from jtree.display.text import counted
from jtree.domain.labels import Label
from jtree.drawing import nodes
from jtree.drawing.picture import Drawing, Markup
from jtree.models import BayesNet, Model
from jtree.query import CliqueTree

Looks = Mapping[Label, nodes.Attributes]
"""The variables to draw, each with the attributes of its node."""

_LAYERED_SPAN = 5000
"""The layers that a Bayes net's arcs may cross in all. More take long to lay out, and tangle."""

_ROUTED_NODES = 60
"""Up to this many, edges between springs bend around the nodes in their way."""


def model_graph(model: Model, looks: Looks) -> Drawing:
    """A Bayes net's arcs. In another model, an edge joins two variables that share a factor."""
    if isinstance(model, BayesNet):
        drawing = _layers() if _span(model, looks) <= _LAYERED_SPAN else _springs(looks)
        keys = _add_variables(drawing, looks)
        for child, parents in _parents(model, looks).items():
            for parent in parents:
                drawing.add_edge(keys[parent], keys[child], arrowsize=0.7)
        return drawing
    drawing = _springs(looks)
    keys = _add_variables(drawing, looks)
    joined = set()
    for factor in model.to_factor_graph().factors:
        for ends in combinations(sorted(keys[v] for v in factor.variables if v in keys), 2):
            if ends not in joined:
                joined.add(ends)
                drawing.add_edge(*ends, dir="none")
    return drawing


def factor_graph(model: Model, looks: Looks) -> Drawing:
    """A square for each factor, joined to its variables. A CPT lies between parents and child."""
    if isinstance(model, BayesNet):
        scopes = [(*model.parents(child), child) for child in model.variables]
    else:
        scopes = [factor.variables for factor in model.to_factor_graph().factors]
    layered = isinstance(model, BayesNet) and 2 * _span(model, looks) <= _LAYERED_SPAN
    drawing = _layers(0.25) if layered else _springs(looks, len(scopes))
    keys = _add_variables(drawing, looks)
    for index, scope in enumerate(scopes):
        shown = [name for name in scope if name in keys]
        if scope and not shown:
            continue
        square = f"f{index}"
        drawing.add_node(square, **nodes.FACTOR)
        for name in shown:
            ends = (square, keys[name]) if name == scope[-1] else (keys[name], square)
            drawing.add_edge(*ends, dir="none")
    return drawing


def clique_graph(tree: CliqueTree, variables: Collection[Label] | None = None) -> Drawing:
    """The cliques with their sizes, or those that hold any of `variables`. Roots are on top."""
    sizes = [
        counted(len(tree.cliques), "clique"),
        f"width {tree.width}",
        counted(tree.table_entries, "table entry", "table entries"),
    ]
    drawing = _layers(0.2, label=Markup(", ".join(sizes)), fontsize=11)
    least, most = log(min(tree.entries, default=1)), log(max(tree.entries, default=1))
    shown = set()
    for index, (names, entries) in enumerate(zip(tree.cliques, tree.entries, strict=True)):
        if variables is None or any(name in variables for name in names):
            shown.add(index)
            weight = (log(entries) - least) / (most - least) if most > least else 0
            drawing.add_node(f"c{index}", **nodes.clique(names, entries, weight))
    for child, parent in tree.edges:
        if child in shown and parent in shown:
            label = nodes.separator(tree.separator(child, parent))
            drawing.add_edge(f"c{parent}", f"c{child}", dir="none", **label)
    return drawing


def _parents(net: BayesNet, shown: Collection[Label]) -> dict[Label, list[Label]]:
    return {child: [p for p in net.parents(child) if p in shown] for child in shown}


def _span(net: BayesNet, shown: Collection[Label]) -> int:
    """The layers that the arcs cross, with roots pulled down and the rest pulled up to them."""
    net.validate()
    parents, heights = _parents(net, shown), dict.fromkeys(shown, 0)
    downward = list(TopologicalSorter(parents).static_order())
    for child in reversed(downward):
        for parent in parents[child]:
            heights[parent] = max(heights[parent], heights[child] + 1)
    for child in downward:
        heights[child] = min((heights[p] - 1 for p in parents[child]), default=heights[child])
    return sum(heights[parent] - heights[child] for child in shown for parent in parents[child])


def _layers(inches_apart: float = 0.4, **attributes: object) -> Drawing:
    return Drawing("dot", 1, ranksep=inches_apart, nodesep=0.2, nslimit=4, **attributes)


def _springs(looks: Looks, squares: int = 0) -> Drawing:
    """Nodes placed as if edges were springs, which are longer between cards of bars."""
    has_cards = any(look["shape"] == nodes.CARD for look in looks.values())
    return Drawing(
        "neato",
        edge_inches=(2.2 if has_cards else 1.1) * (0.6 if squares else 1),
        mode="sgd",
        maxiter=15,
        overlap="vpsc",
        sep="+8",
        splines=len(looks) + squares <= _ROUTED_NODES,
        outputorder="edgesfirst",
    )


def _add_variables(drawing: Drawing, looks: Looks) -> dict[Label, str]:
    """Add their nodes under keys of our own, so that no name can be read as DOT."""
    keys = {name: f"v{index}" for index, name in enumerate(looks)}
    for name, key in keys.items():
        drawing.add_node(key, **looks[name])
    return keys
