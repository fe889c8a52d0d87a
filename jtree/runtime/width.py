"""Whether `compile` orders a model at once, or leaves that to a router.

The search for a tree is paid in advance if the greedy tree is narrow. The more a model stands to
gain from plans made for the evidence, the sooner it counts as wide.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

import numpy as np

from jtree.factors import FactorList
from jtree.rows import Rows
from jtree.runtime import costs
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.structure import find_tree
from jtree.structure.budget import HOPELESS_ENTRIES


class Width(Enum):
    NARROW = auto()
    WIDE = auto()
    NOISY = auto()
    """Wide through noisy families or gates."""


class Recogniser(Protocol):
    """It looks for families in plain tables, which takes longer than ordering a small graph."""

    def merged_gates(self) -> int: ...

    def has_large_family(self) -> bool: ...


def width_of(engine: Engine, has_families: bool, recogniser: Callable[[], Recogniser]) -> Width:
    """It orders a narrow graph. `has_families` says that noisy families or gates were declared."""
    graph, options = engine.graph, engine.options
    if engine.has_tree or graph.sparse:
        return Width.NARROW
    if options.forced.simplify is not None:
        return Width.WIDE if options.once and options.forced.simplify else Width.NARROW
    lengths = Rows.of(graph.scopes).lengths()
    many = max(costs.MANY_GATES, len(lengths) / 4)
    may_be_gates = not has_families and lengths.count(3) >= many and _binary_triples(graph) >= many
    if may_be_gates and recogniser().merged_gates() >= many:
        return Width.NOISY

    has_large_tables = max(lengths, default=0) > costs.MANY_PARENTS
    is_bayes = bool(graph.cpts)
    # Backends prune a Bayes net for each query themselves, so a plain one gains little by waiting.
    is_plain = is_bayes and not has_large_tables and _possible_sizes(graph) == graph.sizes
    if options.once or has_families or not is_plain:
        if engine.order_within(narrow_entries(graph, costs.WIDE_TREE_ENTRIES)):
            return Width.NARROW
        if has_families or (has_large_tables and recogniser().has_large_family()):
            return Width.NOISY
        if options.once or (options.effort == "auto" and _shrinks_by_zeros(graph, is_bayes)):
            return Width.WIDE
    most = costs.WIDE_BAYES_ENTRIES if is_bayes else costs.WIDE_MARKOV_ENTRIES
    most = most if options.effort == "auto" else HOPELESS_ENTRIES
    return Width.NARROW if engine.order_within(narrow_entries(graph, most)) else Width.WIDE


def ordering_entries(graph: NumberedGraph) -> int:
    """The size of a tree that runs in the time that it takes to simplify and order the graph."""
    return (
        costs.ENTRIES_PER_ORDERED_FACTOR * len(graph.scopes)
        + costs.ENTRIES_PER_SIMPLIFIED_ENTRY * FactorList.of(graph.factors).entry_count()
    )


def narrow_entries(graph: NumberedGraph, entries: float) -> float:
    """A tree that is small for the size of the graph is narrow, however many entries it has."""
    return max(entries, costs.NARROW_GROWTH * ordering_entries(graph))


def _binary_triples(graph: NumberedGraph) -> int:
    """How many factors have the shape of a gate with two inputs."""
    sizes, triples = graph.sizes, [scope for scope in graph.scopes if len(scope) == 3]
    return sum([sizes[a] == sizes[b] == sizes[c] == 2 for a, b, c in triples])


def _shrinks_by_zeros(graph: NumberedGraph, is_bayes: bool) -> bool:
    """A Markov net with any zero may. A Bayes net does if its priors' zeros make it narrow."""
    if not is_bayes:
        return graph.has_zeros
    sizes = _possible_sizes(graph)
    is_smaller = sizes != graph.sizes
    return is_smaller and bool(find_tree(sizes, graph.scopes, 0, (), costs.WIDE_TREE_ENTRIES))


def _possible_sizes(graph: NumberedGraph) -> tuple[int, ...]:
    """The state counts without the states that a plain table over one variable forbids."""
    sizes = list(graph.sizes)
    for scope, factor in zip(graph.scopes, graph.factors, strict=False):
        if len(scope) == 1 and not factor.log:
            sizes[scope[0]] = max(1, min(sizes[scope[0]], int(np.count_nonzero(factor.values))))
    return tuple(sizes)
