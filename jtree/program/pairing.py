"""The order in which a clique's tables are multiplied, two at a time, while variables are reduced.

It depends on the clique's shape alone, and a grid or a chain has few shapes. So it is worked out
with the clique's variables numbered from 0, and a set of them is an integer with one bit for each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from operator import itemgetter

from jtree.program.steps import Op, Scope

Select = Callable[[Scope], Scope]
"""Picks those of a table's variables out of a tuple with an item for each of the clique's."""

Pair = tuple[int, int, Select, int, int, Op]
"""Two tables; the scope and entries of their result; the products; and how they are reduced."""

ADD, MAX = Op.ADD, Op.MAX
"""A member of an enumeration is slow to look up."""

ONE = 0
"""The scalar one is table 0. The given tables follow, and then the result of each pair."""


@lru_cache(maxsize=4096)
def _select(bits: int) -> Select:
    variables = [v for v in range(bits.bit_length()) if bits >> v & 1]
    if len(variables) > 1:
        return itemgetter(*variables)
    return itemgetter(slice(bits.bit_length() - len(variables), bits.bit_length()))


class Pairing:
    """The `pairs` that make the table `result`: the product of all the tables, reduced.

    The tables of each group are multiplied together first. A variable is reduced as soon as one
    table alone holds it, but those that are maximised wait until all the summed ones are gone.

    Args:
        sizes: The state count of each variable.
        ops: How each is reduced, or None if it is kept.
        groups: The number of tables in each group.
        widths: The number of variables in each table.
        variables: Those of all the tables, end to end.
    """

    __slots__ = ("_entries", "_holders", "_op", "_sets", "_sizes", "pairs", "result")

    def __init__(
        self,
        sizes: tuple[int, ...],
        ops: tuple[Op | None, ...],
        groups: tuple[int, ...],
        widths: tuple[int, ...],
        variables: Scope,
    ) -> None:
        self.pairs: list[Pair] = []
        self._sizes = sizes
        self._sets, self._entries, start = [0], [1], 0
        for width in widths:
            bits, entries = 0, 1
            for variable in variables[start : (start := start + width)]:
                bits |= 1 << variable
                entries *= sizes[variable]
            self._sets.append(bits)
            self._entries.append(entries)
        self._op = ADD
        self._holders = {1 << v: variables.count(v) for v, op in enumerate(ops) if op is self._op}
        """For each variable that the present op has yet to reduce, the tables over it."""
        tables = self._reduce(self._gather(groups))
        if MAX in ops:
            self._op = MAX
            for bit in [1 << variable for variable, op in enumerate(ops) if op is MAX]:
                self._holders[bit] = len([t for t in tables if self._sets[t] & bit])
            tables = self._reduce(tables)
        self.result = self._multiply(tables)

    def _entries_of(self, bits: int) -> int:
        return prod(_select(bits)(self._sizes))

    def _gather(self, groups: Iterable[int]) -> list[int]:
        """Merge each group, then equal scopes, so that a hub costs one step a neighbour."""
        sets, first = self._sets, ONE + 1
        by_scope: dict[int, int] = {}
        for length in groups:
            table = first
            for other in range(first + 1, first := first + length):
                table = self._merge(table, other)
            while sets[table] in by_scope:
                table = self._merge(by_scope.pop(sets[table]), table)
            by_scope[sets[table]] = table
        return [*by_scope.values()]

    def _reduce(self, tables: list[int]) -> list[int]:
        """Bucket elimination, the cheapest bucket first."""
        sets, holders = self._sets, self._holders
        while holders:
            several = len(holders) > 1 and len(tables) > 2
            bit = self._cheapest(tables) if several else min(holders)
            bucket: list[int] = []
            others: list[int] = []
            for table in tables:
                (bucket if sets[table] & bit else others).append(table)
            tables = [*others, self._multiply(bucket if len(bucket) > 1 else [*bucket, ONE])]
        return tables

    def _cheapest(self, tables: list[int]) -> int:
        """The variable whose bucket has the smallest product."""
        sets, buckets = self._sets, []
        for bit in self._holders:
            bits = 0
            for table in tables:
                if sets[table] & bit:
                    bits |= sets[table]
            buckets.append((self._entries_of(bits), bit))
        return min(buckets)[1]

    def _multiply(self, tables: list[int]) -> int:
        """One table from many: the smallest always joins the partner that it enlarges least."""
        sets, entries = self._sets, self._entries
        while len(tables) > 2:
            smallest = min(tables, key=entries.__getitem__)
            tables.remove(smallest)
            offers = []
            for table in tables:
                new = sets[smallest] & ~sets[table]
                offers.append((entries[table] * (self._entries_of(new) if new else 1), table))
            tables.remove(partner := min(offers)[1])
            tables.append(self._merge(partner, smallest))
        if len(tables) == 2:
            return self._merge(tables[0], tables[1])
        return tables[0] if tables else ONE

    def _merge(self, left: int, right: int) -> int:
        """The product of two tables, less the variables that no other table holds."""
        sets, holders = self._sets, self._holders
        keep = both = sets[left] | sets[right]
        for bit in list(holders):
            if bit & both:
                if bit & sets[left] & sets[right]:
                    holders[bit] -= 1
                if holders[bit] == 1:
                    del holders[bit]
                    keep ^= bit
        select = _select(keep)
        entries = prod(select(self._sizes))
        products, op = (entries, ADD) if keep == both else (self._entries_of(both), self._op)
        self.pairs.append((left, right, select, entries, products, op))
        self._entries.append(entries)
        sets.append(keep)
        return len(sets) - 1
