"""Which steps run together, and where their tables lie.

A kernel launch costs as much as a million products, so all steps whose operands are ready form one
level, and one launch runs them. The tables of a row lie in one stretch of memory.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from math import prod

from jtree.plugin import Op, Program, Step

SERIAL_TERMS = 32
"""One thread adds up the terms of an entry. A longer sum is made in stages..."""

WIDE_ENTRIES = 2**17
"""...unless the result has enough entries to keep the whole device busy."""

_ALIGNMENT = 4
"""Entries in a sector, the unit in which the device reads its memory."""


class Schedule:
    """A program's steps in levels, with more steps that lay out and add up its outputs.

    Factors, inputs and outputs are *whole*: they have an entry for every joint state, laid out as
    their scopes say. The other tables lack the variables that their row observes, so that each
    finding cuts the work. Their variables all follow one order, the first to be reduced slowest.
    """

    def __init__(self, program: Program, maximise: bool, slack: float) -> None:
        """Running steps early may take `slack` more entries than running them in order."""
        self.program = program
        self._ranks: dict[int, int] = {}
        for step in program.steps:
            for variable in program.reduced(step):
                self._ranks.setdefault(variable, len(self._ranks))
        self.scopes = [
            scope if table <= program.one else self.ordered(scope)
            for table, scope in enumerate(program.scopes)
        ]
        self.steps: list[Step] = []
        for step in program.steps:
            if step.is_choice:
                self.steps.append(step)
            else:
                self._contract(*step[:3], Op.MAX if maximise else step.op)
        self.outputs = [self._copy(*output) for output in [(program.total, ()), *program.outputs]]
        """The total, then the program's outputs."""
        self.whole = frozenset([*range(program.one + 1), *self.outputs])
        self.sums = [self._copy(table, ()) for table in self.outputs[1:] if program.normalise]
        self.entries = [
            prod(program.shape(scope)) if table in self.whole else program.size(scope)
            for table, scope in enumerate(self.scopes)
        ]
        self.levels = self._levels(slack)
        self.starts, self.row_entries = self._place()

    def ordered(self, variables: Iterable[int]) -> tuple[int, ...]:
        """Those of the variables that are not fixed, slowest first."""
        free = set(variables) - self.program.fixed
        return tuple(sorted(free, key=lambda v: (self._ranks.get(v, -1), v)))

    def reduced(self, out: int, left: int, right: int) -> tuple[int, ...]:
        return self.ordered({*self.scopes[left], *self.scopes[right]} - {*self.scopes[out]})

    def _copy(self, table: int, scope: tuple[int, ...]) -> int:
        """A new table over `scope`, with any other variables summed out."""
        self.scopes.append(scope)
        out = len(self.scopes) - 1
        self._contract(out, table, self.program.one, Op.ADD)
        return out

    def _contract(self, out: int, left: int, right: int, op: Op) -> None:
        """The fastest variables wait for a later stage, so that neighbours read neighbours."""
        size, reduced, kept = self.program.size, [*self.reduced(out, left, right)], self.scopes[out]
        while len(reduced) > 1 and size(reduced) > SERIAL_TERMS and size(kept) < WIDE_ENTRIES:
            kept = (*kept, reduced.pop())
        if kept == self.scopes[out]:
            self.steps.append(Step(out, left, right, op))
        else:
            self.scopes.append(self.ordered(kept))
            self.steps.append(Step(len(self.scopes) - 1, left, right, op))
            self._contract(out, len(self.scopes) - 1, self.program.one, op)

    def _levels(self, slack: float) -> list[list[Step]]:
        """Each step comes as early as it can, but behind all those `slack` entries before it."""
        levels: list[list[Step]] = []
        ready = [0] * len(self.scopes)
        earliest = last_choice = written = 0
        for step in self.steps:
            if not step.is_choice and (written := written + self.entries[step.out]) > slack:
                earliest, written = len(levels), self.entries[step.out]
            level = max(earliest, ready[step.left], ready[step.right])
            if step.is_choice:
                level = last_choice = max(level, last_choice)
            else:
                ready[step.out] = level + 1
            if level == len(levels):
                levels.append([])
            levels[level].append(step)
        return levels

    def _place(self) -> tuple[list[int], int]:
        """The start of each table, and the entries of a row. The factors have a row to themselves.

        A row holds the inputs and `one`, then the outputs, then tables that come and go.
        """
        program, starts, end = self.program, [0] * len(self.scopes), 0
        for tables in range(program.inputs.start), [*program.inputs, program.one, *self.outputs]:
            end = 0
            for table in tables:
                starts[table], end = end, end + self.entries[table]
        last_level = {
            table: number
            for number, level in enumerate(self.levels)
            for step in level
            for table in (step.left, step.right)
        }
        memory = _Memory(end)
        for number, level in enumerate(self.levels):
            for step in level:
                if not step.is_choice and step.out not in self.whole:
                    starts[step.out] = memory.take(self.entries[step.out])
            for table in {table for step in level for table in (step.left, step.right)}:
                if last_level[table] == number and table not in self.whole:
                    memory.free(starts[table], self.entries[table])
        return starts, memory.end


class _Memory:
    """A first-fit allocator."""

    def __init__(self, taken: int) -> None:
        self.end = _aligned(taken)
        self._gaps: list[tuple[int, int]] = []
        self._is_merged = True

    def take(self, entries: int) -> int:
        self._merge()
        entries = _aligned(entries)
        for index, (start, stop) in enumerate(self._gaps):
            if start + entries <= stop or stop == self.end:
                rest = [(start + entries, stop)] if start + entries < stop else []
                self._gaps[index : index + 1] = rest
                break
        else:
            start = self.end
        self.end = max(self.end, start + entries)
        return start

    def free(self, start: int, entries: int) -> None:
        insort(self._gaps, (start, start + _aligned(entries)))
        self._is_merged = False

    def _merge(self) -> None:
        if not self._is_merged:
            merged: list[tuple[int, int]] = []
            for start, stop in self._gaps:
                merged.append(
                    (merged.pop()[0] if merged and merged[-1][1] == start else start, stop)
                )
            self._gaps, self._is_merged = merged, True


def _aligned(entries: int) -> int:
    return -(-entries // _ALIGNMENT) * _ALIGNMENT
