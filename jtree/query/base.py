"""What every query of a compiled model starts from: the solver, and the model under `do`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.factors.checks import read_only
from jtree.limits import MAX_TABLE_ENTRIES
from jtree.models import BayesNet, Factor, FactorGraph, Model
from jtree.query.cliques import checked_model
from jtree.query.maxima import Maxima
from jtree.query.repeating import Repeater
from jtree.runtime.graph import Family
from jtree.runtime.options import Options
from jtree.runtime.solvers.families import solver_for
from jtree.runtime.solvers.revising import RevisedSolver
from jtree.runtime.solvers.solver import GraphSolver, Solver
from jtree.runtime.solvers.trees import small_tree

Interventions = Mapping[Any, Any] | None

_FEWEST_KEPT, _KEPT_ENTRIES = 32, 2**21
"""So many interventions are kept; or more, while their tables have no more entries than this."""


class Queries:
    """The base of each group of queries. `like` is a solver whose work can be reused."""

    def __init__(
        self,
        model: Model,
        options: Options,
        order: Iterable[Label] | None = None,
        like: Solver | None = None,
    ) -> None:
        self.solver = solver = solver_for(checked_model(model), options, order, like)
        """What the queries run on, with variables and states as numbers."""
        self._compiled_from, self.domain = model.copy(), solver.domain
        self._changes: dict[int, Factor] = {}
        """By position, the factors that have been replaced since."""
        self._encode, self._select = solver.encoder.encode, solver.domain.select
        self._repeat = Repeater(solver).answer
        self._interventions: dict[Any, Self] = {}
        self._set_by_do: frozenset[Label] = frozenset()

    def do(self, interventions: Mapping[Any, Any]) -> Self:
        """The compiled Bayes net in which each variable of `interventions` is set to its state.

        Unlike evidence, that says nothing about the variable's causes. The tree is reused, and
        the result is kept for the next query with the same `do=`.

        >>> from jtree.testing import garden
        >>> garden().do({"wet": "yes"}).marginals("rain").to_numpy().round(2)
        array([0.8, 0.2])
        """
        try:
            return self._interventions[tuple(interventions.items())]
        except (KeyError, TypeError, AttributeError):
            intervened = self._intervene(interventions)
        if len(self._interventions) >= self._kept_interventions:
            self._interventions = {}
        self._interventions[tuple(interventions.items())] = intervened
        return intervened

    def _intervene(self, interventions: Mapping[Any, Any]) -> Self:
        """Each CPT keeps its parents and ignores them, so that the programs stay the same."""
        if not hasattr(interventions, "items"):
            raise EvidenceError(f"do must be a mapping {{name: state}}, not {interventions!r}")
        intervenable(self._compiled_from)
        domain, changes = self.domain, {}
        variables = domain.variables(list(interventions.keys()))
        for variable, (_, state) in zip(variables, interventions.items(), strict=True):
            name, old = domain.names[variable], self.solver.factors[variable]
            is_whole = not (old.is_sparse or variable in self._untabled)
            scope = old.variables if is_whole else (name,)
            table = np.zeros(old.values.shape if is_whole else domain.sizes[variable])
            table.reshape(-1, domain.sizes[variable])[:, domain.state(variable, state)] = 1
            changes[variable] = Factor(scope, read_only(table), False, name)
        intervened = self._with_factors(changes)
        intervened._set_by_do = self._set_by_do.union([domain.names[v] for v in variables])
        return intervened

    @cached_property
    def _kept_interventions(self) -> int:
        """Each may come to hold tables as large as the tree's."""
        solver = self.solver.origin
        if not solver.has_tree:
            return _FEWEST_KEPT
        entries = solver.whole.engine.skeleton.tree.table_entries + 100 * len(solver.factors)
        return max(_FEWEST_KEPT, _KEPT_ENTRIES // (entries + 1000))

    def _with_factors(self, changes: dict[int, Factor]) -> Self:
        """The same queries with some factors replaced, by position. A CPT's is its child's."""
        # A new CPT may let an undefined row occur, which only compiling finds out.
        is_safe = not getattr(self._compiled_from, "undefined_rows", None)
        if not (is_safe and (solver := RevisedSolver.of(self.solver, changes))):
            return self._with_model(_changed(self._model, changes), self.solver)
        twin = object.__new__(type(self))
        twin.solver, twin._changes = solver, self._changes | changes
        twin._interventions, twin._set_by_do = {}, frozenset()
        twin._repeat = Repeater(solver).answer
        twin.domain, twin._encode, twin._select = self.domain, self._encode, self._select
        twin._compiled_from, twin._untabled = self._compiled_from, self._untabled
        return twin

    @cached_property
    def _model(self) -> Model:
        model = self._compiled_from
        return _changed(model, self._changes) if self._changes else model

    def _with_model(self, model: Model, like: Solver) -> Self:
        return type(self)(model, self.solver.options, like=like)

    @cached_property
    def _untabled(self) -> dict[int, Family]:
        """By child, the noisy families and gates that the solver does not hold as one table."""
        net, found = self._model, {}
        for child, cpt in enumerate(
            map(net.family, net.variables) if isinstance(net, BayesNet) else ()
        ):
            if (
                not isinstance(cpt, Factor)
                and cpt.variables != self.solver.factors[child].variables
            ):
                scope = tuple(map(self.domain.numbers.__getitem__, cpt.variables))
                found[child] = Family(scope, cpt.combination())
        return found

    @cached_property
    def _levels_are_settled(self) -> bool:
        """Whether the visible variables determine all others, which any semiring can then sum."""
        if not isinstance(self._compiled_from, BayesNet):
            return self.domain.visible == len(self.domain.names)
        return all(family.combination.is_deterministic for family in self._untabled.values())

    @cached_property
    def _maxima(self) -> Maxima:
        """Levels must be summed before the visible variables are maximised."""
        if not self._untabled and self._levels_are_settled:
            return Maxima(self.solver)
        from jtree.query.noisy.maxima import NoisyMaxima

        return NoisyMaxima(self._model, self.solver, self._levels_are_settled, self._in_full)

    @cached_property
    def _unchained(self) -> GraphSolver:
        """The solver in which every CPT is one table."""
        if self._untabled:
            assert isinstance(self._model, BayesNet)
            return GraphSolver(self._model.to_factor_graph(full_tables=True), self.solver.options)
        if not self._levels_are_settled:
            raise ModelError(
                "this query needs whole tables, and the factor graph holds a noisy-MAX as a chain; "
                "make it with to_factor_graph(full_tables=True)"
            )
        return self.solver.whole

    def _in_full(self, most: float, last: Collection[int] = ()) -> GraphSolver | None:
        """`_unchained`, if it has a tree of at `most` so many entries that ends with `last`."""
        if not self._untabled or self.solver.options.forced.chains:
            return None
        sizes = self.domain.sizes[: self.domain.visible]
        scopes = list(self.solver.scopes[: len(sizes)])
        for child, (scope, _) in self._untabled.items():
            if prod([sizes[variable] for variable in scope]) > min(most, MAX_TABLE_ENTRIES):
                return None
            scopes[child] = scope
        return self._unchained if small_tree(sizes, scopes, most, last) else None


def _changed(model: Model, changes: Mapping[int, Factor]) -> Model:
    result = model.copy()
    for position, factor in changes.items():
        if isinstance(result, BayesNet):
            result.set_family(factor)
        else:
            assert isinstance(result, FactorGraph)
            result.replace_factor(position, factor.values, factor.log)
    return result


def intervenable(model: Model) -> BayesNet:
    if not isinstance(model, BayesNet):
        raise ModelError(
            f"an intervention needs a BayesNet: a {type(model).__name__} does not say what causes "
            "what; to observe a state, pass it as evidence"
        )
    return model
