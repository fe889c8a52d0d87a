"""Lowering: from a clique tree and a question to the program that answers it."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import NamedTuple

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
_PRUNABLE = (Kind.TOTAL, Kind.MARGINALS, Kind.JOINT)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Lowering makes millions of tuples and no cycles; looking for cycles would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def lower(skeleton: Skeleton, goal: Goal, fixed: frozenset[int] = frozenset()) -> Program:
    """The program for `goal`.

    Every run of it must observe the variables in `fixed`, and the tree must be one for the
    scopes with those left out.
    """
    sizes = tuple(skeleton.tree.sizes)
    factors = skeleton.scopes
    maximise = frozenset(goal.variables if goal.kind in _MAXIMISING else ())
    propagation = Propagation(skeleton.tree, factors, fixed, maximise)
    outputs = [
        Output(table, axes(scope, sizes)) for table, scope in _finish(propagation, goal, factors)
    ]
    builder = propagation.builder
    return Program(
        sizes=sizes,
        scopes=tuple(builder.scopes),
        inputs=range(len(factors) - skeleton.varying, builder.one),
        steps=tuple(builder.steps),
        total=propagation.total,
        outputs=tuple(outputs),
        normalise=not goal.log,
        cpts=skeleton.cpts if goal.kind in _PRUNABLE else (),
        sparse=skeleton.sparse,
        fixed=fixed,
    )


def _finish(
    propagation: Propagation, goal: Goal, factors: tuple[Scope, ...]
) -> list[tuple[int, Scope]]:
    """Write the steps that follow collect, and return the output tables with their scopes."""
    match goal.kind:
        case Kind.MARGINALS:
            return [(table, (variable,)) for variable, table in enumerate(propagation.marginals())]
        case Kind.JOINT:
            return [(propagation.joint(frozenset(goal.variables)), goal.variables)]
        case Kind.GRADIENTS if goal.variables:
            tables = propagation.distribute([(len(factors) + v, None) for v in goal.variables])
            return [(table, (v,)) for table, v in zip(tables, goal.variables, strict=True)]
        case Kind.FACTOR_BELIEFS | Kind.GRADIENTS:
            requests = [
                (factor, frozenset(scope) if goal.kind is Kind.FACTOR_BELIEFS else None)
                for factor, scope in enumerate(factors)
            ]
            return list(zip(propagation.distribute(requests), factors, strict=True))
        case Kind.CALIBRATION:
            beliefs, upward, downward = propagation.calibrate()
            tree = propagation.tree
            scopes = [*(tuple(sorted(clique)) for clique in tree.cliques), *2 * separators(tree)]
            return list(zip([*beliefs, *upward, *downward], scopes, strict=True))
        case Kind.MESSAGES:
            return list(zip(propagation.messages, separators(propagation.tree), strict=False))
        case Kind.OPTIONS:
            cliques, homes = propagation.tree.cliques, propagation.tree.home
            return [
                (propagation.product(homes[v]), tuple(sorted(cliques[homes[v]])))
                for v in goal.variables
            ]
        case Kind.SAMPLE:
            propagation.choose(Op.DRAW)
        case Kind.BEST:
            propagation.choose(Op.BEST)
        case Kind.MARGINAL_MAP:
            propagation.choose(Op.BEST, only=Op.MAX)
    return []


def separators(tree: Tree) -> list[Scope]:
    """The variables that each clique shares with its parent."""
    return [
        tuple(sorted(set(clique).intersection(tree.cliques[parent] if parent >= 0 else ())))
        for clique, parent in zip(tree.cliques, tree.parents, strict=True)
    ]
