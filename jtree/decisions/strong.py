"""The strong junction tree (Jensen, Jensen and Dittmer 1994).

What is never seen is summed first, then the last decision is maximised, then what only it sees is
summed, and so on. The probability p does not depend on the decision that is being maximised, so the
largest weight is p times the largest expected utility.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from math import exp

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
    ends = [0, *accumulate(program.size(output.scope) for output in program.outputs)]
    *tables, whole = [values[start:stop] for start, stop in pairwise(ends)]

    alike = defaultdict[tuple[Scope, ...], dict[int, np.ndarray]](dict)
    choices = {}
    for (decision, needed), output, table in zip(
        needs.items(), program.outputs, tables, strict=False
    ):
        scope, kept = output.scope, (*needed, decision)
        if scope and scope[-1] >= first:
            axes = tuple([scope.index(v) if v in scope else -1 for v in kept])
            alike[program.shape(scope), axes, program.shape(needed)][decision] = table
        else:  # No utility depends on the decision.
            choices[decision] = np.zeros(program.size(needed), np.intp)
    for (shape, axes, settings), group in alike.items():
        logs = np.stack([table.reshape(shape)[..., 1] for table in group.values()])
        best = np.broadcast_to(_first_best(_worths(logs, axes)), (len(group), *settings))
        choices.update(zip(group, best.reshape(len(group), -1), strict=True))
    return exp(whole[1] - whole[0]) + sum(problem.least_utilities), choices


def _first_best(logs: np.ndarray) -> np.ndarray:
    """Along the last axis. It is short, and numpy compares whole rows much sooner."""
    options = np.ascontiguousarray(logs.T)
    return (options >= options.max(axis=0) - TIE).argmax(axis=0).T


def _worths(logs: np.ndarray, axes: Scope) -> np.ndarray:
    """Stacked log tables, each summed down to these axes of its own. -1 makes an axis of one."""
    kept = [0, *(axis + 1 for axis in axes if axis >= 0)]
    shape = [logs.shape[axis + 1] if axis >= 0 else 1 for axis in axes]
    logs = np.moveaxis(logs, kept, range(len(kept))).reshape(len(logs), *shape, -1)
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
        variables, count = list(dict.fromkeys(chain(stage, *bucket))), len(stage)
        if count < 2:
            order += stage
            place(variables[count:])
            continue
        local = {variable: i for i, variable in enumerate(variables)}
        tables = [tuple([local[variable] for variable in scope]) for scope in bucket]
        later = range(count, len(variables))
        found = find_order([sizes[v] for v in variables], tables, effort, last=later)
        order += (variables[index] for index in found[:count])
        for members, _ in islice(eliminations(tables, found), count):
            if len(members) > 1 and members[1] >= count:
                place([variables[found[step]] for step in members[1:]])
    return order
