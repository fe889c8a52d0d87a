"""The clique tree that an elimination order induces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

from jtree.collector import collector_paused
from jtree.errors import ModelError, TooLargeError

MAX_CLIQUE_VARIABLES = 1000
"""Variables in one clique."""

MAX_TREE_MEMBERS = 5_000_000
"""Variables summed over the cliques of all eliminations, beyond the first 64 of each."""


@dataclass(frozen=True)
class Tree:
    """A forest of maximal cliques with the running-intersection property.

    Edges point the way of the elimination: the variables that a clique shares with its parent
    come later in `order` than all its other variables. A factor's scope lies in the home of its
    first-eliminated variable.
    """

    sizes: tuple[int, ...]
    """The state count of each variable."""
    order: tuple[int, ...]
    """The variables, first eliminated first."""
    cliques: tuple[tuple[int, ...], ...]
    """Children before parents; each lists its variables in elimination order."""
    parents: tuple[int, ...]
    """The index of each clique's parent, or -1 for a root."""
    home: tuple[int, ...]
    """For each variable, the clique that eliminates it: the one nearest the root that holds it."""

    @cached_property
    def width(self) -> int:
        """One less than the number of variables in the widest clique; 0 if there is none."""
        return max(map(len, self.cliques), default=1) - 1

    @cached_property
    def separators(self) -> tuple[tuple[int, ...], ...]:
        """The variables that each clique shares with its parent, in rising order."""
        above = map([*self.cliques, ()].__getitem__, self.parents)
        shared = map(set.intersection, map(set, self.cliques), above)
        return tuple([tuple(sorted(variables)) for variables in shared])

    @cached_property
    def table_entries(self) -> int:
        """The entries of one table per clique."""
        size = self.sizes.__getitem__
        return sum([prod(map(size, clique)) for clique in self.cliques])


@collector_paused
def build_tree(sizes: Sequence[int], scopes: Iterable[Sequence[int]], order: Sequence[int]) -> Tree:
    """Eliminate the variables in `order`, in time linear in the cliques that this forms.

    >>> build_tree([2, 2, 2], [(0, 1), (1, 2)], [0, 1, 2]).cliques
    ((0, 1), (1, 2))
    """
    sizes, order = tuple(map(int, sizes)), tuple(map(int, order))
    if sorted(order) != list(range(len(sizes))):
        raise ModelError("an elimination order must list every variable exactly once")

    # A clique eliminates a run of variables, and is finished at the last step of that run.
    cliques: list[tuple[int, ...]] = []
    clique_at: list[int] = []
    last_step: list[int] = []
    next_step: list[int] = []
    for step, (members, within) in enumerate(eliminations(scopes, order)):
        if within < 0:
            clique_at.append(len(cliques))
            cliques.append(tuple([order[member] for member in members]))
            last_step.append(step)
        else:
            clique_at.append(clique_at[within])
            last_step[clique_at[within]] = step
        next_step.append(members[1] if len(members) > 1 else -1)

    finished = sorted(range(len(cliques)), key=last_step.__getitem__)
    index = positions(finished)
    above = [next_step[last_step[clique]] for clique in finished]
    return Tree(
        sizes=sizes,
        order=order,
        cliques=tuple([cliques[clique] for clique in finished]),
        parents=tuple([index[clique_at[step]] if step >= 0 else -1 for step in above]),
        home=tuple([index[clique_at[step]] for step in positions(order)]),
    )


@collector_paused
def bucket_tree(
    sizes: Sequence[int], scopes: Iterable[Sequence[int]], order: Sequence[int]
) -> Tree:
    """As `build_tree`, with a clique for each elimination, whether it is maximal or not."""
    steps = [members for members, _ in eliminations(scopes, order)]
    cliques = tuple([tuple([order[step] for step in members]) for members in steps])
    parents = tuple([members[1] if len(members) > 1 else -1 for members in steps])
    return Tree(tuple(sizes), tuple(order), cliques, parents, tuple(positions(order)))


def depth_first(parents: Sequence[int], keys: Sequence[Any]) -> list[int]:
    """The nodes of a forest, each followed by its branches in the order of their `keys`."""
    branches: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for node in sorted(range(len(parents)), key=keys.__getitem__, reverse=True):
        branches[parents[node]].append(node)
    visited, waiting = [], branches[-1]
    while waiting:
        visited.append(waiting.pop())
        waiting += branches[visited[-1]]
    return visited


def eliminations(
    scopes: Iterable[Sequence[int]], order: Sequence[int]
) -> Iterator[tuple[list[int], int]]:
    """Bucket elimination without numbers. A variable is named by its step in `order`.

    For each step, yield the sorted clique that it forms, and the latest earlier step whose
    separator is that whole clique, or -1 if there is none and so the clique is maximal.
    """
    step_of = positions(order)
    buckets = [[step] for step in range(len(order))]
    for scope in scopes:
        if len(scope) == 2:  # The commonest kind, at a third of the cost.
            first, second = step_of[scope[0]], step_of[scope[1]]
            if first < second:
                buckets[first].append(second)
            else:
                buckets[second].append(first)
        elif len(scope) > 2:
            steps = [step_of[variable] for variable in scope]
            buckets[min(steps)] += steps

    widest = [0] * len(order)
    widest_child = [-1] * len(order)
    excess = 0
    for step, bucket in enumerate(buckets):
        members = sorted(set(bucket))
        bucket.clear()
        count = len(members)
        if count > 64:
            excess += count - 64
            check_limits(count, excess)
        if count > 1:
            parent = members[1]
            buckets[parent] += members[2:]
            if count - 1 >= widest[parent]:
                widest[parent], widest_child[parent] = count - 1, step
        yield members, widest_child[step] if widest[step] == count else -1


def check_limits(variables: int, excess: int = 0) -> None:
    """Refuse a tree that is too wide even to write down."""
    if variables > MAX_CLIQUE_VARIABLES:
        raise TooLargeError(
            f"the clique tree needs a clique of {variables:,} variables, and the limit is "
            f"{MAX_CLIQUE_VARIABLES:,}: simplify the model or use another elimination order"
        )
    if excess > MAX_TREE_MEMBERS:
        raise TooLargeError(
            f"the clique tree has cliques of {variables:,} variables, and together they pass the "
            f"limit of {MAX_TREE_MEMBERS:,}: simplify the model or use another elimination order"
        )


def positions(order: Sequence[int]) -> list[int]:
    """The inverse of a permutation."""
    position = [0] * len(order)
    for step, variable in enumerate(order):
        position[variable] = step
    return position
