"""Loops: a model that repeats along a sequence is lowered one time slice at a time.

A *time slice* is the part of the model for one step; the plugin contract calls it a `Slice`. It
receives a message over its `previous` variables, and collects one over its `following` variables
for the next step. The complement of that message comes back from the next step, and distributing
it gives the complement to hand back in turn. This is the interface algorithm of Murphy (2002); on
a chain it is forward-backward.

A *feed* is a factor whose table changes from step to step, as the likelihood of an observation
does. A *watch* is a query: some variables whose posterior or best state is reported at every step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from jtree.program.builder import Builder, colour
from jtree.program.lowering import Kind, finish
from jtree.program.passing import COMPLEMENT, Propagation
from jtree.program.steps import Op, Output, Program, Scope
from jtree.structure import Tree, build_tree, find_order

Placed = tuple[tuple[int, Scope], ...]
"""Some of a loop's factors, feeds or watches by number, each with its scope in a time slice."""


class Template(NamedTuple):
    """The structure of a time slice, which numbers its own variables."""

    sizes: tuple[int, ...]
    previous: Scope
    """The variables that are `following` in the step before, in the same order."""
    following: Scope
    factors: Placed = ()
    """Tables that are the same at every step."""
    feeds: Placed = ()
    """Tables that each step supplies."""
    watches: Placed = ()
    """What to report at each step. Each scope lies within a factor, a feed or `following`."""

    def size(self, scope: Scope) -> int:
        return prod(self.sizes[variable] for variable in scope)


class Slice(NamedTuple):
    """A template with its program, whose outputs are log weights.

    The program's tables start with the factors, the feeds, `incoming` and `closing`. Its outputs
    are `outgoing`, and then, as far as the goal has them, `complement`, `beliefs` and `gradients`.
    """

    template: Template
    program: Program
    incoming: int
    """The message from the step before."""
    closing: int
    """The complement of `outgoing`, from the step after."""
    outgoing: Output
    complement: Output | None = None
    """The complement of `incoming`."""
    beliefs: tuple[Output, ...] = ()
    """One for each watch."""
    gradients: tuple[Output, ...] = ()
    """The complement of each factor."""


@dataclass(frozen=True, eq=False)
class Loop:
    """Step t of a sequence runs time slice t, or the last if there are fewer.

    The `kind` is TOTAL; MARGINALS, for the belief of each watch at each step; FACTOR_BELIEFS, for
    those and the beliefs of each factor, summed over all steps; or BEST, for the best joint state
    of each watch.
    """

    slices: tuple[Slice, ...]
    kind: Kind
    widths: tuple[int, ...]
    """The entries of each watch."""
    feed_widths: tuple[int, ...]

    @property
    def entries(self) -> int:
        """The table entries that running a step takes. Sparse factors count none."""
        total = 0
        for time_slice in self.slices:
            program, gradients = time_slice.program, time_slice.gradients
            sparse = {*program.sparse, *(gradients[f].table for f in program.sparse if gradients)}
            total += sum(program.entries) - sum(program.entries[table] for table in sparse)
        return total


@lru_cache(maxsize=256)
def lower_loop(
    templates: tuple[Template, ...],
    kind: Kind,
    sparse: frozenset[int] = frozenset(),
    smooth: bool = True,
) -> Loop:
    """The loop over these time slices. `sparse` numbers the factors that are given as `sparse.COO`.

    Without `smooth`, each step hands back a complement of one, so that a step's beliefs depend on
    the steps up to it alone.
    """
    lowered = tuple(_lower_time_slice(template, kind, sparse, smooth) for template in templates)
    watches = {number: t.size(scope) for t in templates for number, scope in t.watches}
    feeds = {number: t.size(scope) for t in templates for number, scope in t.feeds}
    return Loop(lowered, kind, *(tuple(by[n] for n in range(len(by))) for by in (watches, feeds)))


def _lower_time_slice(
    template: Template, kind: Kind, sparse: frozenset[int], smooth: bool
) -> Slice:
    sizes, previous, following, factors, feeds, watches = template
    scopes = [*(scope for _, scope in factors + feeds), previous, following]
    tree = build_tree(sizes, scopes, find_order(sizes, scopes, last=following))
    propagation = _OpenPropagation(tree, scopes)
    builder, incoming, outgoing = propagation.builder, len(scopes) - 2, propagation.total

    asked = [(incoming, previous)] if kind in (Kind.MARGINALS, Kind.FACTOR_BELIEFS) else []
    watched = [scope for _, scope in watches] if asked else []
    pooled = [scope for _, scope in factors] if kind is Kind.FACTOR_BELIEFS else []
    tables = propagation.distribute(
        [*(table for table, _ in asked), *map(propagation.holder, watched), *range(len(pooled))],
        [*[COMPLEMENT] * len(asked), *map(builder.mask, watched), *[COMPLEMENT] * len(pooled)],
    )
    if asked and not smooth:
        tables[0] = builder.one
    layouts = [*map(builder.axes, [following, *(scope for _, scope in asked), *watched, *pooled])]
    total = propagation.close(choose=kind is Kind.BEST)
    program = Program.of(
        finish(builder, total, [outgoing, *tables], layouts),
        sizes=tree.sizes,
        inputs=range(len(factors), builder.one),
        normalise=False,
        sparse=frozenset(table for table, (number, _) in enumerate(factors) if number in sparse),
    )
    outputs = tuple(program.outputs)
    complement, cut = outputs[1] if asked else None, 2 + len(watched)
    return Slice(
        template, program, incoming, incoming + 1, outputs[0], complement, outputs[2:cut],
        outputs[cut:],
    )  # fmt: skip


class _OpenPropagation(Propagation):
    """Collect stops at a message over the last factor's scope. That factor is its complement."""

    def __init__(self, tree: Tree, factors: Sequence[Scope]) -> None:
        builder = Builder(tree.sizes, colour(tree.sizes, tree.cliques, (), ()), factors)
        super().__init__(builder, tree.cliques, tree.parents, tree.home, ())
        self.outside, kept = len(factors) - 1, factors[-1]
        # The kept variables are eliminated last, so they lie together in a root clique.
        for clique in {self.root, *(tree.home[variable] for variable in kept)}:
            self.separators[clique] = sorted({*kept, *self.separators[clique]})
        self.assign(factors[:-1], (), ())
        self.collect()

    def holder(self, scope: Scope) -> int:
        """The cheapest table for a belief. The outgoing message is free: a loop has kept it."""
        builder, wanted = self.builder, frozenset(self.builder.axes(scope))
        if wanted.issubset(builder.scopes[self.total]):
            return self.total
        operands = {table for step in builder.steps[: self.collected] for table in step[1:3]}
        holders = [table for table in sorted(operands) if wanted.issubset(builder.scopes[table])]
        return min(holders, key=builder.entries.__getitem__)

    def close(self, choose: bool) -> int:
        """Write the total; with `choose`, the choices that undo it and all of collect."""
        total = self.builder.write(self.total, self.outside, (), 0, Op.ADD)
        if choose:
            self.collected = len(self.builder.steps)
            self.choose(Op.BEST, only_maxima=False)
        return total


def strides(scope: Scope, sizes: Sequence[int]) -> Mapping[int, int]:
    """The stride of each variable in a table over `scope`, the last being the fastest."""
    found, stride = {}, 1
    for variable in reversed(scope):
        found[variable] = stride
        stride *= sizes[variable]
    return found
