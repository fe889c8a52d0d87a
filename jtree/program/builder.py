"""Writing steps: the tables that a program makes, with their scopes and their costs."""

from __future__ import annotations

from collections.abc import Container, Sequence
from math import prod
from typing import Any

from jtree.program.pairing import ADD, MAX, Pairing
from jtree.program.steps import Op, Program, Scope, Step

RESCALE_EVERY = 24
"""Factors that may be multiplied together before the product's magnitude is looked at."""

_new: Any = tuple.__new__
"""It makes a named tuple in half the time of its own constructor."""


class Builder:
    """A growing list of steps over the given source tables and the scalar `one`."""

    def __init__(
        self, sizes: Sequence[int], sources: Sequence[Scope], factors: int, fixed: frozenset[int]
    ) -> None:
        self.sizes, self.fixed, self.one = tuple(sizes), fixed, len(sources)
        self._size, self._sources = self.sizes.__getitem__, [*sources, ()]
        unfixed = [tuple({*scope} - fixed) for scope in self._sources] if fixed else self._sources
        self.free = [scope if len(scope) < 2 else tuple(sorted(scope)) for scope in unfixed]
        """The variables of each table in rising order, but for the fixed ones."""
        self.entries = [prod(map(self._size, scope)) for scope in self.free]
        self.steps: list[Step] = []
        self.products: list[int] = []
        """The multiplications in each step."""
        self._drift = [1] * factors + [0] * (len(self.free) - factors)
        self._pairings: dict[Any, Pairing] = {}
        """By the shape of a clique."""

    def write(
        self, left: int, right: int, scope: Scope, entries: int, products: int, op: Op = ADD
    ) -> int:
        """The table `left * right`, reduced to `scope`. It takes no step if nothing changes."""
        one, free, drifts = self.one, self.free, self._drift
        if left == one:
            left, right = right, left
        if right == one and len(scope) == len((self._sources if left <= one else free)[left]):
            return left
        out, drift = len(free), drifts[left] + drifts[right]
        rescale = drift >= RESCALE_EVERY
        self.steps.append(_new(Step, (out, left, right, op, rescale)))
        self.products.append(products)
        self.entries.append(entries)
        free.append(scope)
        drifts.append(0 if rescale else drift)
        return out

    def project(self, left: int, right: int, onto: Scope) -> int:
        """The table `left * right`, reduced to those of its variables that are in `onto`."""
        both, size = {*self.free[left], *self.free[right]}, self._size
        scope = onto if both.issuperset(onto) else tuple([v for v in onto if v in both])
        return self.write(left, right, scope, prod(map(size, scope)), prod(map(size, both)))

    def eliminate(
        self, groups: Sequence[Sequence[int]], keep: Container[int], maximise: Container[int] = ()
    ) -> int:
        """The product of all the tables, with every variable outside `keep` reduced.

        The tables of each group are multiplied together first. Sums come before maxima.
        """
        tables, widths = [self.one], []
        variables: list[int] = []
        for group in groups:
            tables += group
            for table in group:
                variables += (scope := self.free[table])
                widths.append(len(scope))
        clique = tuple(sorted(set(variables)))
        shape = (
            tuple(map(self._size, clique)),
            tuple([None if v in keep else MAX if v in maximise else ADD for v in clique]),
            tuple(map(len, groups)),
            tuple(widths),
            tuple(map(clique.index, variables)),
        )
        if (pairing := self._pairings.get(shape)) is None:
            pairing = self._pairings[shape] = Pairing(*shape)
        for left, right, select, entries, products, op in pairing.pairs:
            tables.append(
                self.write(tables[left], tables[right], select(clique), entries, products, op)
            )
        return tables[pairing.result]

    def choose(self, steps: Sequence[Step], op: Op) -> None:
        """Write a choice of the variables that each of these steps reduced."""
        self.steps += [_new(Step, (out, left, right, op, False)) for out, left, right, *_ in steps]
        self.products += [0] * len(steps)

    def program(self, **fields: Any) -> Program:
        """The steps so far, with the other `fields` of a program."""
        scopes = (*self._sources, *self.free[self.one + 1 :])
        program = Program(self.sizes, scopes, steps=tuple(self.steps), fixed=self.fixed, **fields)
        # These lists are at hand, so the program's cached properties need not make them again.
        vars(program).update(entries=self.entries, products=self.products)
        return program
