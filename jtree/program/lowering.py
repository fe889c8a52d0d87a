"""Lowering: from a clique tree and a question to the program that answers it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from jtree.collector import collector_paused
from jtree.program.passing import Propagation, axes
from jtree.program.steps import Op, Output, Program, Scope
from jtree.structure import Tree


class Skeleton(NamedTuple):
    """A factor graph without its numbers, and a clique tree for it."""

    tree: Tree
    scopes: tuple[Scope, ...]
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
    over that clique just before its maximum is taken."""
    MESSAGES = auto()
    """Each clique's message to its parent. The goal's variables are maximised, and not summed."""


class Goal(NamedTuple):
    """A question. With `log`, its tables are log weights and not probabilities."""

    kind: Kind
    variables: Scope = ()
    log: bool = False


_MAXIMISING = (Kind.MARGINAL_MAP, Kind.OPTIONS, Kind.MESSAGES)
_CHOOSING = (Kind.SAMPLE, Kind.BEST, Kind.MARGINAL_MAP)
_PRUNABLE = (Kind.TOTAL, Kind.MARGINALS, Kind.JOINT)


@collector_paused
def lower(skeleton: Skeleton, goal: Goal, fixed: frozenset[int] = frozenset()) -> Program:
    """The program for `goal`.

    Every run of it must observe the variables in `fixed`, and the tree must be one for the
    scopes with those left out.
    """
    sizes, factors = skeleton.tree.sizes, skeleton.scopes
    maximise = frozenset(goal.variables if goal.kind in _MAXIMISING else ())
    hidden = frozenset() if goal.kind in _CHOOSING else skeleton.hidden - fixed
    propagation = Propagation(skeleton.tree, factors, fixed, maximise, hidden)
    tables, scopes = _finish(propagation, goal, factors)
    if 1 in sizes:
        scopes = [axes(scope, sizes) for scope in scopes]
    return propagation.builder.program(
        inputs=range(len(factors) - skeleton.varying, propagation.builder.one),
        total=propagation.total,
        outputs=tuple(map(Output._make, zip(tables, scopes, strict=True))),
        normalise=not goal.log,
        cpts=skeleton.cpts if goal.kind in _PRUNABLE else (),
        sparse=skeleton.sparse,
    )


def _finish(
    propagation: Propagation, goal: Goal, factors: tuple[Scope, ...]
) -> tuple[list[int], Sequence[Scope]]:
    """Write the steps that follow collect, and return the output tables and their scopes."""
    tree = propagation.tree
    match goal.kind:
        case Kind.MARGINALS:
            return propagation.marginals(), propagation.likelihoods
        case Kind.JOINT:
            return [propagation.joint(frozenset(goal.variables))], [tuple(goal.variables)]
        case Kind.GRADIENTS if goal.variables:
            tables = propagation.distribute([(len(factors) + v, None) for v in goal.variables])
            return tables, [(variable,) for variable in goal.variables]
        case Kind.FACTOR_BELIEFS | Kind.GRADIENTS:
            requests = [
                (factor, tuple(sorted(scope)) if goal.kind is Kind.FACTOR_BELIEFS else None)
                for factor, scope in enumerate(factors)
            ]
            return propagation.distribute(requests), factors
        case Kind.CALIBRATION:
            beliefs, upward, downward = propagation.calibrate()
            cliques = [tuple(sorted(clique)) for clique in tree.cliques]
            return [*beliefs, *upward, *downward], [*cliques, *2 * tree.separators]
        case Kind.MESSAGES:
            return propagation.messages[:-1], tree.separators
        case Kind.OPTIONS:
            homes = [tree.home[variable] for variable in goal.variables]
            cliques = [tuple(sorted(tree.cliques[home])) for home in homes]
            return [propagation.product(home) for home in homes], cliques
        case Kind.SAMPLE:
            propagation.choose(Op.DRAW)
        case Kind.BEST:
            propagation.choose(Op.BEST)
        case Kind.MARGINAL_MAP:
            propagation.choose(Op.BEST, only=Op.MAX)
    return [], []
