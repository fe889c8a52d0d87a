"""What all models share: named variables with labelled states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from jtree.display.outline import NOTEBOOK_VARIABLES, Outline
from jtree.domain.labels import Label, as_scope, nearest, repeated
from jtree.domain.legend import Legend, state_titles
from jtree.domain.scales import Scale
from jtree.domain.variables import Domain
from jtree.errors import ModelError, TooLargeError
from jtree.factors.metadata import Entries, Metadata, copied
from jtree.factors.states import checked_label, counted_states, listed_states, renaming
from jtree.limits import MAX_TOTAL_STATES, MAX_VARIABLES
from jtree.table import Table

_COUNTS = (int, np.integer)


class Model:
    """The variables of a model. Subclasses add tables, and `to_factor_graph`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.source: Any = None
        """An immutable record of the file that the model came from, which `save` starts from."""
        self._states: dict[Label, tuple[Label, ...]] = {}
        # Variables declared by the same count share one tuple of labels.
        self._counted: dict[Any, tuple[Label, ...]] = {}
        self._total_states = 0
        self._scales: dict[Label, Scale] = {}
        self._metadata: Entries = {}

    @classmethod
    def over(cls, model: Model) -> Self:
        """A model with no tables yet, and the name, variables and metadata of `model`.

        >>> from jtree import BayesNet, MarkovNet
        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> MarkovNet.over(net)
        <MarkovNet: 1 variables, 0 factors>
        """
        new = cls(model.name)
        new.source = model.source
        new._states, new._total_states = dict(model._states), model._total_states
        new._scales = dict(model._scales)
        new._metadata = {
            name: copied(entry)
            for name, entry in model._metadata.items()
            if name is None or name in new._states
        }
        return new

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]:
        """The states of each variable, in declared order."""
        return MappingProxyType(self._states)

    @property
    def scales(self) -> Mapping[Label, Scale]:
        """The `bins` or `values` of each variable that has them."""
        return MappingProxyType(self._scales)

    @property
    def metadata(self) -> Metadata:
        """A dict for each variable, with its title, comment, position and so on."""
        return Metadata(self._nodes(), self._metadata)

    def add_variable(
        self,
        name: Label,
        states: int | Iterable[Label] | None = None,
        *,
        bins: Iterable[float] | None = None,
        values: Iterable[float] | None = None,
    ) -> None:
        """Declare a variable.

        Args:
            name: A str or an int.
            states: The labels, or a count k for 0..k-1. Bins and values can name their own.
            bins: The edges of a bin for each state. A number as evidence then finds its bin.
            values: A number for each state.

        >>> model = Model()
        >>> model.add_variable("age", bins=[0, 18, 65])
        >>> model.variables["age"]
        ('0 to 18', '18 to 65')
        """
        if type(name) is not str and type(name) is not int:
            name = checked_label(name, "a variable's name")
        if name in self._states:
            raise ModelError(f"variable {name!r} is declared twice")
        scale = None if bins is None and values is None else Scale.checked(name, bins, values)
        if not isinstance(states, _COUNTS):
            labels = listed_states(name, scale.labels() if states is None and scale else states)
        elif not (labels := self._counted.get(states, ())):
            labels = self._counted[states] = counted_states(name, int(states))
        total = self._total_states + len(labels)
        if total > MAX_TOTAL_STATES or len(self._states) >= MAX_VARIABLES:
            raise TooLargeError(
                f"variable {name!r} passes the limit of {MAX_VARIABLES:,} variables, or of "
                f"{MAX_TOTAL_STATES:,} states for all the variables together"
            )
        if scale is not None:
            if len(scale) != len(labels):
                kind = "values" if bins is None else "bins"
                raise ModelError(f"{name!r} has {len(labels)} states, but {len(scale)} {kind}")
            self._scales[name] = scale
        self._states[name], self._total_states = labels, total

    def add_variable_like(self, model: Model, name: Label, new_name: Label | None = None) -> None:
        """Declare the variable `name` of another `model`, with its bins or values and metadata.

        With `new_name`, it is declared under that name.

        >>> first, second = Model(), Model()
        >>> first.add_variable("dose", values=[0, 2.5])
        >>> second.add_variable_like(first, "dose", new_name="dose[1]")
        >>> second.scales["dose[1]"].values
        (0.0, 2.5)
        """
        model.shape((name,), "the request for a copy")
        new_name = name if new_name is None else new_name
        self.add_variable(new_name, model._states[name])
        if name in model._scales:
            self._scales[new_name] = model._scales[name]
        if model._metadata.get(name):
            self._metadata[new_name] = copied(model._metadata[name])

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Rename variables, all at once, so that two can swap. `names` is {old: new}.

        >>> model = Model()
        >>> model.add_variable("r", ["f", "t"])
        >>> model.rename({"r": "rain"})
        >>> model.rename_states("rain", {"f": "no", "t": "yes"})
        >>> dict(model.variables)
        {'rain': ('no', 'yes')}
        """
        new = renaming(names, self._nodes(), "variable")
        if self.source is not None:
            self.source = self.source.renamed(new)
        self._rename(lambda name: new.get(name, name))

    def rename_states(self, name: Label, states: Mapping[Label, Label]) -> None:
        """Rename states of the variable `name`. `states` is {old: new}, as in `rename`.

        >>> from jtree.testing import garden
        >>> net = garden().model.copy()
        >>> net.rename_states("hose", {"on": "running"})
        >>> net.variables["hose"]
        ('off', 'running')
        """
        self.shape((name,), "the request to rename states")
        old = self._states[name]
        new = renaming(states, dict.fromkeys(old), f"state of {name!r}")
        entry = self._metadata.get(name, {})
        if isinstance(entry.get("state_titles"), Mapping):
            entry["state_titles"] = list(state_titles(entry, old))
        self._states[name] = tuple([new.get(state, state) for state in old])

    def domain(self) -> Domain:
        """The variables and their states, numbered.

        >>> from jtree.testing import garden
        >>> garden().model.domain().numbers
        {'rain': 0, 'hose': 1, 'wet': 2}
        """
        return Domain(self._states, self._scales, self.metadata.filled())

    def to_factor_graph(self) -> Any:
        """The `FactorGraph` with the same weights. Later edits to either leave the other alone.

        >>> from jtree.testing import garden
        >>> len(garden().model.to_factor_graph().factors)
        3
        """
        raise NotImplementedError

    def copy(self) -> Self:
        """An independent copy. Tables are read-only, so the two share them.

        >>> from jtree.testing import garden
        >>> garden().model.copy().variables["hose"]
        ('off', 'on')
        """
        twin = object.__new__(type(self))
        for key, value in vars(self).items():
            setattr(twin, key, value if key == "source" else copy(value))
        twin._metadata = copied(self._metadata)
        return twin

    def outline(self) -> Outline:
        """What a picture of the model shows.

        >>> Model().outline().directed
        False
        """
        entries = self.metadata.filled()
        places = {name: entry["position"] for name, entry in entries.items() if "position" in entry}
        return Outline(list(self._nodes()), Legend.of(self._states, {}, entries), places)

    def _repr_svg_(self) -> str | None:
        from jtree.display.graphs import notebook_picture

        is_small = 0 < len(self._states) <= NOTEBOOK_VARIABLES
        return notebook_picture(self.outline()) if is_small else None

    def shape(self, scope: tuple[Label, ...], owner: str) -> tuple[int, ...]:
        """The state counts of `scope`, which must list declared variables once each.

        An error speaks of the scope as `owner`, such as "the CPT of 'rain'".

        >>> from jtree.testing import garden
        >>> garden().model.shape(("rain", "wet"), "my table")
        (2, 2)
        """
        try:
            shape = tuple([len(self._states[name]) for name in scope])
        except (KeyError, TypeError):
            for name in scope:
                _check_declared(name, self._states, owner)
            raise
        if len(set(scope)) < len(scope):
            raise ModelError(f"{owner} lists the variable {repeated(scope)!r} twice")
        return shape

    def _add_variables(self, names: Sequence[Label], states: tuple[Label, ...]) -> None:
        """Declare the first variables, given valid labels."""
        alike = dict.fromkeys(names, states)
        if len(alike) == len(names) <= min(MAX_VARIABLES, MAX_TOTAL_STATES // len(states)):
            self._states, self._total_states = alike, len(alike) * len(states)
            return
        for name in names:  # One of them fails, with its own message.
            self.add_variable(name, states)

    def _table(self, scope: tuple[Label, ...], values: Any) -> Table:
        """Numbers over some of the variables, as a table with their states and titles."""
        scales = {name: self._scales[name] for name in scope if name in self._scales}
        entries = {name: self._metadata[name] for name in scope if name in self._metadata}
        legend = Legend.of(self._states, scales, entries)
        return Table(scope, [self._states[name] for name in scope], values, legend)

    def _nodes(self) -> Mapping[Label, object]:
        """Everything that has a name, as keys."""
        return self._states

    def _check_node(self, name: Any, owner: str) -> None:
        _check_declared(name, self._nodes(), owner)

    def _rename(self, new: Callable[[Label], Label]) -> None:
        self._states = {new(name): states for name, states in self._states.items()}
        self._scales = {new(name): scale for name, scale in self._scales.items()}
        self._metadata = {
            name if name is None else new(name): entry for name, entry in self._metadata.items()
        }

    def _forget(self, name: Label) -> None:
        self._total_states -= len(self._states.pop(name, ()))
        self._scales.pop(name, None)
        self._metadata.pop(name, None)


def _check_declared(name: Any, known: Mapping[Label, object], owner: str) -> None:
    if not isinstance(name, str | int | np.integer) or name not in known:
        cause = f"{owner} names the undeclared variable {name!r}; {nearest(name, known)}"
        raise ModelError(cause) from None


def as_axes(names: Label | Iterable[Label] | None) -> tuple[Label, ...]:
    """As `as_scope`, for the variables of a table, whose order matters."""
    if type(names) is str or type(names) is int:
        return (names,)
    if isinstance(names, (set, frozenset)):
        raise ModelError(
            f"give {sorted(names, key=str)} as a list in the order of the table's axes, "
            "not as a set, which has no order"
        )
    return () if names is None else as_scope(names)


def as_label(value: object) -> Label:
    """A name from another library as a label: itself if it is a str or an int, else its text."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, str | int) else str(value)
