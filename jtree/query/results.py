"""What queries return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, overload

import numpy as np

from jtree.collector import collector_paused
from jtree.display import Displayed, Sheet
from jtree.display.tables import MAX_REPR_ENTRIES, MAX_ROWS, left_out, marginals_sheet, table_sheet
from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, TooLargeError
from jtree.table import Table


class _NotAsked(EvidenceError, KeyError):
    """A name that a result does not hold. As a KeyError, it lets `in` and `get` work."""

    __str__ = Exception.__str__


class Marginals(Displayed, Mapping[Label, Table]):
    """One table per variable, by name. The tables are views of one array.

    >>> from jtree.testing import garden
    >>> list(garden().marginals())
    ['rain', 'hose', 'wet']
    """

    __slots__ = ("_asked", "_domain", "_starts", "_values")

    def __init__(self, domain: Domain, asked: Sequence[int], values: np.ndarray) -> None:
        self._domain, self._asked, self._values = domain, asked, values
        self._starts: dict[int, int] | None = None

    def to_numpy(self) -> np.ndarray:
        """All the tables end to end, in order.

        >>> from jtree.testing import garden
        >>> garden().marginals(["rain", "hose"]).to_numpy().round(2).tolist()
        [0.8, 0.2, 0.7, 0.3]
        """
        return self._values

    @collector_paused
    def to_dict(self) -> dict[Label, dict[Label, float]]:
        """Plain dictionaries: {variable: {state: value}}.

        >>> from jtree.testing import garden
        >>> garden().marginals(["rain"], {"rain": "no"}).to_dict()
        {'rain': {'no': 1.0, 'yes': 0.0}}
        """
        values, names, states = iter(self._values.tolist()), self._domain.names, self._domain.states
        return {names[v]: dict(zip(states[v], values, strict=False)) for v in self._asked}

    def to_pandas(self) -> Any:
        """A Series indexed by (variable, state).

        >>> from jtree.testing import garden
        >>> garden().marginals().to_pandas()["rain"].round(2).to_dict()
        {'no': 0.8, 'yes': 0.2}
        """
        import pandas as pd

        names, states = self._domain.names, self._domain.states
        pairs = [(names[variable], state) for variable in self._asked for state in states[variable]]
        return pd.Series(
            self._values, pd.MultiIndex.from_tuples(pairs, names=["variable", "state"])
        )

    def __getitem__(self, name: Label) -> Table:
        domain = self._domain
        try:
            variable = domain.shown.exact[name]
            start = (self._starts or self._find_starts())[variable]
        except KeyError:
            raise _NotAsked(
                f"there is no marginal of {name!r} here; {nearest(name, self)}"
            ) from None
        states = domain.states[variable]
        return Table((name,), (states,), self._values[start : start + len(states)], domain.legend)

    def _find_starts(self) -> Sequence[int] | Mapping[int, int]:
        """Where each table starts, by the number of its variable."""
        domain, asked = self._domain, self._asked
        if asked == range(domain.visible):
            return domain.offsets
        starts = accumulate(map(domain.sizes.__getitem__, asked), initial=0)
        self._starts = dict(zip(asked, starts, strict=False))
        return self._starts

    def __iter__(self) -> Iterator[Label]:
        return map(self._domain.names.__getitem__, self._asked)

    def __len__(self) -> int:
        return len(self._asked)

    def _sheet(self) -> Sheet:
        return marginals_sheet(self)

    def __repr__(self) -> str:
        if len(self._values) > MAX_REPR_ENTRIES:
            return f"<Marginals: {len(self):,} variables>"
        return f"Marginals({self.to_dict()})"


class FactorTables(Sequence[Table]):
    """One table per factor, in the model's order. A CPT's is also found by its child's name.

    >>> from jtree.testing import garden
    >>> garden().factor_marginals()["wet"].variables
    ('rain', 'hose', 'wet')
    """

    __slots__ = ("_domain", "_scopes", "_starts", "_values")

    def __init__(
        self,
        domain: Domain,
        scopes: Sequence[tuple[int, ...]],
        starts: Sequence[int],
        values: np.ndarray,
    ) -> None:
        self._domain, self._scopes, self._starts, self._values = domain, scopes, starts, values

    def to_numpy(self) -> np.ndarray:
        """All the tables end to end, in order.

        >>> from jtree.testing import garden
        >>> garden().factor_marginals().to_numpy().shape
        (12,)
        """
        return self._values

    @overload
    def __getitem__(self, key: int | str) -> Table: ...
    @overload
    def __getitem__(self, key: slice) -> list[Table]: ...
    def __getitem__(self, key: int | str | slice) -> Table | list[Table]:
        if isinstance(key, slice):
            return [self[index] for index in range(len(self))[key]]
        return self._table(self._ending_in(key) if isinstance(key, str) else range(len(self))[key])

    def _table(self, index: int) -> Table:
        values = self._values[self._starts[index] : self._starts[index + 1]]
        return Table.over(self._domain, self._scopes[index], values)

    def _ending_in(self, name: str) -> int:
        last = [self._domain.names[scope[-1]] if scope else "" for scope in self._scopes]
        index = LabelIndex(last).find(name)
        if index is None or last.count(last[index]) > 1:
            raise _NotAsked(f"{name!r} is not the child of one table; {nearest(name, last)}")
        return index

    def __len__(self) -> int:
        return len(self._scopes)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, FactorTables) else NotImplemented

    def _sheets(self) -> list[Sheet]:
        """One sheet for each of the leading tables."""
        sheets, rows = [], 0
        with suppress(TooLargeError):
            for table in self:
                sheets.append(table_sheet(table))
                rows += len(sheets[-1].rows) + 2
                if rows >= MAX_ROWS:
                    break
        notes = left_out(len(sheets), len(self), "tables")
        return [*sheets, Sheet([], [], notes=notes)] if notes else sheets

    def __str__(self) -> str:
        return "\n\n".join(sheet.text() for sheet in self._sheets())

    def _repr_html_(self) -> str:
        tables = "".join(sheet.html() for sheet in self._sheets())
        return f'<div style="display:flex;flex-wrap:wrap;gap:1em 3em">{tables}</div>'

    def __repr__(self) -> str:
        if len(self._values) > MAX_REPR_ENTRIES:
            return f"<FactorTables: {len(self):,} tables>"
        return f"FactorTables({list(self)})"


@dataclass(frozen=True)
class Info(Displayed):
    """The size of a compiled model, and the cost of all its marginals with nothing observed."""

    variables: int
    factors: int
    cliques: int
    width: int
    table_entries: int
    operations: int
    peak_bytes: int
    backend: str

    def rows(self) -> list[tuple[str, str]]:
        """The report as (name, text) pairs."""
        return [
            (name.replace("_", " "), value if isinstance(value, str) else f"{value:,}")
            for name, value in vars(self).items()
        ]

    def _sheet(self) -> Sheet:
        return Sheet([], self.rows())
