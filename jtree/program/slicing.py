"""Slicing: fixing a few variables, and running a smaller program once for each of their states."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from math import log, prod

from jtree.program.lowering import Goal, Kind, Skeleton, lower
from jtree.program.steps import Op, Program, Step
from jtree.structure import Tree, build_tree
from jtree.structure.tree import depth_first, positions

CHOICE_OF_SLICE = {Kind.SAMPLE: Op.DRAW, Kind.BEST: Op.BEST, Kind.MARGINAL_MAP: Op.BEST}

_ABOUT_THE_TREE = (Kind.CALIBRATION, Kind.OPTIONS, Kind.MESSAGES)
"""Their outputs belong to the cliques of one tree, which slicing would change."""

_NEGLIGIBLE_LOSS = 0.01
"""Among variables that add less than this share of work, the saving alone decides."""


def lower_slice(skeleton: Skeleton, goal: Goal, fixed: frozenset[int]) -> Program:
    """The program for one slice, with its steps in an order that holds few tables at once.

    If it chooses, its first choice chooses nothing: that one stands for the choice of a slice.
    """
    if goal.kind in _ABOUT_THE_TREE:
        return lower(skeleton, goal)
    scopes = [[v for v in scope if v not in fixed] for scope in skeleton.scopes]
    tree = by_branches(build_tree(skeleton.tree.sizes, scopes, skeleton.tree.order))
    program = lower(skeleton._replace(tree=tree), goal, fixed)
    if not (fixed and goal.kind in CHOICE_OF_SLICE):
        return program
    cut = len(program.steps) - program.choices
    choice = Step(program.one, program.one, program.one, CHOICE_OF_SLICE[goal.kind])
    return replace(program, steps=(*program.steps[:cut], choice, *program.steps[cut:]))


def sliceable(goal: Goal, variables: int) -> Container[int]:
    """The variables whose slices can be merged. Marginal MAP must sum inside each slice."""
    if goal.kind in _ABOUT_THE_TREE:
        return ()
    return frozenset(goal.variables) if goal.kind is Kind.MARGINAL_MAP else range(variables)


def next_to_fix(program: Program, candidates: Container[int]) -> int | None:
    """The variable that shrinks the large tables most, for the work that slicing on it repeats."""
    work: dict[int, int] = defaultdict(int)
    bulk: dict[int, int] = defaultdict(int)
    for step, products in zip(program.steps, program.products, strict=True):
        for variable in {*program.scopes[step.left], *program.scopes[step.right]} - program.fixed:
            work[variable] += products
            bulk[variable] += products**2
    all_bulk = sum(products**2 for products in program.products)

    def merit(variable: int) -> float:
        size = program.sizes[variable]
        inside = work[variable] / program.operations
        loss = log(inside + size * (1 - inside))
        saving = -log((all_bulk - bulk[variable] + bulk[variable] // size**2) / all_bulk)
        return saving / (loss + _NEGLIGIBLE_LOSS)

    return max((v for v in sorted(work) if v in candidates), key=merit, default=None)


def by_branches(tree: Tree) -> Tree:
    """The same tree, numbered so that each branch is finished before the next starts.

    The branch that takes the most memory beyond its message goes first (Sethi and Ullman 1970).
    """
    messages = [prod(tree.sizes[v] for v in separator) for separator in tree.separators]
    children: list[list[int]] = [[] for _ in range(len(tree.cliques) + 1)]
    peaks: list[int] = []
    for clique, parent in enumerate(tree.parents):
        children[clique].sort(key=lambda child: messages[child] - peaks[child])
        held = peak = 0
        for child in children[clique]:
            peak = max(peak, held + peaks[child])
            held += messages[child]
        peaks.append(max(peak, held + messages[clique]))
        children[parent].append(clique)
    beyond = [0 if up < 0 else peaks[c] - messages[c] for c, up in enumerate(tree.parents)]
    visits = depth_first(tree.parents, beyond)[::-1]
    number = [*positions(visits), -1]
    return replace(
        tree,
        cliques=tuple(tree.cliques[clique] for clique in visits),
        parents=tuple(number[tree.parents[clique]] for clique in visits),
        home=tuple(number[clique] for clique in tree.home),
    )
