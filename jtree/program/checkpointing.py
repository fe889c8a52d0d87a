"""Checkpointing: making collect's tables again when they are needed, so as not to hold them all.

Distribute and traceback read those tables in reverse order. A run of them that does not fit is cut
at the binomial points of Griewank (1992), and only the tables that cross a cut are kept. With room
for c tables, and each made at most r times, a chain of C(c + r, r) - 1 tables can be reversed.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from itertools import accumulate, count, groupby
from math import comb, inf
from operator import itemgetter

from jtree.program.steps import DRAW, Output, Program, Step

SMALL_SHARE = 1 / 8
"""The smallest tables are always kept, as long as together they take this share of the room."""


def checkpoint(program: Program, room: float, max_operations: float) -> Program | None:
    """The same program, holding about `room` entries of collect's tables for later steps.

    None if that takes more than `max_operations`.
    """
    rewrite = _Rewrite(program, room)
    rewrite.provide(program.total)
    for index in range(rewrite.collect_steps, len(program.steps)):
        step = program.steps[index]
        rewrite.provide(step.left)
        rewrite.provide(step.right)
        rewrite.write(index)
        rewrite.retire(index)
        if rewrite.operations > max_operations:
            return None
    return rewrite.program()


def collected_entries(program: Program) -> int:
    """The entries of collect's tables that later steps read: all that checkpointing can save."""
    later = program.steps[_collect_steps(program) :]
    read = {table for step in later for table in (step.left, step.right)}
    return sum(program.entries[table] for table in read if program.one < table <= program.total)


def _collect_steps(program: Program) -> int:
    """Lowering numbers tables in the order that it writes them, and collect ends in the total."""
    return max(0, program.total - program.one)


class _Rewrite:
    """The new program as it is written. Tables go by their old numbers until they are written."""

    def __init__(self, old: Program, room: float) -> None:
        self.old, self.room = old, room
        self.collect_steps = _collect_steps(old)
        self.scopes = list(old.scopes[: old.one + 1])
        self.steps: list[Step] = []
        self.products: list[int] = []
        self.operations = 0
        self.latest = {table: table for table in range(old.one + 1)}
        """The new number of each table's latest copy."""
        self.held: set[int] = set()
        """Those of collect's tables that may be read without being made again."""
        collect = old.steps[: self.collect_steps]
        self.maker = {step.out: index for index, step in enumerate(collect)}
        self.reader = {table: step.out for step in collect for table in (step.left, step.right)}
        self.always = self._small_tables() | {old.total, *(output.table for output in old.outputs)}
        self.retiring = self._last_reads()

    def _small_tables(self) -> set[int]:
        entries = self.old.entries.__getitem__
        small: set[int] = set()
        spare = self.room * SMALL_SHARE
        for size, group in groupby(sorted(self.maker, key=entries), key=entries):
            tables = list(group)
            if (spare := spare - size * len(tables)) < 0:
                break
            small.update(tables)
        return small

    def _last_reads(self) -> dict[int, list[int]]:
        """For each later step, the tables that are of no use after it, even to make others."""
        last = dict.fromkeys(self.maker, self.collect_steps)
        for index in range(self.collect_steps, len(self.old.steps)):
            last[self.old.steps[index].left] = last[self.old.steps[index].right] = index
        retiring: dict[int, list[int]] = {}
        for table in reversed(self.maker):
            if table in self.reader:
                last[table] = max(last[table], last[self.reader[table]])
            if table not in self.always:
                retiring.setdefault(last[table], []).append(table)
        return retiring

    def provide(self, table: int) -> None:
        """Make a table of collect from the nearest held ones, and hold some on the way."""
        missing, pending = [], [table]
        while pending:
            if (wanted := pending.pop()) in self.maker and wanted not in self.held:
                missing.append(wanted)
                step = self.old.steps[self.maker[wanted]]
                pending += (step.left, step.right)
        if not missing:
            return
        missing.sort()
        for wanted in missing:
            self.write(self.maker[wanted])
        entries = self.old.entries
        for kept in {table, *self.always.intersection(missing), *self._checkpoints(missing)}:
            self.held.add(kept)
            self.room -= entries[kept]

    def _checkpoints(self, tables: list[int]) -> list[int]:
        """Which to hold of some tables, given in the order of their making."""
        position = {table: index for index, table in enumerate(tables)}
        sizes = [0 if table in self.always else self.old.entries[table] for table in tables]
        read_at = [position.get(self.reader.get(table, -1), len(tables)) for table in tables]
        ends = [0, *accumulate(sizes)]
        typical = sum(size * size for size in sizes) / max(1, ends[-1])
        room = self.room - sum(self.old.entries[t] for t in self.always.intersection(tables))
        kept: list[int] = []
        start = 0
        while (rest := ends[-1] - ends[start]) > max(room, 0):
            shortest, longest = _first_run(max(1, round(rest / typical)), int(room / typical))
            first = max(start + 1, bisect_left(ends, ends[start] + shortest * typical))
            last = max(first, bisect_left(ends, ends[start] + longest * typical))
            crossing = _crossing(sizes, read_at, start, min(last, len(tables)))
            cuts = [(size, cut) for cut, size in enumerate(crossing, start) if cut >= first]
            size, cut = min(reversed(cuts), key=itemgetter(0), default=(inf, start))
            if size > room:
                return kept
            kept += [tables[index] for index in range(start, cut) if read_at[index] >= cut]
            room, start = room - size, cut
        return kept + tables[start:]

    def write(self, index: int) -> None:
        (out, left, right, op, rescale), latest = self.old.steps[index], self.latest
        if op < DRAW:
            latest[out] = len(self.scopes)
            self.scopes.append(self.old.scopes[out])
        self.steps.append(Step(latest[out], latest[left], latest[right], op, rescale))
        self.products.append(self.old.products[index])
        self.operations += self.old.products[index]

    def retire(self, index: int) -> None:
        for table in self.held.intersection(self.retiring.get(index, ())):
            self.held.remove(table)
            self.room += self.old.entries[table]

    def program(self) -> Program:
        program = replace(
            self.old,
            scopes=tuple(self.scopes),
            steps=tuple(self.steps),
            total=self.latest[self.old.total],
            outputs=tuple(Output(self.latest[table], scope) for table, scope in self.old.outputs),
        )
        vars(program)["products"] = self.products  # It spares the cached property a pass.
        return program


def _crossing(sizes: list[int], read_at: list[int], start: int, stop: int) -> list[int]:
    """For each cut from `start` to `stop`: the entries made since `start`, and read beyond it."""
    change = [0, *sizes[start:stop]]
    for index in range(start, stop):
        if read_at[index] < stop:
            change[read_at[index] + 1 - start] -= sizes[index]
    return list(accumulate(change))


def _first_run(length: int, slots: int) -> tuple[int, int]:
    """The least and most tables up to the first checkpoint, in an optimal reversal of a chain."""
    if slots < 1:
        return length // 4, 3 * length // 4

    def reach(slots: int, passes: int) -> int:
        return comb(slots + passes, passes) - 1

    passes = next(passes for passes in count(2) if reach(slots, passes) >= length)
    least = max(length - reach(slots - 1, passes), reach(slots, passes - 2) + 1)
    return least, min(reach(slots, passes - 1) + 1, length - reach(slots - 1, passes - 1))
