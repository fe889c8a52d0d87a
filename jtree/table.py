"""A table of numbers with labelled axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.display import Displayed, Sheet
from jtree.display.tables import MAX_REPR_ENTRIES, is_distribution, table_sheet
from jtree.domain.labels import Label, LabelIndex
from jtree.domain.legend import NO_LEGEND, Legend
from jtree.domain.scales import Scale, moments
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, TooLargeError
from jtree.limits import MAX_AXES

if TYPE_CHECKING:
    import pandas as pd

MAX_DENSIFIED_ENTRIES = 2**22
"""A sparse table with more entries, zeros included, is not converted to a dense form."""


class Table(Displayed):
    """Numbers over some variables: `values` has one axis per variable, in the order listed.

    Args:
        variables: Their names.
        states: The labels of each one's states.
        values: An array, dense or sparse.
        legend: The variables' titles, bins and values, which a model or a query supplies.

    >>> table = Table(["rain"], [("no", "yes")], np.array([0.8, 0.2]))
    >>> table["yes"]
    0.2
    """

    __slots__ = ("legend", "states", "values", "variables")

    def __init__(
        self,
        variables: Sequence[Label],
        states: Sequence[Sequence[Label]],
        values: np.ndarray,
        legend: Legend = NO_LEGEND,
    ) -> None:
        self.legend = legend
        self.variables = tuple(variables)
        self.states = tuple(states)
        self.values = values

    @classmethod
    def over(cls, domain: Domain, scope: Sequence[int], values: np.ndarray) -> Table:
        """The table of flat `values` over a `scope`: the numbers of some variables in a `domain`.

        >>> Table.over(Domain({"rain": ("no", "yes")}), [0], np.array([0.8, 0.2]))["yes"]
        0.2
        """
        names, states, shape = [], [], []
        for variable in scope:
            names.append(domain.names[variable])
            states.append(domain.states[variable])
            shape.append(domain.sizes[variable])
        if len(shape) > MAX_AXES:
            shape = [size for size in shape if size > 1]
        return cls(names, states, values.reshape(shape), domain.legend)

    def __getitem__(self, key: Label | tuple[Label, ...]) -> float:
        """The entry at one state of each variable. A state is a label, never an index.

        A number finds its bin, as it does in evidence.
        """
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(self.variables):
            raise EvidenceError(f"give one state for each of {self.variables}, not {labels}")
        position = 0
        for axis, states in enumerate(self.states):
            try:
                state = states.index(labels[axis])
            except ValueError:
                state = states.index(self._spelt(axis, labels[axis]))
            position = position * len(states) + state
        if type(values := self.values) is np.ndarray:
            return float(values.item(position))
        return float(values[np.unravel_index(position, values.shape)])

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
        """Entries by state; with several variables, by tuple of states.

        >>> Table(["rain"], [("no", "yes")], np.array([0.8, 0.2])).to_dict()
        {'no': 0.8, 'yes': 0.2}
        """
        values = self._dense().reshape(-1).tolist()
        keys = self.states[0] if len(self.states) == 1 else product(*self.states)
        return dict(zip(keys, values, strict=True))

    def to_pandas(self) -> pd.Series:
        """A Series with one index level per variable.

        >>> Table(["rain"], [("no", "yes")], np.array([0.8, 0.2])).to_pandas().idxmax()
        'no'
        """
        import pandas as pd

        values, index = self._dense().reshape(-1), None
        if len(self.variables) == 1:
            index = pd.Index(self.states[0], name=self.variables[0])
        elif self.variables:
            index = pd.MultiIndex.from_product(self.states, names=self.variables)
        return pd.Series(values, index=index)

    def ranked(self) -> Table:
        """The table of one variable, with its most probable state first. Ties keep their order.

        >>> Table(["sky"], [("clear", "cloud", "rain")], np.array([0.3, 0.5, 0.2])).ranked().states
        (('cloud', 'clear', 'rain'),)
        """
        values = self._of_one_variable("ranked")
        order = np.argsort(-values, kind="stable")
        states = tuple(map(self.states[0].__getitem__, order.tolist()))
        return Table(self.variables, [states], values[order], self.legend)

    def mean(self) -> float:
        """The mean of a posterior, by its bins, its values, or else labels that are numbers.

        Within a bin, the distribution is uniform.

        >>> die = Table(["die"], [(1, 2, 3, 4)], np.array([0.5, 0, 0, 0.5]))
        >>> die.mean(), die.std()
        (2.5, 1.5)
        """
        return self._moments("mean")[0]

    def std(self) -> float:
        """The standard deviation of a posterior, on the same scale as `mean`.

        >>> Table(["die"], [(1, 4)], np.array([0.5, 0.5])).std()
        1.5
        """
        return self._moments("std")[1]

    def plot(self, ax: Any = None) -> Any:
        """Draw bars for one variable, or a heat map for more, and return the matplotlib axes.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        >>> coin = Table(["coin"], [("heads", "tails")], np.array([0.4, 0.6]))
        >>> coin.plot().get_xlabel()
        'probability'
        """
        from jtree.display.charts import plot

        return plot(self, ax)

    def _sheet(self) -> Sheet:
        return table_sheet(self)

    def _index(self, variable: Label, states: Sequence[Label]) -> LabelIndex:
        """A variable's states in their declared order, with its bins or values."""
        caption = self.legend.get(variable)
        return LabelIndex(caption.states, caption.scale) if caption else LabelIndex(states)

    def _spelt(self, axis: int, value: object) -> Label:
        """The state that a value stands for, which is none of the labels."""
        name = self.variables[axis]
        index = self._index(name, self.states[axis])
        if (found := index.find(value)) is None:
            raise EvidenceError(f"{name!r} has no state {value!r}; {index.advice(value)}") from None
        return index.labels[found]

    def _of_one_variable(self, call: str) -> np.ndarray:
        if len(self.variables) != 1:
            raise EvidenceError(
                f"{call}() needs a table of one variable, not {list(self.variables)}"
            )
        return self._dense().reshape(-1)

    def _moments(self, call: str) -> tuple[float, float]:
        weights, name, states = self._of_one_variable(call), self.variables[0], self.states[0]
        if not is_distribution(weights):
            raise EvidenceError(f"{call}() needs probabilities that sum to 1 over {name!r}")
        index = self._index(name, states)
        try:
            scale = index.scale or Scale(values=tuple(map(float, index.labels)))
        except ValueError:
            raise EvidenceError(
                f"the states of {name!r} are not numbers; declare it with bins= or values="
            ) from None
        possible = np.flatnonzero(weights)
        bounds = scale.bounds[[index.exact[states[state]] for state in possible.tolist()]]
        if not (finite := np.isfinite(bounds).all(axis=1)).all():
            raise EvidenceError(
                f"{name!r} has no {call}: its state {states[possible[finite.argmin()]]!r} is "
                "possible and has no bound; give that bin a finite edge"
            )
        return moments(bounds, weights[possible])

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
