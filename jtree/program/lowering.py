"""Lowering: from a clique tree and a question to the program that answers it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from jtree.compilable import compilable
from jtree.program.builder import Builder, colour
from jtree.program.passing import COMPLEMENT, Propagation
from jtree.program.steps import Op, Program, Scope, Written, most_alive
from jtree.structure import Tree
from jtree.structure.tree import Scopes


class Skeleton(NamedTuple):
    """A factor graph without its numbers, and a clique tree for it."""

    tree: Tree
    scopes: Sequence[Scope]
    """The variables of each factor."""
    cpts: tuple[int, ...] = ()
    sparse: frozenset[int] = frozenset()
    """As in `Program`."""
    varying: int = 0
    """How many of the factors, counted from the end, each case supplies for itself."""
    hidden: frozenset[int] = frozenset()
    """Variables whose likelihoods are all one and whose marginals are not read. Those take no
    steps, except in a program that chooses, where a backend may find a state by its likelihood."""


class Kind(IntEnum):
    """What a program yields besides the total."""

    TOTAL = auto()
    MARGINALS = auto()
    """The belief of each variable."""
    JOINT = auto()
    """One belief, over the goal's variables."""
    FACTOR_BELIEFS = auto()
    """The belief over each factor's scope."""
    GRADIENTS = auto()
    """The derivative of the total by each factor, or by the likelihoods of the goal's variables."""
    CALIBRATION = auto()
    """Each clique's belief, then each one's message to its parent, then each message back."""
    SAMPLE = auto()
    """Assignments drawn in proportion to their weights."""
    BEST = auto()
    """Assignments of greatest weight, in a semiring whose addition is max."""
    MARGINAL_MAP = auto()
    """Best states of the goal's variables, the rest summed. The tree must eliminate them last."""
    OPTIONS = auto()
    """The goal's variables are maximised, each in a clique of its own. For each one, the product
    over that clique just before its maximum is taken: what each of its states is worth."""
    MESSAGES = auto()
    """Each clique's message to its parent, after its reduction. The goal's variables are maximised,
    and not summed."""


class Goal(NamedTuple):
    """A question. With `log`, its tables are log weights and not probabilities."""

    kind: Kind
    variables: Scope = ()
    log: bool = False


_MAXIMISING = (Kind.MARGINAL_MAP, Kind.OPTIONS, Kind.MESSAGES)
_CHOOSING = (Kind.SAMPLE, Kind.BEST, Kind.MARGINAL_MAP)
_PRUNABLE = (Kind.TOTAL, Kind.MARGINALS, Kind.JOINT)


def lower(skeleton: Skeleton, goal: Goal, fixed: frozenset[int] = frozenset()) -> Program:
    """The program for `goal`.

    Every run of it must observe the variables in `fixed`, and the tree must be one for the
    scopes with those left out.
    """
    (tree, factors, cpts, sparse, varying, hidden), kind = skeleton, goal.kind
    hidden = frozenset() if kind in _CHOOSING else hidden - fixed
    written = _write(
        int(kind), goal.variables, tree.sizes, tree.cliques, tree.parents, tree.home, factors,
        fixed, hidden,
    )  # fmt: skip
    return Program.of(
        written,
        sizes=tree.sizes,
        inputs=range(len(factors) - varying, len(factors) + len(tree.sizes)),
        normalise=not goal.log,
        cpts=cpts if kind in _PRUNABLE else (),
        sparse=sparse,
        fixed=fixed,
    )


@compilable
def _write(
    kind: int,
    variables: Sequence[int],
    sizes: Sequence[int],
    cliques: Scopes,
    parents: Sequence[int],
    home: Sequence[int],
    factors: Scopes,
    fixed: Collection[int],
    hidden: Collection[int],
) -> Written:
    bits = colour(sizes, cliques, fixed, variables if kind == Kind.JOINT else [])
    builder = Builder(sizes, bits, factors)
    maximised = variables if kind in _MAXIMISING else []
    propagation = Propagation(builder, cliques, parents, home, maximised)
    propagation.assign(factors, fixed, hidden)
    propagation.collect()
    if kind in _CHOOSING:
        propagation.choose(Op.DRAW if kind == Kind.SAMPLE else Op.BEST, kind == Kind.MARGINAL_MAP)
    tables, layouts = _outputs(propagation, kind, variables, len(factors), hidden)
    return finish(builder, propagation.total, tables, layouts)


def _outputs(
    propagation: Propagation,
    kind: int,
    variables: Sequence[int],
    factors: int,
    hidden: Collection[int],
) -> tuple[list[int], Scopes]:
    """Write the steps that follow collect, and return the output tables and their scopes."""
    builder, tables = propagation.builder, []
    layouts: list[Sequence[int]] = []
    if kind == Kind.MARGINALS:
        tables, layouts = propagation.marginals(hidden), builder.scopes[factors : builder.one]
    elif kind == Kind.JOINT:
        tables.append(propagation.joint(variables))
        layouts.append(builder.axes(variables))
    elif kind == Kind.FACTOR_BELIEFS:
        tables = propagation.distribute(list(range(factors)), builder.masks[:factors])
        layouts = builder.scopes[:factors]
    elif kind == Kind.GRADIENTS:
        sources = [factors + variable for variable in variables]
        sources = sources if sources else list(range(factors))
        tables = propagation.distribute(sources, [COMPLEMENT] * len(sources))
        layouts = [builder.scopes[source] for source in sources]
    elif kind == Kind.OPTIONS:
        for variable in variables:
            home = propagation.home[variable]
            tables.append(propagation.product(home))
            layouts.append(builder.axes(sorted(propagation.cliques[home])))
    elif kind in (Kind.MESSAGES, Kind.CALIBRATION):
        tables = propagation.messages[: propagation.root]
        layouts = [builder.axes(scope) for scope in propagation.separators[: propagation.root]]
    if kind == Kind.CALIBRATION:
        scopes: list[Sequence[int]] = [
            builder.axes(sorted(clique)) for clique in propagation.cliques
        ]
        tables, layouts = propagation.calibrate(), scopes + layouts + layouts
    return tables, layouts


def finish(builder: Builder, total: int, tables: list[int], layouts: Scopes) -> Written:
    """All that `Program.of` takes, for outputs that lay out these tables over these scopes."""
    peak = most_alive(builder.steps, builder.entries, builder.one, total, tables)
    return (
        builder.scopes, builder.steps, tables, layouts, total,
        builder.entries, builder.products, builder.most_options, peak,
    )  # fmt: skip
