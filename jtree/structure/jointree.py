"""From a clique tree to the binary join tree that annealing works on, and back to an order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from math import prod

import numpy as np

from jtree.structure.rotations import JoinTree
from jtree.structure.tree import Tree, positions


def join_tree(tree: Tree, scopes: Sequence[Sequence[int]]) -> JoinTree:
    """Multiply each variable's bucket two at a time, narrowest first.

    Every variable must be in at least two scopes. The last variable of each component stays in
    its root's separator, so that all the trees annealed from this one have the same roots.
    """
    sizes, step_of = tree.sizes, positions(tree.order)
    uses = Counter(chain.from_iterable(scopes))
    final = [clique[-1] for clique, up in zip(tree.cliques, tree.parents, strict=True) if up < 0]
    uses.update(final)

    # A node's separator maps each variable to the number of its uses under that node.
    separators = [dict.fromkeys(scope, 1) for scope in scopes]
    children = [(0, 0)] * len(scopes)
    product_entries = [0] * len(scopes)
    buckets: list[list[int]] = [[] for _ in sizes]
    for leaf, scope in enumerate(scopes):
        buckets[min(scope, key=step_of.__getitem__)].append(leaf)
    for variable in tree.order:
        if not buckets[variable]:
            continue
        node, *others = sorted(buckets[variable], key=lambda node: len(separators[node]))
        for other in others:
            below = separators[other].copy()
            for v, count in separators[node].items():
                below[v] = below.get(v, 0) + count
            children.append((node, other))
            product_entries.append(prod([sizes[v] for v in below]))
            separators.append({v: count for v, count in below.items() if count < uses[v]})
            node = len(children) - 1
        buckets[variable] = []
        buckets[min(separators[node], key=step_of.__getitem__)].append(node)

    length = np.array(list(map(len, separators)), np.uint32)
    in_use = np.arange(2 * tree.width + 16) < length[:, None]
    separator = np.zeros(in_use.shape, np.uint32)
    separator[in_use] = list(chain.from_iterable(separators))
    separator_entries = [prod([sizes[v] for v in variables]) for variables in separators]
    return JoinTree(
        sizes=np.array(sizes, np.float64),
        roots=np.array([buckets[variable][0] for variable in final], np.uint32),
        leaves=len(scopes),
        children=np.array(children, np.uint32),
        separator=separator,
        length=length,
        separator_entries=np.array(separator_entries, np.float64),
        product_entries=np.array(product_entries, np.float64),
    )


def elimination_order(tree: JoinTree) -> list[int]:
    """An order in which no clique is larger than a product of the join tree.

    It is the reverse of that in which variables first appear on the way down from the roots.
    """
    nodes, children = tree.roots.tolist(), tree.children.tolist()
    for node in nodes:
        if node >= tree.leaves:
            nodes += children[node]
    in_use = np.arange(tree.separator.shape[1]) < tree.length[nodes, None]
    downwards = dict.fromkeys(tree.separator[nodes][in_use].tolist())
    return list(reversed(downwards))
