"""A table of numbers with labelled axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.display import Displayed, Sheet
from jtree.display.tables import MAX_REPR_ENTRIES, table_sheet
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, TooLargeError
from jtree.limits import MAX_AXES

if TYPE_CHECKING:
    import pandas as pd

MAX_DENSIFIED_ENTRIES = 2**22
"""A sparse table with more entries, zeros included, is not converted to a dense form."""


class Table(Displayed):
    """Numbers over some variables: `values` has one axis per variable, in the order listed.

    >>> table = Table(["rain"], [("no", "yes")], np.array([0.8, 0.2]))
    >>> table["yes"]
    0.2
    """

    __slots__ = ("states", "values", "variables")

    def __init__(
        self, variables: Sequence[Label], states: Sequence[Sequence[Label]], values: np.ndarray
    ) -> None:
        self.variables = tuple(variables)
        self.states = tuple(states)
        self.values = values

    @classmethod
    def over(cls, domain: Domain, scope: Sequence[int], values: np.ndarray) -> Table:
        """The table of flat `values` over some of a domain's variables, given by number."""
        shape = [domain.sizes[v] for v in scope if len(scope) <= MAX_AXES or domain.sizes[v] > 1]
        states = [domain.states[variable] for variable in scope]
        return cls([domain.names[variable] for variable in scope], states, values.reshape(shape))

    def __getitem__(self, key: Label | tuple[Label, ...]) -> float:
        """The entry at one state of each variable. A state is a label, never an index."""
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(self.variables):
            raise EvidenceError(f"give one state for each of {self.variables}, not {labels}")
        position = 0
        for variable, states, label in zip(self.variables, self.states, labels, strict=True):
            index = states.index(label) if label in states else LabelIndex(states).find(label)
            if index is None:
                raise EvidenceError(
                    f"{variable!r} has no state {label!r}; {nearest(label, states)}"
                )
            position = position * len(states) + index
        return float(self.values[np.unravel_index(position, self.values.shape)])

    __iter__ = None  # Without this, Python would iterate by asking for the states 0, 1, ...

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        mine, theirs = (
            (table.variables, list(map(tuple, table.states)), table.values.shape)
            for table in (self, other)
        )
        return mine == theirs and not (self.values != other.values).any()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._dense(), dtype=dtype, copy=copy)

    def to_dict(self) -> dict[Any, float]:
        """Entries by state; with several variables, by tuple of states."""
        values = self._dense().reshape(-1).tolist()
        keys = self.states[0] if len(self.states) == 1 else product(*self.states)
        return dict(zip(keys, values, strict=True))

    def to_pandas(self) -> pd.Series:
        """A Series with one index level per variable."""
        import pandas as pd

        values, index = self._dense().reshape(-1), None
        if len(self.variables) == 1:
            index = pd.Index(self.states[0], name=self.variables[0])
        elif self.variables:
            index = pd.MultiIndex.from_product(self.states, names=self.variables)
        return pd.Series(values, index=index)

    def plot(self, ax: Any = None) -> Any:
        """Draw bars for one variable, or a heat map for more, and return the matplotlib axes."""
        from jtree.display.charts import plot

        return plot(self, ax)

    def _sheet(self) -> Sheet:
        return table_sheet(self)

    def _dense(self) -> np.ndarray:
        values: Any = self.values
        if isinstance(values, np.ndarray):
            return values
        if values.size > MAX_DENSIFIED_ENTRIES:
            raise TooLargeError(
                f"this sparse table has {values.size:,} entries with its zeros, and the limit for "
                f"a dense copy is {MAX_DENSIFIED_ENTRIES:,}; read values.coords and values.data"
            )
        return values.todense()

    def __repr__(self) -> str:
        if self.values.size > MAX_REPR_ENTRIES:
            return f"<Table over {list(self.variables)}: {self.values.size:,} entries>"
        return f"Table({list(self.variables)}, {self.values!r})"
