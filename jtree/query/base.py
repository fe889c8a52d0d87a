"""What every query of a compiled model starts from: the solver, and the model under `do`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import EvidenceError, ModelError
from jtree.models import BayesNet, Factor, Model
from jtree.query.cliques import checked_model
from jtree.query.maxima import Maxima
from jtree.runtime.families import solver_for
from jtree.runtime.graph import Family
from jtree.runtime.options import Options
from jtree.runtime.solver import GraphSolver, Solver

Interventions = Mapping[Any, Any] | None

_KEPT_INTERVENTIONS = 32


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
        self._model, self.domain = model.copy(), solver.domain
        self._encode, self._select = solver.encoder.encode, solver.domain.select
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
        kept = list(self._interventions.items())[1 - _KEPT_INTERVENTIONS :]
        self._interventions = dict([*kept, (tuple(interventions.items()), intervened)])
        return intervened

    def _intervene(self, interventions: Mapping[Any, Any]) -> Self:
        """Each CPT keeps its parents and ignores them, so that the programs stay the same."""
        if not hasattr(interventions, "items"):
            raise EvidenceError(f"do must be a mapping {{name: state}}, not {interventions!r}")
        domain, net, factors = self.domain, intervenable(self._model).copy(), self.solver.factors
        variables = domain.variables(list(interventions.keys()))
        for variable, (_, state) in zip(variables, interventions.items(), strict=True):
            name, old = domain.names[variable], factors[variable]
            row = np.arange(domain.sizes[variable]) == domain.state(variable, state)
            if old.is_sparse or old.variables != net.family(name).variables:
                net.add_cpt(name, row)
            else:
                table = np.broadcast_to(row, old.values.shape).astype(np.float64, order="C")
                net.set_family(Factor(old.variables, table, child=name))
        intervened = self._with_model(net, self.solver)
        intervened._set_by_do = self._set_by_do | {domain.names[v] for v in variables}
        return intervened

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
        if not isinstance(self._model, BayesNet):
            return self.domain.visible == len(self.domain.names)
        return all(family.combination.is_deterministic for family in self._untabled.values())

    @cached_property
    def _maxima(self) -> Maxima:
        """Levels must be summed before the visible variables are maximised."""
        if not self._untabled and self._levels_are_settled:
            return Maxima(self.solver)
        from jtree.query.noisy import NoisyMaxima

        return NoisyMaxima(self._model, self.solver, self._levels_are_settled)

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


def intervenable(model: Model) -> BayesNet:
    if not isinstance(model, BayesNet):
        raise ModelError(
            f"an intervention needs a BayesNet: a {type(model).__name__} does not say what causes "
            "what; to observe a state, pass it as evidence"
        )
    return model


def as_count(value: object, name: str) -> int:
    if not (isinstance(value, int | np.integer) and value >= 0):
        raise EvidenceError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)
