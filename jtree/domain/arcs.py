"""Walks along the arcs of a directed graph, which `parents` gives for each node."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def ancestors(
    nodes: Iterable[Node],
    parents: Callable[[Node], Iterable[Node]],
    matters: Callable[[Node], bool] = lambda _: True,
) -> Iterator[Node]:
    """Some nodes and their ancestors, nearest first. The walk omits, and stops at, any node that
    fails `matters`."""
    queue = list(nodes)
    seen = set(queue)
    for node in filter(matters, queue):
        yield node
        queue += [parent for parent in parents(node) if parent not in seen]
        seen.update(parents(node))


def parents_first(
    nodes: Iterable[Node], parents: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    """The nodes in their order, but each after those of its parents that are among them."""
    waiting = list(nodes)[::-1]
    unplaced = set(waiting)
    while waiting:
        if missing := [parent for parent in parents(waiting[-1]) if parent in unplaced]:
            waiting += reversed(missing)
        elif (node := waiting.pop()) in unplaced:
            unplaced.remove(node)
            yield node
