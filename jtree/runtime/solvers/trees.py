"""The clique tree of a model: from the user's order, or from a search."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from jtree.domain.labels import Label, repeated
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, ModelError
from jtree.structure import Effort, Tree, best_tree, build_tree, check_effort, find_tree


def tree_for(
    domain: Domain,
    scopes: Sequence[tuple[int, ...]],
    order: Iterable[Label] | None,
    effort: Effort,
) -> Tree:
    """The tree of the user's order, or of the best one that `effort` finds."""
    check_effort(effort)
    if order is None:
        return best_tree(domain.sizes, scopes, effort)
    return build_tree(domain.sizes, scopes, _numbered(order, domain))


def small_tree(
    sizes: Sequence[int], scopes: Sequence[tuple[int, ...]], most: float, last: Collection[int] = ()
) -> Tree | None:
    """The greedy tree that ends with `last`, if it has at `most` so many entries."""
    tree = find_tree(sizes, scopes, 0, last if len(last) < len(sizes) else (), most)
    return tree if tree and tree.table_entries <= most else None


def _numbered(order: Iterable[Label], domain: Domain) -> list[int]:
    """A user's order, checked. Auxiliary variables that it leaves out go last."""
    try:
        numbers = [domain.numbers[n] if n in domain.numbers else domain.variable(n) for n in order]
    except (EvidenceError, TypeError) as error:
        raise ModelError(f"in the elimination order: {error}") from None
    listed = set(numbers)
    if len(listed) < len(numbers):
        raise ModelError(f"the elimination order lists {domain.names[repeated(numbers)]!r} twice")
    missing = [number for number in range(len(domain.names)) if number not in listed]
    if missing and missing[0] < domain.visible:
        raise ModelError(f"the elimination order leaves out {domain.names[missing[0]]!r}")
    return numbers + missing
