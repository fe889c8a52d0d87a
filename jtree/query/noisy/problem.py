"""A query as a sequence of steps, each of which assigns or sums one variable."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from jtree.errors import TooLargeError
from jtree.query.noisy.factoring import Cause, Chain, Factoring, Tables
from jtree.runtime import costs
from jtree.runtime.solvers.trees import small_tree
from jtree.structure import find_tree
from jtree.structure.tree import bucket_tree, depth_first


@dataclass
class SearchStep:
    """A variable, the tables that it completes, and what must be remembered afterwards.

    Scopes name variables by their steps' positions.
    """

    variable: int
    size: int
    summed: bool
    outlook: np.ndarray | None = None
    """For a level in a chain: the child's log weight, by what the rest cause and by this level."""
    tables: Tables = field(default_factory=Tables)
    causes: list[Cause] = field(default_factory=list)
    searched: bool = True
    """False for a summed variable that no searched step needs. Its message stands in for it."""
    context: tuple[int, ...] = ()
    """The assigned variables that later steps depend on."""
    axes: tuple[int, ...] = ()
    """The summed variables that later steps depend on."""
    finished: list[int] = field(default_factory=list)
    """The families whose drive is complete here."""
    unfinished: list[int] = field(default_factory=list)


class SearchProblem:
    """Maximise some variables and sum the rest. `tree` eliminates the steps from last to first."""

    def __init__(self, parts: Factoring) -> None:
        # A first step of one state takes the scalars. Each link follows the parent that feeds it.
        groups = {-1: [SearchStep(-1, 1, False)]}
        groups |= {v: [SearchStep(v, parts.sizes[v], v not in parts.chosen)] for v in _order(parts)}
        for chain in parts.chains:
            _lay_chain(chain, parts, groups)
        self.steps = steps = [step for group in groups.values() for step in group]
        self.families = parts.families

        position = {step.variable: index for index, step in enumerate(steps)}.__getitem__
        for variables, logs in parts.tables.items():
            scope = tuple(map(position, variables))
            steps[max(scope, default=0)].tables[scope] = logs
        for cause in parts.causes:
            scope = tuple(map(position, cause.scope))
            steps[max(scope, default=0)].causes.append(cause._replace(scope=scope))
        scopes = [s for step in steps for s in (*step.tables, *(c.scope for c in step.causes))]
        self.tree = bucket_tree([step.size for step in steps], scopes, range(len(steps))[::-1])
        self._look_ahead()

    def _look_ahead(self) -> None:
        steps, needed, families = self.steps, set[int](), set[int]()
        for position, *separator in self.tree.cliques:
            step = steps[position]
            step.searched = not step.summed or position in needed
            if step.searched:
                step.context = tuple(sorted(v for v in needed if not steps[v].summed))
                step.axes = tuple(sorted(v for v in needed if steps[v].summed))
                step.unfinished = sorted(families)
                step.finished = sorted({cause.family for cause in step.causes} - families)
                families.update(step.finished)
                families -= {cause.family for cause in step.causes if cause.floor is None}
                needed = needed.union(separator) - {position}


def _order(parts: Factoring) -> list[int]:
    """The unobserved variables, down an elimination tree.

    Small branches go first, so that few variables have to be remembered at once; and of those the
    most doubtful, after which the bounds are tight. A bound lets each choice see the summed
    variables before it, so branches with nothing to choose, or with a chain's child, are put off.
    """
    sizes, chosen, free = parts.sizes, parts.chosen, parts.variables - parts.known.keys()
    scopes = [*parts.tables, *(cause.scope for cause in parts.causes)]
    tree = None if free <= chosen else small_tree(sizes, scopes, costs.BOUND_ENTRIES, chosen)
    tree = tree or find_tree(sizes, scopes, ceiling=costs.HUGE_TREE_ENTRIES)
    if tree is None:
        raise TooLargeError(
            "the variables to maximise are too closely tied for an exact answer; observe more of "
            "them, or choose fewer with marginal_map, such as the causes alone"
        )
    order = tree.order
    parents, children = (
        bucket_tree(sizes, scopes, order).parents,
        {c.scope[-1] for c in parts.chains},
    )
    doubt = _doubt(parts)
    below = [[v in children, v in chosen, 1, doubt[v]] for v in order]
    for (has_child, has_chosen, count, most), parent in zip(below, parents, strict=True):
        if parent >= 0:
            up = below[parent]
            up[:] = up[0] or has_child, up[1] or has_chosen, up[2] + count, max(up[3], most)
    turns = [
        (has_child, not has_chosen, count, -most) for has_child, has_chosen, count, most in below
    ]
    return [order[step] for step in depth_first(parents, turns) if order[step] in free]


def _doubt(parts: Factoring) -> list[float]:
    """How much each variable matters as a cause, over what leaving its best state costs."""
    strengths, margins = np.zeros(len(parts.sizes)), np.full(len(parts.sizes), 1e-9)
    for _, scope, drive, floor in parts.causes:
        if floor is not None:
            strengths[scope[0]] += np.exp(-drive).max() - np.exp(-drive).min()
    for scope, logs in parts.tables.items():
        if len(scope) == 1:
            second, first = sorted(logs[0, 0].tolist())[-2:]
            margins[scope] += first - second
    return np.nan_to_num(strengths / margins).tolist()


def _lay_chain(chain: Chain, parts: Factoring, groups: dict[int, list[SearchStep]]) -> None:
    """Add the links of a chain, with its parents taken in the order of the steps."""
    (*parents, child), combination, weights = chain
    place, levels = (
        {variable: index for index, variable in enumerate(groups)},
        len(combination.leak),
    )
    pairs = sorted(zip(parents, combination.effects, strict=True), key=lambda p: place.get(p[0], 0))
    parents, effects = [parent for parent, _ in pairs], [effect for _, effect in pairs]
    between = range(len(parts.sizes), len(parts.sizes) + len(parents) - 1)
    parts.sizes += [levels] * len(between)
    for link in combination._replace(effects=effects).chain((*parents, child), between):
        parts.add(tuple(map(int, link.variables)), link.log_values()[None, None])
    outlook = None if weights is None else weights[combination.operation]
    for parent, level in zip(parents, between, strict=False):
        groups.get(parent, groups[-1]).append(SearchStep(level, levels, True, outlook))
