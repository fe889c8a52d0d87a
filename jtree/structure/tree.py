"""The clique tree that an elimination order induces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jtree.collector import collector_paused
from jtree.compilable import compilable
from jtree.errors import ModelError, TooLargeError
from jtree.rows import as_tuples

Scopes = Sequence[Sequence[int]]

MAX_CLIQUE_VARIABLES = 1000
"""Variables in one clique."""

MAX_TREE_MEMBERS = 5_000_000
"""Variables summed over the cliques of all eliminations, beyond the first 64 of each."""

NO_LIMIT = 2**62
"""More than any count of variables or entries that compiled code meets."""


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
    cliques: Sequence[tuple[int, ...]]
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
    def entries(self) -> list[int]:
        """The size of a table over each clique."""
        return count_entries(self.sizes, self.cliques)

    @cached_property
    def table_entries(self) -> int:
        return sum(self.entries)


@compilable
def count_entries(sizes: Sequence[int], scopes: Scopes) -> list[int]:
    """The entries of a table over each scope."""
    counts = []
    for scope in scopes:
        entries = 1
        for variable in scope:
            entries *= sizes[variable]
        counts.append(entries)
    return counts


def build_tree(
    sizes: Sequence[int], scopes: Scopes, order: Iterable[int], widest: int = NO_LIMIT
) -> Tree:
    """Eliminate the variables in `order`, in time linear in the cliques that this forms.

    It stops with `TooLargeError` at a clique of more than `widest` variables.

    >>> build_tree([2, 2, 2], [(0, 1), (1, 2)], [0, 1, 2]).cliques
    ((0, 1), (1, 2))
    """
    sizes, order = tuple(map(int, sizes)), tuple(map(int, order))
    if sorted(order) != list(range(len(sizes))):
        raise ModelError("an elimination order must list every variable exactly once")
    cliques, parents, home, width = _maximal_cliques(scopes, order, widest)
    tree = Tree(sizes, order, as_tuples(cliques), tuple(parents), tuple(home))
    vars(tree)["width"] = width  # This spares the cached property from reading the cliques.
    return tree


@compilable
def _maximal_cliques(
    scopes: Scopes, order: Sequence[int], widest: int
) -> tuple[list[list[int]], list[int], list[int], int]:
    """The cliques, parents, homes and width of a `Tree`."""
    # A clique eliminates a run of variables, and is finished at the last step of that run.
    buckets, width = Buckets(scopes, order), 0
    finished: list[list[int]] = [[]] * len(order)
    for step in range(len(order)):
        members, within = buckets.eliminate(step), buckets.within(step)
        if within < 0:
            check_ceiling(len(members), widest)
            width = max(width, len(members) - 1)
            finished[step] = [order[member] for member in members]
        else:
            finished[step], finished[within] = finished[within], finished[step]

    cliques: list[list[int]] = [clique for clique in finished if clique]
    parents, home, number = [-1] * len(cliques), [0] * len(order), len(cliques)
    for step in reversed(range(len(order))):
        above = home[order[buckets.parents[step]]] if buckets.parents[step] >= 0 else -1
        if finished[step]:
            number -= 1
            parents[number] = above
        home[order[step]] = number if finished[step] else above
    return cliques, parents, home, width


@collector_paused
def bucket_tree(sizes: Sequence[int], scopes: Scopes, order: Sequence[int]) -> Tree:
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


class Buckets:
    """Bucket elimination without numbers. A variable is named by its step in `order`."""

    members: list[list[int]]
    """For each step, the variables of the tables that wait for it, with repeats."""
    parents: list[int]
    """For each step so far, the one that takes its result, or -1."""
    widest: list[int]
    widest_child: list[int]
    """The latest of the steps that hand each one the most variables, and `widest` is how many."""
    excess: int

    def __init__(self, scopes: Scopes, order: Sequence[int]) -> None:
        step_of = positions(order)
        self.members = [[] for _ in order]
        self.parents, self.excess = [], 0
        self.widest = [0] * len(order)
        self.widest_child = [-1] * len(order)
        for scope in scopes:
            if len(scope) > 1:
                first = len(order)
                for variable in scope:
                    if step_of[variable] < first:
                        first = step_of[variable]
                bucket = self.members[first]
                for variable in scope:
                    bucket.append(step_of[variable])

    def eliminate(self, step: int) -> list[int]:
        """Take the next step, and return the sorted clique that it forms."""
        bucket, members = self.members[step], [step]
        bucket.sort()
        for member in bucket:
            if member != members[-1]:
                members.append(member)
        bucket.clear()
        count = len(members)
        if count > 64:
            self.excess += count - 64
            check_limits(count, self.excess)
        if self.widest[step] < count:
            self.widest_child[step] = -1
        parent = members[1] if count > 1 else -1
        self.parents.append(parent)
        if count > 1:
            self.members[parent].extend(members[2:])
            if count - 1 >= self.widest[parent]:
                self.widest[parent], self.widest_child[parent] = count - 1, step
        return members

    def within(self, step: int) -> int:
        """An earlier step whose separator is this one's whole clique; -1 if that is maximal."""
        return self.widest_child[step]


def eliminations(scopes: Scopes, order: Sequence[int]) -> Iterator[tuple[list[int], int]]:
    """For each step of `Buckets`, its clique and the step that this lies within."""
    buckets = Buckets(scopes, order)
    for step in range(len(order)):
        yield buckets.eliminate(step), buckets.within(step)


def check_ceiling(size: float, ceiling: float) -> None:
    if size > ceiling:
        raise TooLargeError("the clique tree would be too large")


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
