"""Variable elimination, with the cost of each step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.domain.cases import Cases
from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import ModelError
from jtree.models import FactorGraph, Model
from jtree.query.cliques import factor_graph
from jtree.query.posteriors import joint
from jtree.runtime.options import Options
from jtree.runtime.solvers.solver import GraphSolver
from jtree.structure import find_order
from jtree.structure.tree import eliminations
from jtree.table import Table


class _Sum(NamedTuple):
    variable: Label
    scope: tuple[Label, ...]
    size: int


class EliminationStep(_Sum):
    """Summing `variable` out of a product over `scope`, which has `size` entries to add."""

    compute: Callable[[], Table]

    @cached_property
    def log_table(self) -> Table:
        """The logarithms of `table`."""
        return self.compute()

    @property
    def table(self) -> Table:
        """The new factor over the rest of `scope`. A finding enters when its variable is summed."""
        return _weights(self.log_table)


@dataclass(frozen=True)
class Elimination:
    """The weights that are left, unnormalised, and the steps that led to them.

    >>> from jtree.testing import garden
    >>> [step.variable for step in eliminate(garden().model, ["hose", "rain"], ["wet"]).steps]
    ['hose', 'rain']
    """

    table: Table
    log_table: Table
    """The logarithms of `table`, which hold even where it leaves float64's range."""
    steps: tuple[EliminationStep, ...]

    @property
    def cost(self) -> int:
        """The additions in all steps."""
        return sum(step.size for step in self.steps)


def eliminate(
    model: Model,
    order: Names | None = None,
    keep: Names | None = None,
    *,
    evidence: Evidence = None,
    likelihood: Evidence = None,
) -> Elimination:
    """Sum variables out of a model in `order`, leaving a table over `keep`.

    Without `keep`, whatever `order` leaves out is kept. Without `order`, a good one is found.

    >>> from jtree.testing import garden
    >>> done = eliminate(garden().model, ["hose", "rain"])
    >>> done.steps[0].table.variables, done.table.values.round(3)
    (('rain', 'wet'), array([0.613, 0.387]))
    """
    graph = factor_graph(model)
    domain = graph.domain()
    scopes, everything = graph.scopes(domain), range(len(domain.names))
    kept = () if keep is None else domain.variables(keep)
    if order is None:
        summed = find_order(domain.sizes, scopes, last=kept)[: len(everything) - len(kept)]
    else:
        summed = [variable for variable in domain.variables(order) if variable not in kept]
        left = sorted(set(everything[: domain.visible]).difference(summed, kept))
        if keep is None:
            kept = tuple(left)
        elif left:
            raise ModelError(f"{domain.names[left[0]]!r} is in neither order nor keep")
        summed += everything[domain.visible :]
    whole = [*summed, *kept]
    solver = GraphSolver(graph, Options(once=True), [domain.names[variable] for variable in whole])
    case, steps = solver.encoder.encode(evidence, likelihood), []
    for variable, (members, _) in zip(summed, eliminations(scopes, whole), strict=False):
        scope = sorted(whole[member] for member in members)
        names = tuple(domain.names[v] for v in scope)
        size = prod(domain.sizes[v] for v in scope)
        steps.append(step := EliminationStep(domain.names[variable], names, size))
        step.compute = partial(_intermediate, graph, whole, len(steps), case)
    logs = joint(solver, kept, case, log=True)
    return Elimination(_weights(logs), logs, tuple(steps))


def _intermediate(graph: FactorGraph, order: list[int], count: int, case: Cases) -> Table:
    """The log table after `count` steps: the sum over all the factors that the last one took in."""
    domain = graph.domain()
    scopes = graph.scopes(domain)
    cliques = [members for members, _ in islice(eliminations(scopes, order), count)]
    inside = {count - 1}
    for step in reversed(range(count - 1)):
        if len(cliques[step]) > 1 and cliques[step][1] in inside:
            inside.add(step)
    summed, kept = {order[step] for step in inside}, sorted(order[m] for m in cliques[-1][1:])
    factors = [f for f, scope in zip(graph.factors, scopes, strict=True) if summed & set(scope)]
    names = [domain.names[variable] for variable in order]
    solver = GraphSolver(FactorGraph.over(graph, factors), Options(once=True), names)
    findings = {v: logs for v, logs in solver.encoder.findings(case).items() if v in summed}
    own = solver.encoder.case(findings)
    own.states[0, list(set(order).difference(summed, kept))] = 0
    return joint(solver, tuple(kept), own, log=True)


@np.errstate(over="ignore", under="ignore")
def _weights(logs: Table) -> Table:
    weights = np.exp(logs.values)
    return Table(logs.variables, logs.states, weights if logs.variables else np.asarray(weights))
