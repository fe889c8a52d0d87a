"""Sequences whose items become Python objects only when one of them is read.

A large program has millions of steps and scopes, and a backend that reads arrays needs none.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import numpy as np

from jtree.collector import collector_paused

T = TypeVar("T")


class _Lazy(Sequence[T]):
    """It acts as the tuple of its `_items`."""

    @abstractmethod
    def _make(self) -> tuple[T, ...]: ...

    @cached_property
    @collector_paused
    def _items(self) -> tuple[T, ...]:
        return self._make()

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return self is other or other == self._items

    def __hash__(self) -> int:
        return hash(self._items)

    def __add__(self, other: Sequence[T]) -> tuple[T, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[T]) -> tuple[T, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr(self._items)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_items"}


class Mapped(_Lazy[T]):
    """`tuple(map(function, *sequences))`."""

    def __init__(self, function: Callable[..., T], *sequences: Sequence[Any]) -> None:
        self._function, self._sequences = function, sequences

    def __len__(self) -> int:
        return len(self._sequences[0])

    def _make(self) -> tuple[T, ...]:
        return tuple(map(self._function, *self._sequences))


class Rows(_Lazy[tuple[int, ...]]):
    """Tuples of integers, end to end: row i is `values[starts[i] : starts[i + 1]]`.

    >>> rows = Rows.of([(4, 5), (), (6,)])
    >>> rows.starts.tolist(), rows.values.tolist(), rows[2]
    ([0, 2, 2, 3], [4, 5, 6], (6,))
    """

    def __init__(self, starts: np.ndarray, values: np.ndarray) -> None:
        """Both are int32."""
        self.starts, self.values = starts, values

    @staticmethod
    def of(rows: Sequence[Sequence[Any]], number: Callable[[Any], int] | None = None) -> Rows:
        """These rows, or the `number` of each item in them."""
        if type(rows) is Rows:
            return rows
        starts = np.fromiter(accumulate(map(len, rows), initial=0), np.int32, len(rows) + 1)
        values = chain.from_iterable(rows)
        flat = Rows(starts, np.fromiter(map(number, values) if number else values, np.int32))
        if type(rows) is tuple and not number:
            vars(flat)["_items"] = rows
        return flat

    def __len__(self) -> int:
        return len(self.starts) - 1

    def lengths(self) -> list[int]:
        return (self.starts[1:] - self.starts[:-1]).tolist()

    def _make(self) -> tuple[tuple[int, ...], ...]:
        values = tuple(self.values.tolist())
        return tuple([values[start:stop] for start, stop in pairwise(self.starts.tolist())])


def as_tuples(rows: Sequence[Sequence[int]]) -> Sequence[tuple[int, ...]]:
    return rows if type(rows) is Rows else tuple(map(tuple, rows))
