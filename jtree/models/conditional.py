"""The ways to give a variable its conditional probability table (CPT), and to read it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.domain.labels import Label, LabelIndex
from jtree.errors import ModelError
from jtree.factors.base import Model, as_axes
from jtree.factors.checks import check_entries, checked_distributions, fill_zero_rows
from jtree.factors.factor import Factor, small_factor
from jtree.factors.labelled import aligned_rows
from jtree.factors.noisy import Family, Gate, NoisyMax
from jtree.factors.states import checked_label
from jtree.factors.tabulating import setting
from jtree.models.functions import outcome, results_of, states_for
from jtree.models.presence import level_order, present_states
from jtree.table import Table


class ConditionalModel(Model):
    """Variables with a CPT each. A new CPT replaces the one before it."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name)
        self._families: dict[Label, Family] = {}
        self._undefined: dict[Label, np.ndarray] = {}
        self._undefined_are_safe = True
        """False until `validate` has found that no undefined row can occur."""
        self._children: dict[Label, set[Label]] | None = None
        """Made when first needed. It may list former children too, so copies can share its sets."""

    def add_cpt(
        self,
        name: Label,
        table: Any = None,
        parents: Label | Iterable[Label] | None = (),
        log: bool = False,
        *,
        allow_undefined: bool = False,
    ) -> None:
        """Set P(name | parents). Rows within 2% of summing to one are normalised.

        Args:
            name: The child.
            table: An array with an axis for each parent and then the child; or a row for each
                setting of the parents, the last changing fastest; or a mapping from the parents'
                states to rows; or a `Table`, Series or DataFrame, which is aligned by its labels.
                With no table the rows are uniform, ready for `fit`.
            parents: In the order of the table's axes.
            log: Whether the table holds log probabilities, which can be smaller than a float64.
            allow_undefined: Whether a row of zeros, or one that is masked or left out, is taken as
                undefined. `validate` then makes sure that its parents' states cannot occur.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("rain", ["no", "yes"])
        >>> net.add_variable("wet", ["no", "yes"])
        >>> net.add_cpt("wet", {"no": [0.9, 0.1], "yes": {"yes": 1}}, parents=["rain"])
        >>> net.cpt("wet").values.tolist()
        [[0.9, 0.1], [0.0, 1.0]]
        """
        scope = (*parents, name) if type(parents) is list else (*as_axes(parents), name)
        if factor := small_factor(table, scope, self._states, log, name):
            return self.set_family(factor)
        return self.set_family(*self._checked(scope, table, log, allow_undefined))

    def checked_cpt(self, scope: tuple[Label, ...], table: Any, log: bool) -> Factor:
        """The factor that `add_cpt` would add for `table` and `log`. `scope` ends in the child.

        >>> from jtree.testing import garden
        >>> garden().model.checked_cpt(("rain",), {"yes": 1}, log=False).values.tolist()
        [0.0, 1.0]
        """
        factor = small_factor(table, scope, self._states, log, scope[-1])
        return factor or self._checked(scope, table, log, False)[0]

    def _checked(
        self, scope: tuple[Label, ...], table: Any, log: bool, allow_undefined: bool
    ) -> tuple[Factor, np.ndarray | None]:
        """A CPT, and its undefined rows."""
        name, undefined = scope[-1], None
        owner = f"the CPT of {name!r}"
        shape = self.shape(scope, owner)
        if table is None:
            check_entries(shape, owner)
            entry = -np.log(shape[-1]) if log else 1 / shape[-1]
            table = np.broadcast_to(entry, [size for size in shape if size > 1])
        table = aligned_rows(table, scope, self._states, owner, log, allow_undefined)
        if allow_undefined:
            table, undefined = fill_zero_rows(table, shape, owner, log)
        values = checked_distributions(table, shape, owner, log, [self._states[v] for v in scope])
        return Factor(scope, values, bool(log), name), undefined

    def add_function(
        self, name: Label, function: Callable[..., Any], parents: Label | Iterable[Label] = ()
    ) -> None:
        """Make `name` a deterministic function of its parents.

        Args:
            name: The child. If it is not declared yet, its states are the function's results,
                with floats rounded to 12 digits.
            function: Takes a state of each parent and returns a state. A number finds its bin.
            parents: In the order of the function's arguments.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("a", [1, 2])
        >>> net.add_variable("b", [1, 2])
        >>> net.add_function("total", lambda a, b: a + b, ["a", "b"])
        >>> net.variables["total"], net.cpt("total")[2, 1, 3]
        ((2, 3, 4), 1.0)
        """
        name = checked_label(name, "a variable's name")
        parents, owner, child = as_axes(parents), f"the function of {name!r}", Model()
        self.shape((*parents, name) if name in self._states else parents, owner)
        results = results_of(function, parents, self._states, owner)
        if name in self._states:
            child.add_variable_like(self, name)
        else:
            states, values = states_for(results, owner)
            child.add_variable(name, states, values=values)
        index = LabelIndex(child.variables[name], child.scales.get(name))
        check_entries([len(results), len(index.labels)], owner)
        table = np.zeros((len(results), len(index.labels)))
        for row, result in enumerate(results):
            if (state := outcome(result, index)) is None:
                raise ModelError(
                    f"{owner} returns {result!r} for {setting(row, parents, self._states)}, "
                    f"which is no state of {name!r}; {index.advice(result)}"
                )
            table[row, state] = 1
        if name not in self._states:
            self.add_variable_like(child, name)
        self.add_cpt(name, table, parents)
        self.metadata[name]["deterministic"] = True

    def add_noisy_or(
        self, name: Label, parents: Mapping[Label, float], leak: float = 0.0, present: Any = None
    ) -> None:
        """Make each present parent cause `name` with its own probability, independently.

        Args:
            name: The child. It and its parents have two states each.
            parents: {parent: the probability that it alone causes the child}.
            leak: The probability that the child is present when no parent is.
            present: The state that means present, or a mapping by variable. By default it is
                "yes", "true", "present" or 1 beside its opposite, and otherwise the second state.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("flu", ["yes", "no"])
        >>> net.add_variable("fever", ["high", "normal"])
        >>> net.add_noisy_or("fever", {"flu": 0.75}, present={"fever": "high"})
        >>> net.cpt("fever")["yes", "high"]
        0.75
        """
        owner = f"the noisy-OR of {name!r}"
        if not hasattr(parents, "items"):
            raise ModelError(f"give the parents in {owner} as a mapping {{parent: probability}}")
        causes, chances = zip(*parents.items(), ("leak", leak), strict=True)
        *causing, caused = self._present((*causes[:-1], name), present, owner)
        for cause, chance in zip(causes, chances, strict=True):
            if not _is_probability(chance):
                raise ModelError(f"{owner} gives {cause!r} the probability {chance!r}, not in 0..1")
        tables = np.zeros((len(chances), 2, 2))
        tables[range(len(chances)), [*causing, 0], caused] = chances
        tables[..., 1 - caused] = 1 - tables[..., caused]
        tables.setflags(write=False)
        levels = (1 - caused, caused)
        self.set_family(NoisyMax(name, causes[:-1], tuple(tables[:-1]), tables[-1, 0], levels))

    def add_noisy_max(
        self,
        name: Label,
        parents: Mapping[Label, Any],
        leak: Any = None,
        levels: Sequence[Label] | None = None,
    ) -> None:
        """Make `name` the highest of the levels that its parents cause independently.

        Args:
            name: The child.
            parents: {parent: what it would cause alone}, each a CPT of the child given that parent.
            leak: The distribution that is caused by nothing. By default, the lowest level.
            levels: The child's states from lowest to highest. By default they are in declared
                order, but "yes", "true", "present" or 1 is above its opposite.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> net.add_variable("flu", ["no", "yes"])
        >>> net.add_variable("fever", ["none", "mild", "high"])
        >>> net.add_noisy_max("fever", {"flu": [[1, 0, 0], [0.25, 0.25, 0.5]]})
        >>> net.cpt("fever")["yes", "high"]
        0.5
        """
        owner = f"the noisy-MAX of {name!r}"
        if not hasattr(parents, "items"):
            raise ModelError(f"give the parents in {owner} as a mapping {{parent: table}}")
        size = self.shape((*parents, name), owner)[-1]
        order = level_order(self._states[name], levels, owner)
        if leak is None:
            leak = [float(state == order[0]) for state in range(size)]
        effects = tuple(
            self._dense_rows(table, (parent, name), f"the effect of {parent!r} in {owner}")
            for parent, table in parents.items()
        )
        leak = self._dense_rows(leak, (name,), f"the leak of {owner}")
        self.set_family(NoisyMax(name, tuple(parents), effects, leak, order))

    def add_gate(
        self, name: Label, kind: str | int, parents: Label | Iterable[Label], present: Any = None
    ) -> None:
        """Make `name` present exactly when enough of its parents are, however many they are.

        Args:
            name: The child. It and its parents have two states each.
            kind: "or", "and", or a number k for "at least k".
            parents: The gate's inputs.
            present: As in `add_noisy_or`.

        >>> from jtree import BayesNet
        >>> net = BayesNet()
        >>> for name in "pump", "spare", "outage":
        ...     net.add_variable(name, ["ok", "failed"])
        >>> net.add_gate("outage", "and", ["pump", "spare"])
        >>> net.cpt("outage")["failed", "ok", "failed"]
        0.0
        """
        scope = (*as_axes(parents), name)
        self.set_family(Gate.of(kind, scope, self._present(scope, present, f"the gate {name!r}")))

    def set_family(self, family: Family, undefined: np.ndarray | None = None) -> None:
        """Set a CPT that needs no checking: a `family`, with the mask of its `undefined` rows.

        >>> from jtree.testing import garden
        >>> garden().model.set_family(garden().model.family("wet"))
        """
        name = family.variables[-1]
        if (old := self._families.get(name)) and old.variables != family.variables:
            entry = self._metadata.get(name, {})
            if np.ndim(entry.get("experience", 0)):  # It counted the rows of another table.
                del entry["experience"]
        self._families[name], self._undefined_are_safe = family, False
        if self._children is not None:
            self._note_arcs(family.variables[:-1], name)
        if undefined is not None and undefined.any():
            self._undefined[name] = undefined
        elif self._undefined:
            self._undefined.pop(name, None)

    @property
    def undefined_rows(self) -> Mapping[Label, np.ndarray]:
        """For each CPT with undefined rows, a flat mask of them. `cpt` shows them as uniform."""
        return MappingProxyType(self._undefined)

    def family(self, name: Label) -> Family:
        """The CPT of the variable `name` as it was given: a `Factor`, a noisy-MAX or a gate.

        >>> from jtree.testing import garden
        >>> garden().model.family("wet").variables
        ('rain', 'hose', 'wet')
        """
        try:
            return self._families[name]
        except (KeyError, TypeError):
            self.shape((name,), "the request for a CPT")
            raise ModelError(
                f"variable {name!r} has no CPT; give it one with add_cpt, "
                "which needs no table if the net is to be fitted"
            ) from None

    def parents(self, name: Label) -> tuple[Label, ...]:
        """The parents of `name`, in the order of its table's axes.

        >>> from jtree.testing import garden
        >>> garden().model.parents("wet")
        ('rain', 'hose')
        """
        return self.family(name).variables[:-1]

    def cpt(self, name: Label) -> Table:
        """P(name | parents) as a full table, the child's axis last.

        >>> from jtree.testing import garden
        >>> garden().model.cpt("rain")["yes"]
        0.2
        """
        family = self.family(name)
        factor = family if isinstance(family, Factor) else family.full_factor()
        return self._table(factor.variables, factor.weights())

    def _note_arcs(self, parents: Iterable[Label], child: Label) -> None:
        if self._children is not None:
            for parent in parents:
                self._children.setdefault(parent, set()).add(child)

    def _present(self, scope: tuple[Label, ...], present: Any, owner: str) -> list[int]:
        self.shape(scope, owner)
        return present_states({name: self._states[name] for name in scope}, present, owner)

    def _dense_rows(
        self, table: Any, scope: tuple[Label, ...], owner: str, log: bool = False
    ) -> np.ndarray:
        """Checked distributions over the last variable of `scope`."""
        if factor := small_factor(table, scope, self._states, log, scope[-1]):
            return factor.values
        table = aligned_rows(table, scope, self._states, owner, log)
        labels = [self._states[name] for name in scope]
        return dense(checked_distributions(table, self.shape(scope, owner), owner, log, labels))


def _is_probability(value: Any) -> bool:
    try:
        return np.ndim(value) == 0 and bool(0 <= value <= 1)
    except TypeError:
        return False
