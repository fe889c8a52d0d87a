"""Variable elimination, with the cost of each step."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from jtree.domain.evidence import Evidence
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import ModelError
from jtree.models import Model
from jtree.query.cliques import factor_graph
from jtree.query.posteriors import joint
from jtree.runtime.options import Options
from jtree.runtime.solver import Solver
from jtree.structure import find_order
from jtree.structure.tree import eliminations
from jtree.table import Table


class EliminationStep(NamedTuple):
    """Summing one variable out of a product over `scope`, which has `size` entries to add."""

    variable: Label
    scope: tuple[Label, ...]
    size: int


@dataclass(frozen=True)
class Elimination:
    """The weights that are left, unnormalised, and the steps that led to them."""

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
    steps = []
    for variable, (members, _) in zip(summed, eliminations(scopes, whole), strict=False):
        scope = sorted(whole[member] for member in members)
        names = tuple(domain.names[v] for v in scope)
        size = prod(domain.sizes[v] for v in scope)
        steps.append(EliminationStep(domain.names[variable], names, size))

    solver = Solver(graph, Options(once=True), [domain.names[variable] for variable in whole])
    logs = joint(solver, kept, solver.encoder.encode(evidence, likelihood), log=True)
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp(logs.values) if kept else np.asarray(np.exp(logs.values))
    return Elimination(Table(logs.variables, logs.states, weights), logs, tuple(steps))
