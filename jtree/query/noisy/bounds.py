"""Upper bounds on what the remaining steps can add.

A family adds g(drive) = log(1 - exp(-drive)), which is concave. Replace g below some point by its
tangent there. The result is concave and no lower, so it is at most its value at the drive so far
plus what each further cause would add to the leak alone. That relaxation factorises, and bucket
elimination solves it. It is tight both where many weak causes add up to about the tangent point,
and where one strong cause passes it. Each search takes the lowest of many such relaxations.
"""

from __future__ import annotations

from math import prod

import numpy as np

from jtree.domain.cases import Cases
from jtree.factors.combination import log_chance
from jtree.models import Factor
from jtree.program import Goal, Kind
from jtree.program.steps import Scope
from jtree.query.noisy.allowance import Allowance
from jtree.query.noisy.factoring import Tables
from jtree.query.noisy.problem import SearchProblem
from jtree.runtime.engine import MAX, SUM, Engine
from jtree.runtime.graph import NumberedGraph

SATURATED = 40.0
"""A drive at which g, the `log_chance`, is zero to rounding."""


class Bounds:
    """The relaxations at tangent `points`, an array (families, cases, relaxations)."""

    def __init__(self, problem: SearchProblem, points: np.ndarray, allowance: Allowance) -> None:
        self._tangents = np.stack([points, log_chance(points), 1 / np.expm1(points)], axis=1)
        self.relaxations, steps, tables = points.shape[2], problem.steps, Tables()
        by_case, leaks = self._tangents.swapaxes(2, 3).copy(), dict[int, np.ndarray]()
        for step in steps:
            tables.update(step.tables)
            for family, scope, drive, floor in step.causes:
                # Transposed, the long axes come last, where numpy's loops are quick.
                logs = _relaxed(by_case[family], (drive if floor is None else floor + drive).T).T
                leak = leaks.setdefault(family, logs)  # It comes before the other causes.
                tables.put(scope, logs if floor is None else logs - leak[:, :, None])
        self.ahead: dict[int, Tables] = {}
        """For each searched step, the messages that all later ones send to it and earlier ones."""
        self.exact = [Tables(step.tables) for step in steps]
        """For each step, its own tables and the messages of those that are not searched."""
        waiting = Tables()
        for position, (scope, logs) in _messages(problem, tables, allowance).items():
            if steps[position].searched:
                self.ahead[position] = waiting
                waiting = Tables({s: table for s, table in waiting.items() if position not in s})
                waiting.put(scope, logs)
            else:
                self.exact[max(scope, default=0)].put(scope, logs[:, :1])

    def relaxed(self, family: int, cases: np.ndarray, drives: np.ndarray) -> np.ndarray:
        """(partials, relaxations): what stands in for g, given each partial's case and drive."""
        tangents = self._tangents[family]
        return _relaxed(tangents if tangents.shape[1] == 1 else tangents[:, cases], drives[:, None])


def _messages(
    problem: SearchProblem, tables: Tables, allowance: Allowance
) -> dict[int, tuple[Scope, np.ndarray]]:
    """The message of each step, last first. The program has a row for each case and relaxation."""
    tree, lead = problem.tree, np.broadcast_shapes(*{logs.shape[:2] for logs in tables.values()})
    allowance.held = 2 * prod(lead) * tree.table_entries
    allowance.spend(terms=allowance.held, numbers=allowance.held)
    shared = {
        s: Factor(s, t[0, 0, ...], log=True) for s, t in tables.items() if t.shape[:2] == (1, 1)
    }
    varying = {s: t.reshape(*t.shape[:2], -1) for s, t in tables.items() if s not in shared}
    # A lone variable's table is its likelihood. Another's could be multiplied in at a later step.
    tied = frozenset().union(*(scope for scope in tables if len(scope) > 1))
    lone = {s[0]: varying.pop(s) for s in list(varying) if len(s) == 1 and s[0] not in tied}
    likelihoods = [lone.get(variable, np.zeros(size)) for variable, size in enumerate(tree.sizes)]
    scopes, hidden = (*shared, *varying), frozenset(tree.order).difference(lone)
    graph = NumberedGraph(tree.sizes, scopes, [*shared.values()], len(varying), hidden=hidden)
    chosen = tuple(position for position, step in enumerate(problem.steps) if not step.summed)
    goal = Goal(Kind.MESSAGES, chosen if len(chosen) < len(tree.sizes) else (), log=True)
    runner = Engine(graph, allowance.options, tree).runner(goal, SUM if goal.variables else MAX)
    inputs = (np.broadcast_to(t, (*lead, t.shape[-1])) for t in [*varying.values(), *likelihoods])
    logs = np.concatenate([*inputs], axis=2).reshape(prod(lead), -1)
    unobserved = np.full((prod(lead), len(tree.sizes)), -1, np.int32)
    values, messages = np.asfortranarray(runner.run(Cases(unobserved, logs)).values), {}
    for position, scope in zip(tree.order, tree.separators, strict=True):
        shape = [tree.sizes[variable] for variable in scope]
        messages[position] = scope, values[:, : prod(shape)].reshape(*lead, *shape)
        values = values[:, prod(shape) :]
    return messages


def _relaxed(tangents: np.ndarray, drive: np.ndarray) -> np.ndarray:
    point, height, slope = tangents
    return np.maximum(log_chance(drive), height) - slope * np.maximum(point - drive, 0)


def ladder(families: int, count: int) -> np.ndarray:
    """Tangent points (families, 1, count) of every size, alike in all the families."""
    rungs = np.geomspace(SATURATED, 1e-3, count - count // 4)
    rungs = np.concatenate([rungs, np.geomspace(1e-4, 1e-12, count // 4)])
    return np.tile(rungs if families else rungs[:1], (families, 1, 1))


def points_near(drives: np.ndarray, count: int) -> np.ndarray:
    """Tangent points for proving that the best assignments so far, with these drives, are best.

    `drives` is (cases, families). Some points lie near those, at several distances; some mix the
    rungs of a ladder, for assignments unlike the best.
    """
    cases, families = drives.shape
    rungs = ladder(families, count // 4)
    if not families:
        return rungs
    random = np.random.default_rng(count)
    spread = np.geomspace(0.03, 2, count // 2)
    near = drives.T[..., None] * np.exp(spread * random.normal(size=(families, 1, len(spread))))
    near[..., 0] = drives.T
    # An infinite drive, as at the lowest level, suits any point. Those serve the other levels.
    near = np.where(near < np.inf, near, random.choice(rungs[0, 0, 1:6], (families, 1, count // 2)))
    mixed = np.where(random.random((families, 1, count // 4)) < 0.5, SATURATED, rungs / 2)
    parts = [
        np.broadcast_to(part, (families, cases, part.shape[2])) for part in (rungs, near, mixed)
    ]
    return np.concatenate(parts, axis=2).clip(1e-300, SATURATED)
