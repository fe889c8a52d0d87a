"""The arrays that written code reads and fills. It finds them in a list of addresses."""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from jtree import Factor
from jtree.plugin import stored_logs
from jtree_plugins.native import costs
from jtree_plugins.native.algebra import LN4, LOG, WIDE
from jtree_plugins.native.compiling import aligned
from jtree_plugins.native.llvm import LANES
from jtree_plugins.native.weights import widen

FAINT_EXPONENT = -250
"""A product of two weights above this power of four is far from underflow."""

BUNDLE = 4
"""Rows of a matrix whose terms are combined with each other first, so that few wait for the sum."""


class Role(Enum):
    """What an array holds. The last six are made from a factor."""

    LOG_WEIGHTS = auto()
    WEIGHTS = auto()
    LINES = auto()
    WATCH = auto()
    COUNTS = auto()
    """For a listed factor's entries, or laid out by `strides`. See `Constant.counted`."""
    TABLE = auto()
    """All the entries, laid out by `strides`."""
    LEADING = auto()
    """The same as plain weights, with zero for those below `FAINT_EXPONENT`."""
    BANDS = auto()
    """Of a matrix: a row that alone has weight in some column, or -1. Then, for each vector of
    columns, where the bundles with any weight start and stop."""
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
    lanes: int = 1
    """So many groups are interleaved and count as one. Zeros make them as long as the longest."""
    panel: int = 0
    """If a table's fastest axis is cut into panels, their width."""
    exponents: bool = False
    """Whether it holds the exponents of wide weights, and not their mantissas."""


def padded(entries: int) -> int:
    """The room for a row, so that the next one starts on a cache line too."""
    return entries if entries < LANES else entries + -entries % LANES


def _most_listed(shape: tuple[int, ...], algebra: int) -> float:
    """The most entries that a dense factor may have above zero, to be run as a list."""
    entries, few = prod(shape), costs.LISTED_ENTRIES_PER_STATE * max(shape, default=1)
    most = costs.LISTED_SHARE * entries if entries >= costs.LISTED_FROM_ENTRIES else 0
    return max(most, few) if algebra & WIDE and 2 * few <= entries else most


class Constant:
    """A factor as logarithms, the largest of which is zero: it weighs `scale` more."""

    def __init__(self, factor: Factor, shape: tuple[int, ...], algebra: int) -> None:
        listed, logs = stored_logs(factor)
        if listed is None and (most := _most_listed(shape, algebra)):
            possible = logs > -np.inf
            if np.count_nonzero(possible) <= most:
                listed, logs = np.flatnonzero(possible), logs[possible]
        self._algebra = algebra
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

    def array(self, slot: Slot) -> np.ndarray:
        if slot.role is Role.LEADING:
            logs = np.where(self.logs > FAINT_EXPONENT * LN4, self.logs, -np.inf)
            return self._table(np.exp(logs), slot, 0.0)
        if slot.role is Role.BANDS:
            return self._bands(slot)
        values, zero = (self.logs, -np.inf) if self._algebra & LOG else (self.weights, 0.0)
        if self._algebra & WIDE:
            values, zero = self._wide[slot.exponents], zero if slot.exponents else 1.0
        assert values is not None
        if slot.role is Role.TABLE:
            return self._table(values, slot, zero)
        if slot.role is Role.POSITIONS:
            return self._grouped(slot, self._positions(slot.strides), 0)
        return self._grouped(slot, values, zero)

    def _grouped(self, slot: Slot, items: np.ndarray, filler: float) -> np.ndarray:
        """An item for each listed entry, in the slot's groups; or where those start."""
        groups, lanes = self._positions(slot.groups), slot.lanes
        lengths = np.bincount(groups, minlength=slot.group_count + -slot.group_count % lanes)
        starts = np.append(0, lengths.reshape(-1, lanes).max(axis=1).cumsum())
        if slot.role is Role.STARTS:
            return starts
        numbers = np.arange(len(lengths))
        firsts = lanes * (starts[numbers // lanes] - (lengths.cumsum() - lengths)) + numbers % lanes
        places = firsts.repeat(lengths) + lanes * np.arange(len(groups))
        listing = np.full(lanes * starts[-1], filler, items.dtype)
        listing[places] = items[groups.argsort(kind="stable")]
        return listing

    def _table(self, values: np.ndarray, slot: Slot, zero: float) -> np.ndarray:
        table = aligned(self._room(slot.strides))
        if self.listed is None:
            self._view(table, slot.strides)[...] = values.reshape(self._shape)
        else:
            table[:] = zero
            table[self._positions(slot.strides)] = values
        if not slot.panel:
            return table
        rows = table.reshape(-1, padded(self._shape[slot.strides.index(1)]))
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % slot.panel)])
        panels = aligned(rows.size)
        panels[:] = rows.reshape(len(rows), -1, slot.panel).swapaxes(0, 1).ravel()
        return panels

    def _bands(self, slot: Slot) -> np.ndarray:
        weighs = self._view(self._table(self.logs, slot, -np.inf), slot.strides) > -np.inf
        weighs = weighs.T if slot.strides[0] == 1 else weighs
        vectors = np.logical_or.reduceat(weighs, range(0, weighs.shape[1], LANES), axis=1)
        first, stop = vectors.argmax(axis=0), len(vectors) - vectors[::-1].argmax(axis=0)
        ends = np.column_stack([first, stop + BUNDLE - 1]).clip(max=len(weighs)) // BUNDLE
        lone = weighs.argmax(axis=0)[weighs.sum(axis=0) == 1]
        return np.append(lone[0] if len(lone) else -1, ends)

    def _room(self, strides: tuple[int, ...]) -> int:
        return max(map(mul, self._shape, strides), default=1)

    def _view(self, table: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(self._shape, float, table, strides=[8 * stride for stride in strides])

    def tally(self, slot: Slot) -> np.ndarray:
        """Zeros for a slot of counts."""
        tally = aligned(self._room(slot.strides) if self.listed is None else len(self.logs))
        tally[:] = 0
        return tally

    def counted(self, slot: Slot, tally: np.ndarray) -> np.ndarray:
        """The counts in a tally. On plain weights it lacks the factor, which is the same at every
        step and so is multiplied in only here."""
        flat = self._view(tally, slot.strides).ravel() if self.listed is None else tally
        with np.errstate(all="ignore"):
            return flat if self._algebra & LOG else flat * self.weights

    def _positions(self, strides: tuple[int, ...]) -> np.ndarray:
        assert self.listed is not None
        if not self._shape:
            return self.listed
        return np.array(strides, np.int64) @ np.unravel_index(self.listed, self._shape)
