"""A program: numbered tables, and two-operand steps that make new ones."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import compress
from math import prod
from typing import NamedTuple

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
    scopes: tuple[Scope, ...]
    """The axes of each table, slowest first."""
    inputs: range
    """The tables that each case supplies: any varying factors, then a likelihood per variable."""
    steps: tuple[Step, ...]
    total: int
    """The scalar table that holds the reduction over all variables."""
    outputs: tuple[Output, ...] = ()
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
            prod(map(extent, {*scopes[left], *scopes[right]})) if op < Op.DRAW else 0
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
        scopes, entries, choice = self.scopes, self.entries, Op.DRAW
        extent = self._extents.__getitem__
        return max(
            [
                prod(map(extent, {*scopes[left], *scopes[right]})) // entries[out]
                for out, left, right, op, _ in (self.steps if self.choices else ())
                if op >= choice
            ],
            default=0,
        )

    @cached_property
    def last_use(self) -> list[int]:
        """For each table, the step after which it can be freed; `len(steps)` if it must stay."""
        last, choice = [len(self.steps)] * len(self.scopes), Op.DRAW
        for index, (out, left, right, op, _) in enumerate(self.steps):
            last[left] = last[right] = index
            if op < choice:
                last[out] = index
        for table in (*range(self.one + 1), self.total, *(o.table for o in self.outputs)):
            last[table] = len(self.steps)
        return last

    @cached_property
    def peak_entries(self) -> int:
        """The most table entries alive at once, if each is freed at its last use."""
        entries, sources = self.entries, self.one + 1
        # From the last step backwards, a table comes to life at its last use.
        is_alive = [True] * sources + [False] * (len(entries) - sources)
        for table in (self.total, *[output.table for output in self.outputs]):
            is_alive[table] = True
        peak = alive = sum(compress(entries, is_alive))
        choice = Op.DRAW
        for out, left, right, op, _ in reversed(self.steps):
            if not is_alive[left]:
                is_alive[left], alive = True, alive + entries[left]
            if not is_alive[right]:
                is_alive[right], alive = True, alive + entries[right]
            if op < choice:
                if not is_alive[out]:
                    alive += entries[out]
                if alive > peak:
                    peak = alive
                alive -= entries[out]
        return peak

    def __repr__(self) -> str:
        return f"<Program: {len(self.steps):,} steps, {self.operations:,} operations>"
