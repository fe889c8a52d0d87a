"""The bridge between labels, which users see, and the integers that programs use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from jtree.domain.cells import UNOBSERVED, advice, state_of
from jtree.domain.labels import Auxiliary, Label, LabelIndex, as_scope, nearest, repeated
from jtree.domain.legend import Legend
from jtree.domain.scales import Scale
from jtree.errors import EvidenceError

Names = Label | Iterable[Label]


class Domain:
    """Numbers the variables of a factor graph: the `visible` ones first, then any auxiliary."""

    def __init__(
        self,
        variables: Mapping[Label, tuple[Label, ...]],
        scales: Mapping[Label, Scale] | None = None,
        metadata: Mapping[Label, Mapping[str, Any]] | None = None,
    ) -> None:
        shown, hidden = list(variables), []
        if Auxiliary in set(map(type, shown)):
            hidden = [name for name in shown if type(name) is Auxiliary]
            shown = [name for name in shown if type(name) is not Auxiliary]
        self.visible, self.names = len(shown), (*shown, *hidden)
        self.shown = LabelIndex(shown)
        """The index of the visible variables' names."""
        self.numbers = LabelIndex(self.names).exact if hidden else self.shown.exact
        self.states = [variables[name] for name in self.names] if hidden else [*variables.values()]
        self.legend = Legend.of(variables, scales or {}, metadata or {})
        self.scales = {self.numbers[name]: scale for name, scale in (scales or {}).items()}
        """The bins or values of the variables that have them, by number."""
        self.sizes = tuple(map(len, self.states))
        self.offsets = [0, *accumulate(self.sizes)]
        """Where each variable's states start, when all are laid end to end."""
        self._counting = np.arange(self.visible)
        self._all = range(self.visible), self._counting if len(shown) < len(variables) else None

    @cached_property
    def state_indexes(self) -> list[LabelIndex]:
        """One index per variable, shared among those with the same states."""
        shared = {id(states): states for states in self.states}
        indexes = {key: LabelIndex(states) for key, states in shared.items()}
        each = [indexes[id(states)] for states in self.states]
        for name, caption in self.legend.items():
            if name in self.numbers:
                index = LabelIndex(caption.states, caption.scale, caption.state_titles)
                each[self.numbers[name]] = index
        return each

    def variable(self, name: object) -> int:
        number = self.shown.find(name)
        if number is None:
            raise EvidenceError(f"unknown variable {name!r}; {nearest(name, self.shown.labels)}")
        return number

    def variables(self, names: Names) -> tuple[int, ...]:
        """The numbers of one name or several, none of which may repeat."""
        if isinstance(names, dict):
            raise EvidenceError("expected variable names; pass findings as evidence={name: state}")
        numbers = tuple([self.variable(name) for name in as_scope(names)])
        if len(set(numbers)) < len(numbers):
            twice = repeated([self.names[number] for number in numbers])
            raise EvidenceError(f"variable {twice!r} is listed twice")
        return numbers

    def select(self, names: Names | None) -> tuple[Sequence[int], np.ndarray | None]:
        """The numbers of some variables or of all that are visible, and the same as `wanted`."""
        if names is None:
            return self._all
        only = names[0] if type(names) is list and len(names) == 1 else names
        if type(only) in (str, int) and (number := self.shown.exact.get(only)) is not None:
            return (number,), self._counting[number : number + 1]
        numbers = self.variables(names)
        return numbers, np.array(numbers, np.int64)

    def state(self, variable: int, value: object, *, or_missing: bool = False) -> int:
        """The number of the state that a value spells; with `or_missing`, perhaps UNOBSERVED."""
        index = self.state_indexes[variable]
        state = state_of(index, value)
        if state >= 0 or (or_missing and state == UNOBSERVED):
            return state
        shown = value.item() if isinstance(value, np.number | np.str_) else value
        raise EvidenceError(
            f"{self.names[variable]!r} has no state {shown!r:.100}; {advice(index, value)}"
        )
