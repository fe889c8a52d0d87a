"""The dynamic Bayes net as users build it: the variables and CPTs of a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from jtree.display.outline import Outline
from jtree.domain.labels import Label
from jtree.domain.variables import Names
from jtree.errors import ModelError
from jtree.factors.base import as_axes
from jtree.factors.checks import check_entries, checked_distributions
from jtree.models import BayesNet, Factor, Model
from jtree.sequences.common import check_unrolled


class TemporalCpt(NamedTuple):
    """A CPT, whose axes are `previous`, then `parents`, then the child."""

    previous: tuple[Label, ...]
    parents: tuple[Label, ...]
    table: np.ndarray


class DynamicModel(Model):
    """Variables that repeat at each step, with arcs within a step and from the step before."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._families: dict[tuple[Label, bool], TemporalCpt] = {}
        """By child, and by whether the CPT is for the first step alone."""
        self._static: list[Label] = []

    @property
    def static(self) -> tuple[Label, ...]:
        """The variables that have one state for a whole sequence."""
        return tuple(self._static)

    def add_variable(
        self,
        name: Label,
        states: int | Iterable[Label] | None = None,
        *,
        static: bool = False,
        **scale: Any,
    ) -> None:
        """Declare a variable of every step, or with `static` one for a whole sequence.

        `name`, `states` and the `scale`, `bins` or `values`, are as in `BayesNet.add_variable`.

        >>> net = DynamicModel()
        >>> net.add_variable("climate", ["wet", "dry"], static=True)
        >>> net.static
        ('climate',)
        """
        super().add_variable(name, states, **scale)
        if static:
            self._static.append(next(reversed(self._states)))

    def add_cpt(
        self, name: Label, table: Any = None, parents: Names = (), previous: Names = ()
    ) -> None:
        """Set P(name | previous, parents), replacing any earlier CPT.

        Args:
            name: The child.
            table: Its axes are `previous`, then `parents`, then the child. By default, uniform.
            parents: Variables of the same step, or static ones.
            previous: Variables of the step before. A CPT with none serves the first step too.

        >>> net = DynamicModel()
        >>> net.add_variable("pump", ["ok", "worn"])
        >>> net.add_cpt("pump", [[0.9, 0.1], [0, 1]], previous=["pump"])
        >>> net.family("pump").previous
        ('pump',)
        """
        self._add(name, table, as_axes(parents), as_axes(previous), initial=False)

    def add_initial_cpt(self, name: Label, table: Any = None, parents: Names = ()) -> None:
        """Set P(name | parents) for the first step alone. `table` is as in `add_cpt`.

        >>> net = DynamicModel()
        >>> net.add_variable("pump", ["ok", "worn"])
        >>> net.add_initial_cpt("pump", [1, 0])
        >>> net.cpt("pump", initial=True).tolist()
        [1.0, 0.0]
        """
        self._add(name, table, as_axes(parents), (), initial=name not in self._static)

    def _add(self, name: Label, table: Any, parents: Any, previous: Any, initial: bool) -> None:
        owner = f"the {'initial ' * initial}CPT of {name!r}"
        shape = self.shape(previous, owner) + self.shape((*parents, name), owner)
        for parent in set(previous).intersection(self._static):
            raise ModelError(f"{parent!r} is static, so {owner} must list it in parents")
        if name in self._static and (previous or not set(parents).issubset(self._static)):
            raise ModelError(f"{name!r} is static, so its parents must be static too")
        if hasattr(table, "to_dict"):
            raise ModelError(
                f"{owner} is a labelled table, but a name could mean either step; give an array"
            )
        if table is None or hasattr(table, "todense"):
            check_entries(shape, owner)
            table = np.full(shape, 1 / shape[-1]) if table is None else table.todense()
        values = checked_distributions(table, shape, owner)
        self._families[name, initial] = TemporalCpt(previous, parents, values)

    @classmethod
    def from_slices(
        cls,
        initial: BayesNet,
        transition: BayesNet,
        previous: Mapping[Label, Label],
        **options: Any,
    ) -> Self:
        """The net whose first step is `initial`, and whose later steps follow `transition`.

        Args:
            initial: It gives the variables, with their bins and metadata.
            transition: It has the same variables, and some for the step before.
            previous: Maps each of those to its name in `initial`.
            options: The keywords of the constructor.

        >>> initial = BayesNet()
        >>> initial.add_variable("rain", 2)
        >>> initial.add_cpt("rain", [0.5, 0.5])
        >>> later = initial.copy()
        >>> later.add_variable("rained", 2)
        >>> later.add_cpt("rain", [[0.7, 0.3], [0.3, 0.7]], ["rained"])
        >>> DynamicModel.from_slices(initial, later, {"rained": "rain"}).family("rain").previous
        ('rain',)
        """
        net = cls(initial.name, **options)
        for name in initial.variables:
            net.add_variable_like(initial, name)
            entry = net.metadata.get(name, {})
            if "experience" in entry:
                entry["initial_experience"] = entry.pop("experience")
        for name, states in transition.variables.items():
            if net.variables.get(same := previous.get(name, name)) != states:
                raise ModelError(
                    f"{name!r} of the transition net needs a variable {same!r} with the states "
                    f"{states} in the initial net; `previous` names those of the step before"
                )
        for name in initial.variables:
            net.add_initial_cpt(name, initial.cpt(name).values, initial.parents(name))
            given = transition.parents(name)
            earlier = [parent for parent in given if parent in previous]
            within = [parent for parent in given if parent not in previous]
            axes = [*map(given.index, earlier + within), len(given)]
            table = transition.cpt(name).values.transpose(axes)
            net.add_cpt(name, table, within, [previous[parent] for parent in earlier])
        return net

    def family(self, name: Label, initial: bool = False) -> TemporalCpt:
        """The `previous`, `parents` and `table` of `name` in later steps, or in the `initial` one.

        >>> net = DynamicModel()
        >>> net.add_variable("coin", 2)
        >>> net.add_cpt("coin")
        >>> net.family("coin").previous
        ()
        """
        self.shape((name,), "the request for a CPT")
        if (name, initial) in self._families:
            return self._families[name, initial]
        if (name, False) not in self._families:
            raise ModelError(f"variable {name!r} has no CPT; give it one with add_cpt")
        if self._families[name, False].previous:
            raise ModelError(
                f"variable {name!r} depends on the step before, so it needs add_initial_cpt too"
            )
        return self._families[name, False]

    def cpt(self, name: Label, initial: bool = False) -> np.ndarray:
        """The table of `name` in later steps, or in the `initial` one.

        >>> net = DynamicModel()
        >>> net.add_variable("coin", 2)
        >>> net.add_cpt("coin")
        >>> net.cpt("coin").tolist()
        [0.5, 0.5]
        """
        return self.family(name, initial).table

    def unroll(self, length: int) -> BayesNet:
        """The Bayes net of `length` steps, in which `name` at step 3 is "name[3]".

        A static variable keeps its name.

        >>> net = DynamicModel()
        >>> net.add_variable("coin", 2)
        >>> net.add_cpt("coin")
        >>> list(net.unroll(2).variables)
        ['coin[0]', 'coin[1]']
        """
        static = set(self._static)
        repeated = [name for name in self._states if name not in static]
        check_unrolled(length, [len(self._states[name]) for name in repeated])
        net = BayesNet(self.name)

        def at(name: Label, step: int) -> Label:
            return name if name in static else f"{name}[{step}]"

        for step in range(length if repeated else min(length, 1)):
            for name in repeated if step else self._states:
                scale, entry = self._scales.get(name), self._metadata.get(name, {})
                numbers = {"bins": scale.bins, "values": scale.values} if scale else {}
                net.add_variable(child := at(name, step), self._states[name], **numbers)
                if title := entry.get("title"):
                    net.metadata[child]["title"] = title if name in static else f"{title} [{step}]"
                if "state_titles" in entry:
                    net.metadata[child]["state_titles"] = copy(entry["state_titles"])
                previous, parents, table = self.family(name, step == 0)
                given = [at(p, step - 1) for p in previous] + [at(p, step) for p in parents]
                net.set_family(Factor((*given, child), table, child=child))
        net.validate()
        return net

    def validate(self) -> None:
        """Raise `ModelError` if there is no variable, a CPT is missing or the arcs form a cycle.

        >>> net = DynamicModel()
        >>> net.add_variable("coin", 2)
        >>> net.add_cpt("coin")
        >>> net.validate()
        """
        if not self._states:
            raise ModelError("the net has no variables; declare some with add_variable")
        self.unroll(2)

    def to_factor_graph(self) -> Any:
        raise ModelError(
            "a dynamic net has no fixed size; use its own queries and fit, or unroll(steps)"
        )

    def outline(self) -> Outline:
        # One step, with the variables of the step before that it depends on.
        before = {p: f"{p}[t-1]" for family in self._families.values() for p in family.previous}
        picture = Model.over(self)
        for name, earlier in before.items():
            picture.add_variable(earlier, self._states[name])
            if title := self._metadata.get(name, {}).get("title"):
                picture.metadata[earlier]["title"] = f"{title} [t-1]"
        parents: dict[Label, dict[Label, None]] = {name: {} for name in picture.variables}
        for (name, _), family in self._families.items():
            parents[name] |= dict.fromkeys([*(before[p] for p in family.previous), *family.parents])
        scopes = [(*given, name) for name, given in parents.items()]
        return picture.outline()._replace(scopes=scopes, directed=True)

    def _rename(self, new: Callable[[Label], Label]) -> None:
        super()._rename(new)
        self._static = list(map(new, self._static))
        self._families = {
            (new(name), initial): TemporalCpt(
                tuple(map(new, previous)), tuple(map(new, parents)), table
            )
            for (name, initial), (previous, parents, table) in self._families.items()
        }
