"""Fitting an emission table of which the sequences use only a small part.

EM scales the unseen symbols of a row alike, whatever the prior. So they can be one symbol while it
runs, and an iteration takes no longer for a large vocabulary than for a small one.
"""

from __future__ import annotations

import numpy as np

from jtree.floats import log_of
from jtree.sequences.hmm.symbols import Symbols

_LEAST_UNSEEN = 256
"""Fewer symbols cost an iteration next to nothing."""


class Lump:
    """An emission `table` with the symbols that are seen, and then one for all the others."""

    def __init__(self, whole: np.ndarray, seen: np.ndarray) -> None:
        self._whole, self._seen = whole, seen
        self.table = np.column_stack([whole[:, seen], whole @ ~seen])

    @classmethod
    def of(cls, whole: np.ndarray, observed: Symbols) -> Lump | None:
        """None if there is little to gain."""
        seen = np.bincount(observed.numbers, minlength=whole.shape[1])[: whole.shape[1]] > 0
        for members in observed.reader.sets:
            seen[members] = True
        return cls(whole, seen) if np.count_nonzero(~seen) >= _LEAST_UNSEEN else None

    def renumbered(self, observed: Symbols) -> Symbols:
        numbers, size = self._seen.cumsum() - 1, self.table.shape[1]
        others = size + np.arange(1 + len(observed.reader.sets))  # A missing symbol, and the sets.
        reader = observed.reader.renumbered(numbers, size)
        return Symbols(observed.packing, np.append(numbers, others)[observed.numbers], reader)

    def spread(self, fitted: np.ndarray) -> np.ndarray:
        """The whole table, for a fitted `table`."""
        before = self.table[:, -1:]
        whole = self._whole / np.where(before > 0, before, 1) * fitted[:, -1:]
        whole = np.where(fitted[:, -1:] == before, self._whole, whole)
        whole[:, self._seen] = fitted[:, :-1]
        return whole

    def hidden(self, experience: np.ndarray) -> tuple[int, float]:
        """The free parameters and log prior that the whole table has beyond `table`'s."""
        parameters = int(np.count_nonzero(self._whole) - np.count_nonzero(self.table))
        if not experience.any():
            return parameters, 0.0
        whole, lumped = (np.nansum(t * log_of(t), axis=1) for t in (self._whole, self.table))
        return parameters, float(experience @ (whole - lumped))
