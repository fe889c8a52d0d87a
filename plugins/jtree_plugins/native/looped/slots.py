"""The arrays that written code reads and fills. It finds them in a list of addresses."""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property
from operator import mul
from typing import NamedTuple

import numpy as np

from jtree import Factor
from jtree.plugin import stored_logs
from jtree_plugins.native.algebra import LOG, WIDE
from jtree_plugins.native.compiling import aligned
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.weights import widen

_FEW_NON_ZEROS, _MANY_ENTRIES = 1 / 16, 256
"""A dense factor is run as a list if it has many entries, and this share of them weigh anything."""


class Role(Enum):
    """What an array holds. The last four are made from a factor."""

    LOG_WEIGHTS = auto()
    WEIGHTS = auto()
    LINES = auto()
    WATCH = auto()
    COUNTS = auto()
    """For a listed factor's entries, or laid out by `strides`. See `Constant.counted`."""
    TABLE = auto()
    """All the entries, laid out by `strides`."""
    VALUES = auto()
    """The listed entries, in groups. An entry's position under `groups` numbers its group."""
    STARTS = auto()
    """Where each of `group_count` groups starts, and where the last one ends."""
    POSITIONS = auto()
    """Each listed entry's position under `strides`."""


class Slot(NamedTuple):
    """An array of the feed, watch or factor with this `number`. Strides go by the factor's axes."""

    role: Role
    number: int
    strides: tuple[int, ...] = ()
    groups: tuple[int, ...] = ()
    group_count: int = 1
    exponents: bool = False
    """Whether it holds the exponents of wide weights, and not their mantissas."""


def padded(entries: int) -> int:
    """The room for a row, so that the next one starts on a cache line too."""
    return entries if entries < LANES else entries + -entries % LANES


class Constant:
    """A factor as logarithms, the largest of which is zero: it weighs `scale` more."""

    def __init__(self, factor: Factor, shape: tuple[int, ...]) -> None:
        listed, logs = stored_logs(factor)
        if listed is None and len(logs) >= _MANY_ENTRIES:
            possible = logs > -np.inf
            if possible.mean() <= _FEW_NON_ZEROS:
                listed, logs = np.flatnonzero(possible), logs[possible]
        self._shape, self.listed = shape, listed
        """The flat positions of the entries that are run, if not all are."""
        peak = logs.max(initial=-np.inf)
        self.scale = float(peak) if peak > -np.inf else 0.0
        self.logs = logs - self.scale

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The plain weights, or None if they are beyond the range of a float64."""
        try:
            with np.errstate(under="raise"):
                return np.exp(self.logs)
        except FloatingPointError:
            return None

    @cached_property
    def _wide(self) -> tuple[np.ndarray, np.ndarray]:
        widen(mantissas := self.logs.copy(), exponents := np.empty(len(self.logs)))
        return mantissas, exponents

    def array(self, slot: Slot, algebra: int) -> np.ndarray:
        values, zero = (self.logs, -np.inf) if algebra & LOG else (self.weights, 0.0)
        if algebra & WIDE:
            values, zero = self._wide[slot.exponents], zero if slot.exponents else 1.0
        assert values is not None
        if slot.role is Role.TABLE:
            return self._table(values, slot.strides, zero)
        groups = self._positions(slot.groups)
        if slot.role is Role.STARTS:
            return np.append(0, np.bincount(groups, minlength=slot.group_count).cumsum())
        listing = values if slot.role is Role.VALUES else self._positions(slot.strides)
        return listing[groups.argsort(kind="stable")]

    def _table(self, values: np.ndarray, strides: tuple[int, ...], zero: float) -> np.ndarray:
        table = aligned(self._room(strides))
        if self.listed is None:
            self._view(table, strides)[...] = values.reshape(self._shape)
        else:
            table[:] = zero
            table[self._positions(strides)] = values
        return table

    def _room(self, strides: tuple[int, ...]) -> int:
        return max(map(mul, self._shape, strides), default=1)

    def _view(self, table: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(self._shape, float, table, strides=[8 * stride for stride in strides])

    def tally(self, slot: Slot) -> np.ndarray:
        """Zeros for a slot of counts."""
        tally = aligned(self._room(slot.strides) if self.listed is None else len(self.logs))
        tally[:] = 0
        return tally

    def counted(self, slot: Slot, tally: np.ndarray, in_logs: bool) -> np.ndarray:
        """The counts in a tally. On plain weights it lacks the factor, which is the same at every
        step and so is multiplied in only here."""
        flat = self._view(tally, slot.strides).ravel() if self.listed is None else tally
        with np.errstate(all="ignore"):
            return flat if in_logs else flat * self.weights

    def _positions(self, strides: tuple[int, ...]) -> np.ndarray:
        assert self.listed is not None
        if not self._shape:
            return self.listed
        return np.array(strides, np.int64) @ np.unravel_index(self.listed, self._shape)
