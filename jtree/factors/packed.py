"""The factors of a graph, with the small ones packed end to end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from jtree.collector import collector_paused
from jtree.domain.labels import Label
from jtree.factors.checks import read_only
from jtree.factors.costs import FEW_ENTRIES
from jtree.factors.factor import Factor, new_factor
from jtree.rows import Rows

Shape = tuple[int, ...]


class FactorList(Sequence[Factor]):
    """Factors in order.

    A `Factor` and its array take five times the memory of a small table's entries, and longer to
    make than a query spends on them. So a table that is `pack`ed becomes one only when some
    factor is asked for. The other members answer for all the factors, and make none.
    """

    __slots__ = ("_bytes", "_interned", "_made", "_shapes", "logs", "scopes")

    def __init__(self, factors: Iterable[Factor] = ()) -> None:
        self._made = made = list(factors)
        """The leading factors. All the others are packed."""
        self.scopes = [factor.variables for factor in made]
        """The variables of each factor."""
        self.logs = bytearray([bool(factor.log) for factor in made])
        """For each factor, whether it holds log weights."""
        self._shapes: list[Shape] = []
        self._bytes = bytearray()
        self._interned: dict[Shape, Shape] = {}

    @classmethod
    def of(cls, factors: Sequence[Factor]) -> FactorList:
        return factors if type(factors) is cls else cls(factors)

    def append(self, factor: Factor) -> None:
        self._unpacked().append(factor)
        self.scopes.append(factor.variables)
        self.logs.append(bool(factor.log))

    def replace(self, index: int, factor: Factor) -> None:
        """Put another factor over the same variables at a position."""
        self._unpacked()[index], self.logs[index] = factor, bool(factor.log)
        self._shapes, self._bytes = [], bytearray()

    def pack(self, scope: tuple[Label, ...], table: np.ndarray, log: bool) -> None:
        """Append a small, checked float64 table."""
        shape = table.shape
        self.scopes.append(scope)
        self.logs.append(log)
        self._shapes.append(self._interned.setdefault(shape, shape))
        self._bytes += table.tobytes()

    def pack_all(self, scopes: Sequence[tuple[Label, ...]], tables: np.ndarray, log: bool) -> None:
        """As `pack`, for each table along the first axis. Large ones stay where they are."""
        if prod(tables.shape[1:]) > FEW_ENTRIES:
            for scope, table in zip(scopes, read_only(tables), strict=True):
                self.append(Factor(scope, table, log))
            return
        self.scopes += scopes
        self.logs += bytes([log]) * len(scopes)
        self._shapes += [tables.shape[1:]] * len(scopes)
        self._bytes += tables.tobytes()

    def entries(self) -> np.ndarray:
        """The values of all the factors, end to end. A sparse one gives those that it stores."""
        if len(self._shapes) == len(self):
            return np.frombuffer(self._bytes.copy())
        tables = [f.values.data if f.is_sparse else f.values for f in self]
        return np.concatenate(tables, axis=None)

    def entry_count(self) -> int:
        """The size of all the tables together, sparse ones with their zeros."""
        if len(self._shapes) == len(self):
            return len(self._bytes) // 8
        return sum([factor.values.size for factor in self])

    def sparse(self) -> list[int]:
        """The positions of the sparse factors."""
        return [at for at, f in enumerate(self._made) if not isinstance(f.values, np.ndarray)]

    def cpts(self) -> list[int]:
        """The positions of the factors that have a child."""
        return [at for at, factor in enumerate(self._made) if factor.child is not None]

    def numbered(self, numbers: Mapping[Label, int]) -> Rows:
        """The scopes, with each variable's number in place of its name."""
        return Rows.of(self.scopes, numbers.__getitem__)

    def __copy__(self) -> FactorList:
        twin = object.__new__(FactorList)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def __len__(self) -> int:
        return len(self.scopes)

    def __getitem__(self, index: Any) -> Any:
        return self._unpacked()[index]

    def __iter__(self) -> Iterator[Factor]:
        return iter(self._unpacked())

    def _unpacked(self) -> list[Factor]:
        if (first := len(self._made)) < len(self.scopes):
            self._made[first:] = self._unpack(first)  # Threads that race here write the same.
        return self._made

    @collector_paused
    def _unpack(self, first: int) -> list[Factor]:
        shapes = self._shapes[first - len(self) :]
        *starts, size = accumulate([8 * prod(shape) for shape in shapes], initial=0)
        data = bytes(self._bytes[-size:])
        fields = zip(self.scopes[first:], shapes, starts, self.logs[first:], strict=True)
        return [
            new_factor(Factor, (scope, np.ndarray(shape, float, data, start), bool(log), None))
            for scope, shape, start, log in fields
        ]
