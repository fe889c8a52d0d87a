"""The strong junction tree (Jensen, Jensen and Dittmer 1994).

What is never seen is summed first, then the last decision is maximised, then what only it sees is
summed, and so on. The probability p does not depend on the decision that is being maximised, so the
largest weight is p times the largest expected utility.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import exp, prod

import numpy as np

from jtree.arrays import dense
from jtree.decisions.problem import NumberedDiagram
from jtree.decisions.relevance import Needs
from jtree.decisions.selectors import with_selectors
from jtree.domain.cases import Cases
from jtree.program import Goal, Kind
from jtree.program.steps import Scope
from jtree.runtime.engine import Engine
from jtree.runtime.graph import NumberedGraph
from jtree.structure import Effort, find_order
from jtree.structure.tree import eliminations

Choices = dict[int, np.ndarray]
"""For each open decision, the option in each setting of its needs, the last varying fastest."""

TIE = 1e-12
"""Options are equally good if they differ by this share of their worth. The first is then taken."""


@np.errstate(all="ignore")
def solve_in_order(problem: NumberedDiagram, needs: Needs) -> tuple[float, Choices]:
    """The greatest expected utility and its choices. `needs` lists the last decision first."""
    graph = problem.graph(variable for scope in needs.values() for variable in scope)
    # Weights cannot be negative, so each utility counts from its least value.
    utilities = [
        (scope, (values - least)[..., None])
        for (scope, values), least in zip(problem.utilities, problem.least_utilities, strict=True)
    ]
    order = partial(_staged_order, _stages(graph, needs))
    graph, tree, first, root = with_selectors(graph, utilities, order, problem.options.effort)

    engine = Engine(graph, problem.options, tree)
    goal = Goal(Kind.OPTIONS, (*needs, root), log=True)
    result = engine.runner(goal).run(Cases(np.full((1, len(graph.sizes)), -1, np.int32)))
    problem.check_possible(result.totals.item())
    program, values = engine.plan(goal).program, dense(result.values[0])
    layouts = [output.scope for output in program.outputs]
    ends = [0, *accumulate(map(program.size, layouts))]
    *tables, whole = [values[start:stop] for start, stop in pairwise(ends)]

    choices = {}
    for (decision, needed), scope, table in zip(needs.items(), layouts, tables, strict=False):
        worths = _worths(table.reshape(program.shape(scope)), scope, (*needed, decision), first)
        choices[decision] = np.empty(prod(shape := program.shape(needed)), np.intp)
        choices[decision].reshape(shape)[...] = _first_best(worths)
    return exp(whole[1] - whole[0]) + sum(problem.least_utilities), choices


def _first_best(logs: np.ndarray) -> np.ndarray:
    """Along the last axis. It is short, and numpy compares whole rows much sooner."""
    options = np.ascontiguousarray(logs.T)
    return (options >= options.max(axis=0) - TIE).argmax(axis=0).T


def _worths(logs: np.ndarray, scope: Scope, kept: Scope, first_selector: int) -> np.ndarray:
    """The log of p times the expected utility, summed down to axes that broadcast over `kept`."""
    if not scope or scope[-1] < first_selector:  # No utility depends on the decision.
        return np.zeros(1)
    logs, scope = logs[..., 1], scope[:-1]
    others = [axis for axis, variable in enumerate(scope) if variable not in kept]
    shape = [logs.shape[scope.index(v)] if v in scope else 1 for v in kept]
    logs = logs.transpose([*(scope.index(v) for v in kept if v in scope), *others])
    logs = logs.reshape(*shape, -1)
    if logs.shape[-1] == 1:
        return logs[..., 0]
    peak = logs.max(axis=(-2, -1), keepdims=True, initial=np.finfo(float).min)
    return np.log(np.exp(logs - peak).sum(axis=-1))


def _stages(graph: NumberedGraph, needs: Needs) -> list[list[int]]:
    """The groups of variables, in the order of their elimination.

    A chance variable counts as seen from the first decision that needs it, and else as never seen.
    """
    seen_at = {v: decision for decision, scope in needs.items() for v in scope if v not in needs}
    seen_by: dict[int | None, list[int]] = defaultdict(list)
    for variable in range(len(graph.sizes)):
        if variable not in needs:
            seen_by[seen_at.get(variable)].append(variable)
    return [seen_by[None], *(stage for d in needs for stage in ([d], seen_by[d]))]


def _staged_order(
    stages: list[list[int]], sizes: Sequence[int], scopes: Iterable[Scope], effort: Effort
) -> list[int]:
    """An order that keeps to the stages. Each is ordered on just the tables that it touches."""
    stage_of = {variable: index for index, stage in enumerate(stages) for variable in stage}
    buckets: list[list[Sequence[int]]] = [[] for _ in stages]

    def place(scope: Sequence[int]) -> None:
        if scope:
            buckets[min(map(stage_of.__getitem__, scope))].append(scope)

    for scope in scopes:
        place(scope)
    order: list[int] = []
    for stage, bucket in zip(stages, buckets, strict=True):
        variables = list(dict.fromkeys([*stage, *(v for scope in bucket for v in scope)]))
        local, count = {variable: i for i, variable in enumerate(variables)}, len(stage)
        tables = [tuple([local[variable] for variable in scope]) for scope in bucket]
        found: Sequence[int] = range(len(variables))
        if count > 1:
            found = find_order([sizes[v] for v in variables], tables, effort, last=found[count:])
        order += (variables[index] for index in found[:count])
        for _, (members, _) in zip(stage, eliminations(tables, found), strict=False):
            if len(members) > 1 and members[1] >= count:
                place([variables[found[step]] for step in members[1:]])
    return order
