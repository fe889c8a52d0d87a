"""Writing steps: how a set of tables is multiplied, two at a time, while variables are reduced."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from math import prod
from typing import Any

from jtree.program.steps import Op, Program, Scope, Step

RESCALE_EVERY = 24
"""Factors that may be multiplied together before the product's magnitude is looked at."""

Variables = frozenset[int]

_new: Any = tuple.__new__
"""It makes a named tuple in half the time of its own constructor."""


class _Layouts(dict[Variables, tuple[Variables, Scope, int]]):
    """For a set of variables: the one copy of it that tables share, its axes, and its entries."""

    def __init__(self, size: Callable[[int], int]) -> None:
        self._size = size

    def __missing__(self, variables: Variables) -> tuple[Variables, Scope, int]:
        scope = tuple(sorted(variables))
        self[variables] = layout = variables, scope, prod(map(self._size, scope))
        return layout


class Builder:
    """A growing list of steps over the given source tables and the scalar `one`."""

    def __init__(
        self, sizes: Sequence[int], sources: Sequence[Scope], factors: int, fixed: Variables
    ) -> None:
        self.sizes, self.fixed, self.one = tuple(sizes), fixed, len(sources)
        self.layouts = _Layouts(self.sizes.__getitem__)
        self.scopes = [*sources, ()]
        sets = map(frozenset, self.scopes)
        layouts = [self.layouts[variables - fixed if fixed else variables] for variables in sets]
        self.free = [variables for variables, _, _ in layouts]
        """The variables of each table, but for the fixed ones."""
        self.entries = [entries for _, _, entries in layouts]
        self.steps: list[Step] = []
        self.products: list[int] = []
        """The multiplications in each step."""
        self._drift = [1] * factors + [0] * (len(self.scopes) - factors)

    def combine(
        self, left: int, right: int, both: Variables, keep: Variables, op: Op = Op.ADD
    ) -> int:
        """The table `left * right`, which lies over `both`, reduced to the subset `keep`."""
        scopes, drifts = self.scopes, self._drift
        if left == self.one:
            left, right = right, left
        if right == self.one and len(keep) == len(scopes[left]):
            return left
        out, drift = len(scopes), drifts[left] + drifts[right]
        rescale = drift >= RESCALE_EVERY
        variables, scope, entries = self.layouts[keep]
        self.steps.append(_new(Step, (out, left, right, op, rescale)))
        self.products.append(entries if keep is both else self.layouts[both][2])
        self.free.append(variables)
        self.entries.append(entries)
        scopes.append(scope)
        drifts.append(0 if rescale else drift)
        return out

    def project(self, left: int, right: int, onto: Variables) -> int:
        """The table `left * right`, reduced to those of its variables that are in `onto`."""
        first, second = self.free[left], self.free[right]
        both = first if second <= first else second if first <= second else first | second
        return self.combine(left, right, both, onto if onto <= both else onto & both)

    def choose(self, steps: Sequence[Step], op: Op) -> None:
        """Write a choice of the variables that each of these steps reduced."""
        self.steps += [_new(Step, (out, left, right, op, False)) for out, left, right, *_ in steps]
        self.products += [0] * len(steps)

    def eliminate(
        self, groups: Sequence[Sequence[int]], keep: Variables, maximise: Collection[int] = ()
    ) -> int:
        """The product of all the tables, with every variable outside `keep` reduced.

        The tables of each group are multiplied together first. A variable is reduced as soon as
        one table alone holds it, but those in `maximise` wait until all others are gone.
        """
        free = self.free
        holders: dict[int, int] = {}
        for group in groups:
            for table in group:
                for variable in free[table]:
                    if variable not in keep:
                        holders[variable] = holders.get(variable, 0) + 1
        late = [variable for variable in holders if variable in maximise] if maximise else ()
        for variable in late:
            del holders[variable]
        clique = _Clique(self, holders, Op.ADD)
        tables = clique.reduce(clique.gather(groups))
        if late:
            holders = {v: sum([v in free[table] for table in tables]) for v in late}
            clique = _Clique(self, holders, Op.MAX)
            tables = clique.reduce(tables)
        return clique.multiply(tables)

    def program(self, **fields: Any) -> Program:
        """The steps so far, with the other `fields` of a program."""
        program = Program(
            self.sizes, tuple(self.scopes), steps=tuple(self.steps), fixed=self.fixed, **fields
        )
        vars(program).update(entries=self.entries, products=self.products)  # Its cached lists.
        return program


class _Clique:
    """The tables of one clique as they merge.

    For each variable that `op` has yet to reduce, `holders` counts the tables over it.
    """

    __slots__ = ("builder", "free", "holders", "op")

    def __init__(self, builder: Builder, holders: dict[int, int], op: Op) -> None:
        self.builder, self.free, self.holders, self.op = builder, builder.free, holders, op

    def gather(self, groups: Sequence[Sequence[int]]) -> list[int]:
        """Merge each group, then equal scopes, so that a hub costs one step a neighbour."""
        free = self.free
        by_scope: dict[Variables, int] = {}
        for group in groups:
            table = group[0]
            for other in group[1:]:
                table = self.merge(table, other)
            while free[table] in by_scope:
                table = self.merge(by_scope.pop(free[table]), table)
            by_scope[free[table]] = table
        return [*by_scope.values()]

    def reduce(self, tables: list[int]) -> list[int]:
        """Bucket elimination, the cheapest bucket first."""
        free, holders = self.free, self.holders
        while holders:
            several = len(holders) > 1 and len(tables) > 2
            variable = self._cheapest(tables) if several else min(holders)
            bucket: list[int] = []
            others: list[int] = []
            for table in tables:
                (bucket if variable in free[table] else others).append(table)
            if len(bucket) == 1:
                bucket.append(self.builder.one)
            others.append(self.multiply(bucket))
            tables = others
        return tables

    def _cheapest(self, tables: list[int]) -> int:
        """The variable whose bucket has the smallest product."""
        sets, size = [self.free[table] for table in tables], self.builder.sizes.__getitem__
        return min(
            (prod(map(size, frozenset().union(*[s for s in sets if variable in s]))), variable)
            for variable in self.holders
        )[1]

    def multiply(self, tables: list[int]) -> int:
        """One table from many: the smallest always joins the partner that it enlarges least."""
        free, entries, sizes = self.free, self.builder.entries, self.builder.sizes
        while len(tables) > 2:
            smallest = min(tables, key=entries.__getitem__)
            tables.remove(smallest)
            offers = []
            for table in tables:
                joined = entries[table]
                for variable in free[smallest] - free[table]:
                    joined *= sizes[variable]
                offers.append((joined, table))
            tables.remove(partner := min(offers)[1])
            tables.append(self.merge(partner, smallest))
        if len(tables) == 2:
            return self.merge(tables[0], tables[1])
        return tables[0] if tables else self.builder.one

    def merge(self, left: int, right: int) -> int:
        """The product of two tables, less the variables that no other table holds."""
        first, second, holders = self.free[left], self.free[right], self.holders
        both = first if second <= first else second if first <= second else first | second
        gone = []
        for variable in both:
            if variable in holders:
                if variable in first and variable in second:
                    holders[variable] -= 1
                if holders[variable] == 1:
                    del holders[variable]
                    gone.append(variable)
        if not gone:
            return self.builder.combine(left, right, both, both)
        return self.builder.combine(left, right, both, both.difference(gone), self.op)
