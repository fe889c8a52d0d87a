"""Influence diagrams (Howard and Matheson 1984): Bayes nets with decisions and utilities."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from math import prod
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from jtree.display.outline import Outline
from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.factors.base import as_axes
from jtree.factors.checks import as_numbers, check_entries, in_shape, shaped
from jtree.factors.labelled import aligned
from jtree.factors.noisy import Family
from jtree.factors.states import checked_label
from jtree.floats import standard_arithmetic
from jtree.models.bayes import BayesNet
from jtree.models.directed import Change, DirectedModel
from jtree.models.editing import LogPrior, around, averaged
from jtree.models.functions import results_of
from jtree.table import Table


class Utility(NamedTuple):
    """Finite numbers of either sign: a read-only array with an axis for each parent."""

    parents: tuple[Label, ...]
    values: np.ndarray


class InfluenceDiagram(DirectedModel):
    """Chance variables, as in a `BayesNet`, with decisions and utilities. `jtree.solve` takes it.

    Decisions are among the `variables`, and utilities are not. Every edit applies to both.
    `name` is optional, and files keep it.

    >>> diagram = InfluenceDiagram()
    >>> diagram.add_variable("rain", ["no", "yes"])
    >>> diagram.add_cpt("rain", [0.8, 0.2])
    >>> diagram.add_decision("umbrella", ["leave", "take"])
    >>> diagram.add_utility("comfort", [[10, -20], [6, 4]], parents=["umbrella", "rain"])
    >>> diagram.utility("comfort")["leave", "yes"]
    -20.0
    """

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._decisions: dict[Label, tuple[Label, ...]] = {}
        self._utilities: dict[Label, Utility] = {}

    @property
    def decisions(self) -> Mapping[Label, tuple[Label, ...]]:
        """The parents of each decision, in the order added."""
        return MappingProxyType(self._decisions)

    @property
    def utilities(self) -> Mapping[Label, Utility]:
        """The `parents` and `values` of each utility, in the order added."""
        return MappingProxyType(self._utilities)

    def add_variable(self, name: Label, states: Any = None, **scale: Any) -> None:
        """Declare a chance variable, as in a `BayesNet`.

        It has a `name`, its `states`, and `bins` or `values` as its `scale`.

        >>> diagram = InfluenceDiagram()
        >>> diagram.add_variable("oil", ["dry", "wet"])
        >>> diagram.variables["oil"]
        ('dry', 'wet')
        """
        if checked_label(name, "a variable's name") in self._utilities:
            raise ModelError(f"{name!r} is already the name of a utility")
        super().add_variable(name, states, **scale)

    def add_decision(
        self,
        name: Label,
        states: int | Iterable[Label] | None = None,
        parents: Label | Iterable[Label] | None = (),
        **scale: Any,
    ) -> None:
        """Declare a decision.

        Args:
            name: A new name; or, with no `states`, a declared variable, which loses any CPT.
            states: The options, or a count k for 0..k-1.
            parents: What is known when the decision is taken.
            scale: `bins` or `values`, as in `add_variable`.

        >>> diagram = InfluenceDiagram()
        >>> diagram.add_decision("drill", ["no", "yes"])
        >>> diagram.variables["drill"]
        ('no', 'yes')
        """
        parents, owner = as_axes(parents), f"the decision {name!r}"
        if states is None and not scale:
            self.shape((*parents, name), owner)
        else:
            self.shape(parents, owner)
            self.add_variable(name, states, **scale)
        self._families.pop(name, None)
        self._undefined.pop(name, None)
        self._decisions[checked_label(name, "a name")], self._undefined_are_safe = parents, False
        self._note_arcs(parents, name)

    def add_utility(
        self, name: Label, table: Any, parents: Label | Iterable[Label] | None = ()
    ) -> None:
        """Add a utility, or replace the one of this name.

        Args:
            name: Its name, which no variable may have. All the utilities add up.
            table: Finite numbers: an array with an axis for each parent, or one number for each
                setting of the parents, a labelled table, or a mapping or function of their states.
            parents: Chance variables and decisions, in the order of the table's axes.

        >>> from jtree.testing import umbrella
        >>> diagram = umbrella()
        >>> diagram.add_utility("burden", [0, -5], ["umbrella"])
        >>> diagram.utility("burden")["take"]
        -5.0
        """
        name, parents = checked_label(name, "a utility's name"), as_axes(parents)
        if name in self._states:
            raise ModelError(f"{name!r} is already the name of a variable")
        owner = f"the utility {name!r}"
        shape = self.shape(parents, owner)
        if callable(table):
            table = results_of(table, parents, self._states, owner)
        values = as_numbers(aligned(table, parents, self._states, owner), owner)
        if values.shape == (prod(shape),):
            values = shaped(values, shape)
        if not np.isfinite(values).all():
            raise ModelError(f"{owner} holds {values[~np.isfinite(values)][0]}; it must be finite")
        self._utilities[name] = Utility(parents, shaped(in_shape(values, shape, owner), shape))
        self._note_arcs(parents, name)

    def utility(self, name: Label) -> Table:
        """The utility `name` as a table over its parents.

        >>> from jtree.testing import umbrella
        >>> umbrella().utility("comfort")["yes", "take"]
        70.0
        """
        self._check_node(name, "the request for a utility")
        if name not in self._utilities:
            raise ModelError(f"{name!r} is a variable, not a utility")
        return self._table(*self._utilities[name])

    def parents(self, name: Label) -> tuple[Label, ...]:
        """The parents of the chance variable, decision or utility `name`.

        >>> from jtree.testing import umbrella
        >>> umbrella().parents("umbrella")
        ('forecast',)
        """
        self._check_node(name, "the request for parents")
        return self._parents_so_far(name) if self._role(name) else super().parents(name)

    def family(self, name: Label) -> Family:
        self._check_node(name, "the request for a CPT")
        self._check_chance(name)
        return super().family(name)

    def set_family(self, family: Family, undefined: np.ndarray | None = None) -> None:
        self._check_chance(family.variables[-1])
        super().set_family(family, undefined)

    def to_bayes_net(self, policies: Mapping[Label, Table] | None = None) -> BayesNet:
        """The net of the chance variables and the decisions.

        Args:
            policies: For any decision, its CPT: a `Table` over what it depends on, and then
                itself. A decision with no policy is taken uniformly at random.

        >>> diagram = InfluenceDiagram()
        >>> diagram.add_decision("drill", ["no", "yes"])
        >>> diagram.to_bayes_net().cpt("drill")["yes"]
        0.5
        """
        net = BayesNet.over(self)
        for name, family in self._families.items():
            net.set_family(family, self._undefined.get(name))
        uniform = cache(lambda options: np.full(options, 1 / options))  # Quicker than the default.
        for name in self._decisions:
            net.add_cpt(name, uniform(len(self._states[name])))
        for name, table in (policies or {}).items():
            if name not in self._decisions:
                raise ModelError(f"{name!r} is not a decision, so it has no policy")
            net.add_cpt(name, table, [parent for parent in table.variables if parent != name])
        return net

    def to_factor_graph(self) -> NoReturn:
        raise ModelError(
            "an influence diagram has decisions to take: use jtree.solve (or the command "
            "`jtree solve`), and query the strategy's to_bayes_net()"
        )

    def outline(self) -> Outline:
        roles = {name: self._role(name) for name in [*self._decisions, *self._utilities]}
        return super().outline()._replace(roles=roles)

    _as_bayes_net = to_bayes_net

    def _role(self, name: Label) -> str:
        """Empty for a chance variable."""
        return "decision" if name in self._decisions else "utility" * (name in self._utilities)

    def _check_chance(self, name: Label) -> None:
        if role := self._role(name):
            raise ModelError(f"{name!r} is a {role}, so it has no CPT")

    def _nodes(self) -> Mapping[Label, object]:
        return ChainMap(self._utilities, self._states)  # type: ignore[arg-type]

    def _parents_so_far(self, name: Label) -> tuple[Label, ...]:
        if name in self._utilities:
            return self._utilities[name].parents
        return self._decisions.get(name) or super()._parents_so_far(name)

    def _add_parent(self, parent: Label, child: Label) -> None:
        parents = (*self._parents_so_far(child), parent)
        self._note_arcs([parent], child)
        if child in self._decisions:
            self._decisions[child] = parents
        elif child in self._utilities:
            check_entries(shape := self.shape(parents, "the arc"), f"the utility {child!r}")
            values = self._utilities[child].values.repeat(shape[-1])
            self._utilities[child] = Utility(parents, shaped(values, shape))
        else:
            super()._add_parent(parent, child)

    @standard_arithmetic()
    def _dropping_parent(self, parent: Label, child: Label, log_prior: LogPrior) -> Change:
        parents = self._parents_so_far(child)
        rest = tuple(name for name in parents if name != parent)
        if child in self._decisions:
            return lambda: self._decisions.update({child: rest})
        if child not in self._utilities:
            return super()._dropping_parent(parent, child, log_prior)
        shape = self.shape(parents, "the arc")
        blocks = around(self._utilities[child].values, shape, parents.index(parent))
        utility = Utility(rest, shaped(averaged(blocks, log_prior), self.shape(rest, "the arc")))
        return lambda: self._utilities.update({child: utility})

    def _rename(self, new: Callable[[Label], Label]) -> None:
        super()._rename(new)
        self._decisions = {new(d): tuple(map(new, known)) for d, known in self._decisions.items()}
        self._utilities = {
            new(name): Utility(tuple(map(new, parents)), values)
            for name, (parents, values) in self._utilities.items()
        }

    def _forget(self, name: Label) -> None:
        super()._forget(name)
        self._decisions.pop(name, None)
        self._utilities.pop(name, None)

    def __repr__(self) -> str:
        decisions = len(self._decisions)
        return (
            f"<InfluenceDiagram: {len(self._states) - decisions} chance variables, "
            f"{decisions} decisions, {len(self._utilities)} utilities>"
        )
