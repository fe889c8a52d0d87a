"""The order in which a clique's tables are multiplied, two at a time, as variables are reduced."""

from __future__ import annotations

from collections.abc import Collection

from jtree.program.builder import Builder
from jtree.program.steps import ADD, MAX

Group = list[int]
"""A factor or a message, and the likelihoods that are multiplied into it first."""


class Pairing:
    """Turns the tables of one clique after another into one table each.

    A variable is reduced as soon as one table alone holds it, but those that are maximised wait
    until all the summed ones are gone.
    """

    builder: Builder
    maximised: set[int]
    variables: list[int]
    """Those of the present clique, in rising order."""
    holders: list[int]
    """For each variable, the number of the clique's tables that are over it."""
    tables: list[int]
    """Those that are yet to be multiplied."""
    seen: list[int]
    """Their masks, as they are gathered."""
    op: int
    pending: int
    """The mask of the variables that `op` has yet to reduce."""

    def __init__(self, builder: Builder, maximised: Collection[int]) -> None:
        self.builder, self.maximised = builder, set(maximised)
        self.variables, self.tables, self.seen = [], [], []
        self.holders = [0] * len(builder.sizes)

    def eliminate(self, groups: list[Group], keep: int) -> int:
        """The product of all the tables, with every variable outside `keep` reduced."""
        builder, variables, holders = self.builder, self.variables, self.holders
        summed = maximised = 0
        for group in groups:
            for table in group:
                for variable in builder.scopes[table]:
                    if not holders[variable]:
                        variables.append(variable)
                    holders[variable] += 1
        variables.sort()
        for variable in variables:
            if variable in self.maximised:
                maximised |= builder.bits[variable]
            else:
                summed |= builder.bits[variable]
        self.op, self.pending = ADD, summed & ~keep
        self._gather(groups)
        self._reduce()
        if maximised:
            self.op, self.pending = MAX, maximised & ~keep
            self._reduce()
        result = self._multiply(self.tables)
        for variable in variables:
            holders[variable] = 0
        variables.clear()
        return result

    def _gather(self, groups: list[Group]) -> None:
        """Merge each group, then equal scopes, so that a hub costs one step a neighbour."""
        masks, tables, seen = self.builder.masks, self.tables, self.seen
        seen.clear()
        for group in groups:
            table = group[0]
            for place in range(1, len(group)):
                table = self._merge(table, group[place])
            while masks[table] in seen:
                place = seen.index(masks[table])
                seen.pop(place)
                table = self._merge(tables.pop(place), table)
            seen.append(masks[table])
            tables.append(table)

    def _reduce(self) -> None:
        """Bucket elimination, the cheapest bucket first."""
        masks, tables = self.builder.masks, self.tables
        while self.pending:
            bit = self._cheapest()
            bucket = [table for table in tables if masks[table] & bit]
            for table in bucket:
                tables.remove(table)
            if len(bucket) == 1:
                bucket.append(self.builder.one)
            tables.append(self._multiply(bucket))

    def _cheapest(self) -> int:
        """The bit of the pending variable whose bucket has the smallest product."""
        builder, best, least = self.builder, 0, 0
        for variable in self.variables:
            bit = builder.bits[variable] & self.pending
            if bit:
                if bit == self.pending or len(self.tables) <= 2:
                    return bit
                mask = 0
                for table in self.tables:
                    if builder.masks[table] & bit:
                        mask |= builder.masks[table]
                entries = builder.size(self.variables, mask)
                if not best or entries < least:
                    best, least = bit, entries
        return best

    def _multiply(self, tables: list[int]) -> int:
        """Take all the tables, and give one. The smallest joins the one that it enlarges least."""
        builder = self.builder
        while len(tables) > 2:
            smallest = tables[0]
            for table in tables:
                if builder.entries[table] < builder.entries[smallest]:
                    smallest = table
            tables.remove(smallest)
            partner, least = -1, 0
            for table in tables:
                entries = builder.product_size(table, smallest)
                if partner < 0 or (entries, table) < (least, partner):
                    partner, least = table, entries
            tables.remove(partner)
            tables.append(self._merge(partner, smallest))
        if len(tables) == 2:
            return self._merge(tables.pop(0), tables.pop(0))
        return tables.pop(0) if tables else builder.one

    def _merge(self, left: int, right: int) -> int:
        """The product of two tables, less the pending variables that no other table holds."""
        builder, holders, reduced = self.builder, self.holders, 0
        first, second = builder.masks[left], builder.masks[right]
        for variable in self.variables:
            bit = builder.bits[variable]
            if bit & first & second:
                holders[variable] -= 1
            if holders[variable] == 1:
                reduced |= bit & (first | second) & self.pending
        self.pending ^= reduced
        return builder.write(left, right, self.variables, ~reduced, self.op)
