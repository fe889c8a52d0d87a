"""A program: numbered tables, and two-operand steps that make new ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from jtree.rows import Mapped, as_tuples
from jtree.structure.tree import Scopes

Scope = tuple[int, ...]


class Op(IntEnum):
    """What a step does with the product of its operands."""

    ADD = 0
    """Write `out`, reducing the other variables with the semiring's addition."""
    MAX = 1
    """Write `out`, keeping the largest weight. Marginal MAP mixes this with ADD."""
    DRAW = 2
    """Given states for the scope of `out`, sample the other variables. Writes no table."""
    BEST = 3
    """As DRAW, but take the option of a given rank, 0 being the heaviest."""


ADD, MAX, DRAW = Op.ADD, Op.MAX, Op.DRAW
"""A member of an enumeration is slow to look up."""

_OPS = tuple(Op)

Row = tuple[int, int, int, int, int]
"""The fields of a `Step`."""

Written = tuple[Scopes, list[Row], list[int], Scopes, int, list[int], list[int], int, int]
"""A program as lowering gives it, in plain integers. `Program.of` names the parts."""


class Step(NamedTuple):
    """Multiply two tables and reduce the variables that are not in the scope of `out`.

    `rescale` marks the steps after which the weights may have drifted far from one.
    """

    out: int
    left: int
    right: int
    op: Op = Op.ADD
    rescale: bool = False

    @property
    def is_choice(self) -> bool:
        return self.op >= Op.DRAW


def _step(row: Row) -> Step:
    out, left, right, op, rescale = row
    return tuple.__new__(Step, (out, left, right, _OPS[op], rescale > 0))


class Output(NamedTuple):
    """A table to return, laid out over `scope`.

    The table is constant along variables that it lacks. Entries that contradict an observed
    state weigh zero.
    """

    table: int
    scope: Scope


@dataclass(frozen=True, eq=False)
class Program:
    """Steps over tables, with no numbers in them.

    Variables are integers. No scope holds a one-state variable. Tables are numbered: first the
    constant factors, then the `inputs`, then the scalar `one`, then the results of steps.
    """

    sizes: tuple[int, ...]
    """The state count of each variable."""
    scopes: Sequence[Scope]
    """The axes of each table, slowest first."""
    inputs: range
    """The tables that each case supplies: any varying factors, then a likelihood per variable."""
    steps: Sequence[Step]
    total: int
    """The scalar table that holds the reduction over all variables."""
    outputs: Sequence[Output] = ()
    normalise: bool = True
    """Whether outputs are returned as probabilities. Otherwise they are log weights."""
    cpts: tuple[int, ...] = ()
    """For each variable, a factor that sums to one over it, or -1. Empty if pruning is unsound.

    A variable that is not an ancestor of a finding, an output or another factor is barren: a
    backend that is summing weights may drop it with its CPT.
    """
    sparse: frozenset[int] = frozenset()
    """The factors that are given as `sparse.COO`."""
    fixed: frozenset[int] = frozenset()
    """Variables that every run observes, alike in all its cases. A backend must drop their axes."""

    @classmethod
    def of(cls, written: Written, **fields: Any) -> Program:
        """The program with these other fields. No `Step` or `Output` exists until one is read."""
        scopes, rows, tables, layouts, total, entries, products, most_options, peak = written
        steps, outputs = Mapped(_step, rows), Mapped(Output, tables, as_tuples(layouts))
        program = cls(scopes=as_tuples(scopes), steps=steps, total=total, outputs=outputs, **fields)
        # These are at hand, so the cached properties need not work them out again.
        vars(program).update(
            plain=(rows, tables, layouts),
            entries=entries,
            products=products,
            most_options=most_options,
            peak_entries=peak,
        )
        return program

    @cached_property
    def plain(self) -> tuple[Sequence[Row], Sequence[int], Sequence[Sequence[int]]]:
        """The steps, and the tables and scopes of the outputs, for a backend that wants arrays."""
        return self.steps, [o.table for o in self.outputs], [o.scope for o in self.outputs]

    @property
    def one(self) -> int:
        return self.inputs.stop

    @property
    def likelihoods(self) -> range:
        """The input table of each variable."""
        return self.inputs[len(self.inputs) - len(self.sizes) :]

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        return tuple([self.sizes[variable] for variable in scope])

    def reduced(self, step: Step) -> Scope:
        """The variables that a step reduces or chooses."""
        both = {*self.scopes[step.left], *self.scopes[step.right]}
        return tuple(sorted(both.difference(self.scopes[step.out])))

    def size(self, scope: Iterable[int]) -> int:
        """The entries of a table over `scope`, without the axes of the fixed variables."""
        return prod(map(self._extents.__getitem__, scope))

    @cached_property
    def _extents(self) -> list[int]:
        return [1 if variable in self.fixed else size for variable, size in enumerate(self.sizes)]

    @cached_property
    def entries(self) -> list[int]:
        """The size of each table."""
        extent = self._extents.__getitem__
        return [prod(map(extent, scope)) for scope in self.scopes]

    @cached_property
    def products(self) -> list[int]:
        """The multiplications in each step, with nothing observed. A choice counts none."""
        scopes, extent = self.scopes, self._extents.__getitem__
        return [
            prod(map(extent, {*scopes[left], *scopes[right]})) if op < DRAW else 0
            for _, left, right, op, _ in self.steps
        ]

    @cached_property
    def operations(self) -> int:
        return sum(self.products)

    @cached_property
    def choices(self) -> int:
        """The number of DRAW and BEST steps."""
        return self.products.count(0)

    @cached_property
    def most_options(self) -> int:
        """The joint states of the variables in the widest choice; 0 if there is none."""
        choices = [step for step in self.steps if step.op >= DRAW] if self.choices else ()
        return max([self.size(self.reduced(step)) for step in choices], default=0)

    @cached_property
    def last_use(self) -> list[int]:
        """For each table, the step after which it can be freed; `len(steps)` if it must stay."""
        steps, outputs, _ = self.plain
        last = [len(steps)] * len(self.scopes)
        for index, (out, left, right, op, _) in enumerate(steps):
            last[left] = last[right] = index
            if op < DRAW:
                last[out] = index
        for table in (*range(self.one + 1), self.total, *outputs):
            last[table] = len(steps)
        return last

    @cached_property
    def peak_entries(self) -> int:
        """The most table entries alive at once, if each is freed at its last use."""
        return most_alive(self.plain[0], self.entries, self.one, self.total, self.plain[1])

    def __repr__(self) -> str:
        return f"<Program: {len(self.steps):,} steps, {self.operations:,} operations>"


def most_alive(
    steps: Sequence[Row], entries: list[int], one: int, total: int, outputs: Sequence[int]
) -> int:
    """A program's `peak_entries`. From the last step back, a table comes alive at its last use."""
    is_alive = [table <= one or table == total for table in range(len(entries))]
    for table in outputs:
        is_alive[table] = True
    alive = 0
    for table in range(len(entries)):
        if is_alive[table]:
            alive += entries[table]
    peak = alive
    for step in reversed(range(len(steps))):
        out, left, right, op, _ = steps[step]
        for table in (left, right, out):
            if not is_alive[table] and (table != out or op < DRAW):
                is_alive[table], alive = True, alive + entries[table]
        if op < DRAW:
            if alive > peak:
                peak = alive
            alive -= entries[out]
    return peak
