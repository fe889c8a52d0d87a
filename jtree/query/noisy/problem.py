"""A query as a sequence of steps, each of which assigns or sums one variable."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from jtree.domain.cases import Cases
from jtree.models import Model
from jtree.query.noisy.factoring import Cause, Chain, Factoring
from jtree.query.noisy.ordering import depth_first_order
from jtree.query.noisy.tables import LogTable, eliminate, product
from jtree.runtime.engine import Engine


@dataclass
class Step:
    """A variable, the tables that it completes, and what must be remembered afterwards.

    Scopes name variables by their steps' positions.
    """

    variable: int
    size: int
    summed: bool
    outlook: np.ndarray | None = None
    """For a level in a chain: the child's log weight, by what the rest cause and by this level."""
    factors: list[LogTable] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    context: tuple[int, ...] = ()
    """The assigned variables that later steps depend on."""
    axes: tuple[int, ...] = ()
    """The summed variables that later steps depend on."""
    finished: list[int] = field(default_factory=list)
    """The families whose drive is complete here."""
    unfinished: list[int] = field(default_factory=list)


class Problem:
    """Maximise some variables and sum the rest, for cases that differ in their likelihoods only."""

    def __init__(self, model: Model, engine: Engine, cases: Cases, chosen: Collection[int]) -> None:
        parts = Factoring(model, engine, cases, chosen)
        self.cases = 1 if cases.log_weights is None else len(cases.log_weights)
        self.families = parts.families
        self.observed = np.maximum(cases.states[0], 0)
        order = depth_first_order(parts)
        # A first step of one state takes the scalars. Each link follows the parent that feeds it.
        groups = {-1: [Step(-1, 1, False, factors=[LogTable((), np.zeros((1, 1)))])]}
        groups |= {v: [Step(v, parts.sizes[v], v not in parts.chosen)] for v in order}
        for chain in parts.chains:
            _lay_chain(chain, parts, groups)
        self.steps = dict(enumerate(step for group in groups.values() for step in group))
        """By position, in order."""

        position = {step.variable: index for index, step in self.steps.items()}
        for factor in parts.factors:
            factor = factor.renamed(position)
            self._last_of(factor).factors.append(factor)
        for family, drive, floor in parts.causes:
            cause = Cause(family, drive.renamed(position), floor and floor.renamed(position))
            self._last_of(cause.drive).causes.append(cause)
        self._look_ahead()

    def _last_of(self, table: LogTable) -> Step:
        return self.steps[max(table.scope, default=0)]

    def _look_ahead(self) -> None:
        """Note what each step must remember. A summed variable that none needs is eliminated."""
        steps, needed, families = self.steps, set[int](), set[int]()
        for position, step in reversed(list(steps.items())):
            if step.summed and position not in needed:
                message = eliminate(steps.pop(position).factors, summed=True)
                self._last_of(message).factors.append(message)
                continue
            step.factors = [product(step.factors)] if step.factors else []
            step.context = tuple(sorted(v for v in needed if not steps[v].summed))
            step.axes = tuple(sorted(v for v in needed if steps[v].summed))
            step.unfinished = sorted(families)
            step.finished = sorted({cause.family for cause in step.causes} - families)
            families.update(step.finished)
            families -= {cause.family for cause in step.causes if cause.floor is None}
            for table in (*step.factors, *(cause.drive for cause in step.causes)):
                needed.update(table.scope)
            needed.discard(position)


def _lay_chain(chain: Chain, parts: Factoring, groups: dict[int, list[Step]]) -> None:
    """Add the links of a chain, with its parents taken in the order of the steps."""
    family, parents, child, weights = chain
    place = {variable: index for index, variable in enumerate(groups)}
    order = sorted(range(len(parents)), key=lambda index: place.get(parents[index], 0))
    between = range(len(parts.sizes), len(parts.sizes) + len(parents) - 1)
    parts.sizes += [len(family.leak)] * len(between)
    numbered = family._replace(
        child=child,
        parents=tuple(parents[index] for index in order),
        effects=tuple(family.effects[index] for index in order),
    )
    for link in numbered.combination().chain(numbered.variables, between):
        parts.factors.append(parts.table(list(map(int, link.variables)), link.log_values()))
    outlook = (
        None if weights is None else weights[list(family.levels)][family.combination().operation]
    )
    for index, level in zip(order, between, strict=False):
        groups.get(parents[index], groups[-1]).append(Step(level, len(family.leak), True, outlook))
