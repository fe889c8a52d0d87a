"""A sum of utilities as a product of weights, so that an ordinary program finds its expectation.

Each utility gets a *selector* variable. In state 0 its factor is one, and in a later state a
non-negative part of the utility. Where two selectors meet during elimination, a constant factor
lets at most one of them be on, and passes its state to a new one. Every message then holds a
probability p in state 0, and p times the sum of the utilities behind it in the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jtree.decisions import costs
from jtree.models import Factor
from jtree.program.steps import Scope
from jtree.runtime.graph import NumberedGraph
from jtree.structure import Effort, Tree
from jtree.structure.tree import bucket_tree, eliminations, positions

Parts = Sequence[tuple[Scope, np.ndarray]]
"""The scope of each utility, and its table, whose last axis lists its non-negative parts."""


class Selected(NamedTuple):
    """A graph with selectors, and a tree that has one clique for each variable."""

    graph: NumberedGraph
    tree: Tree
    first: int
    """The selector of the first utility. Those of the others follow it."""
    root: int
    """The selector of the sum of all utilities. It is eliminated last."""


def with_selectors(
    graph: NumberedGraph, utilities: Parts, find: Callable[..., Sequence[int]], effort: Effort
) -> Selected:
    """Add utilities to a graph. `find` orders the variables of both, as `find_order` does."""
    scopes = [*graph.scopes, *(scope for scope, _ in utilities)]
    if effort == "auto":
        greedy = _in_order(graph, utilities, scopes, find(graph.sizes, scopes, 0))
        if greedy.tree.table_entries < costs.UNSEARCHED_ENTRIES:
            return greedy
    return _in_order(graph, utilities, scopes, find(graph.sizes, scopes, effort))


def _in_order(
    graph: NumberedGraph, utilities: Parts, every_scope: list[Scope], order: Sequence[int]
) -> Selected:
    states, first = 1 + utilities[0][1].shape[-1], len(graph.sizes)
    either = np.zeros((states,) * 3)
    for state in range(states):
        either[state, 0, state] = either[0, state, state] = 1

    step_of, added = positions(order), []
    waiting: list[list[int]] = [[] for _ in range(len(order) + 1)]
    for selector, (scope, parts) in enumerate(utilities, first):
        table = np.empty((*parts.shape[:-1], states))
        table[..., 0], table[..., 1:] = 1, parts
        added.append(Factor((*scope, selector), table))
        waiting[min((step_of[variable] for variable in scope), default=-1)].append(selector)

    whole: list[int] = []
    count = first + len(utilities)
    cliques = eliminations(every_scope, order)
    later = [members[1] if len(members) > 1 else -1 for members, _ in cliques]
    for step, selectors in enumerate(waiting):
        while len(selectors) > 1:
            whole += (pair := (selectors.pop(), selectors.pop()))
            added.append(Factor((*pair, count), either))
            selectors.append(count)
            count += 1
        if step < len(order):
            whole.append(order[step])
            waiting[later[step]] += selectors
    whole += waiting[-1]

    cut = len(graph.factors)
    scopes = (*graph.scopes[:cut], *(factor.variables for factor in added), *graph.scopes[cut:])
    sizes = (*graph.sizes, *[states] * (count - first))
    names = (*graph.names, *["a sum of utilities"] * (count - first))
    grown = NumberedGraph(sizes, scopes, [*graph.factors, *added], graph.varying, names)  # type: ignore[arg-type]
    # No two cliques are merged, so sums and maxima keep their order.
    return Selected(grown, bucket_tree(sizes, grown.scopes, whole), first, whole[-1])
