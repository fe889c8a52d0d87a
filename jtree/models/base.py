"""What all models share: named variables with labelled states."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from itertools import islice
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Label, as_scope, nearest, repeated
from jtree.domain.scales import Scale
from jtree.domain.variables import Domain
from jtree.errors import ModelError, TooLargeError
from jtree.limits import MAX_STATES, MAX_TOTAL_STATES, MAX_VARIABLES
from jtree.models.metadata import Entries, Metadata, copied


class Model:
    """The variables of a model. Subclasses add tables, and `to_factor_graph`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.source: Any = None
        """An immutable record of the file that the model came from, which `save` starts from."""
        self._states: dict[Label, tuple[Label, ...]] = {}
        # Variables declared by the same count share one tuple of labels.
        self._counted: dict[int, tuple[Label, ...]] = {}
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
        new._scales, new._metadata = dict(model._scales), copied(model._metadata)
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
        return Metadata(self._states, self._metadata)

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
        name = _label(name, "a variable's name")
        if name in self._states:
            raise ModelError(f"variable {name!r} is declared twice")
        if len(self._states) >= MAX_VARIABLES:
            raise TooLargeError(
                f"variable {name!r} passes the limit of {MAX_VARIABLES:,} variables"
            )
        scale = None if bins is None and values is None else Scale.checked(name, bins, values)
        if states is None and scale is not None:
            states = scale.labels()
        if not isinstance(states, (int, np.integer)):
            labels = _states(name, states)
        elif states in self._counted:
            labels = self._counted[int(states)]
        else:
            labels = self._counted[int(states)] = _counted_states(name, int(states))
        if self._total_states + len(labels) > MAX_TOTAL_STATES:
            raise TooLargeError(
                f"variable {name!r} passes the limit of {MAX_TOTAL_STATES:,} states "
                "for all the variables together"
            )
        if scale is not None:
            if len(scale) != len(labels):
                kind = "values" if bins is None else "bins"
                raise ModelError(f"{name!r} has {len(labels)} states, but {len(scale)} {kind}")
            self._scales[name] = scale
        self._total_states += len(labels)
        self._states[name] = labels

    def add_variable_like(self, model: Model, name: Label, new_name: Label | None = None) -> None:
        """Declare the variable `name` of another `model`, with its bins or values and metadata.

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

    def domain(self) -> Domain:
        """The variables and their states, numbered."""
        return Domain(self._states, self._scales)

    def to_factor_graph(self) -> Any:
        """The `FactorGraph` with the same weights. Later edits to either leave the other alone."""
        raise NotImplementedError

    def copy(self) -> Self:
        """An independent copy. Tables are read-only, so the two share them."""
        twin = copy(self)
        vars(twin).update({key: copy(value) for key, value in vars(self).items()})
        twin._metadata, twin.source = copied(self._metadata), self.source
        return twin

    def shape(self, scope: tuple[Label, ...], owner: str) -> tuple[int, ...]:
        """The state counts of `scope`, which must list declared variables once each.

        An error speaks of the scope as `owner`, such as "the CPT of 'rain'".
        """
        try:
            shape = tuple([len(self._states[name]) for name in scope])
        except (KeyError, TypeError):
            name = next(n for n in scope if not isinstance(n, str | int) or n not in self._states)
            raise ModelError(
                f"{owner} names the undeclared variable {name!r}; {nearest(name, self._states)}"
            ) from None
        if len(set(scope)) < len(scope):
            raise ModelError(f"{owner} lists the variable {repeated(scope)!r} twice")
        return shape

    _shape = shape


def as_axes(names: Label | Iterable[Label] | None) -> tuple[Label, ...]:
    """As `as_scope`, for the variables of a table, whose order matters."""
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


def _label(value: object, what: str) -> Label:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, (str, int)):
        raise ModelError(f"{what} must be a str or an int, not {value!r}")
    return value


def _counted_states(name: Label, count: int) -> tuple[Label, ...]:
    if count > MAX_STATES:
        raise TooLargeError(f"{name!r} has {count:,} states; the limit is {MAX_STATES:,}")
    if count < 1:
        raise ModelError(f"variable {name!r} needs at least one state")
    return tuple(range(count))


def _states(name: Label, states: Any) -> tuple[Label, ...]:
    if isinstance(states, (str, set, frozenset)) or not hasattr(states, "__iter__"):
        raise ModelError(f"give the states of {name!r} as a list or a count, not {states!r}")
    if type(states) is not list:
        states = list(islice(states, MAX_STATES + 1))
    if len(states) > MAX_STATES:
        raise TooLargeError(f"{name!r} has more states than the limit of {MAX_STATES:,}")
    labels = tuple([s if type(s) is str else _label(s, f"a state of {name!r}") for s in states])
    if len(set(labels)) < len(labels):
        raise ModelError(f"variable {name!r} lists the state {repeated(labels)!r} twice")
    if not labels:
        raise ModelError(f"variable {name!r} needs at least one state")
    return labels
