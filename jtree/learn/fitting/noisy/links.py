"""The fitted parameters of noisy families as the numbers of their chains, and back as counts.

A link's entry for (parent's state, level before, level after) sums the parameters that lead from
the one level to the other. It is the same in every chain, so the beliefs of all rows are added up
in one *slot*, and shared out among those parameters once.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from jtree.learn.fitting.noisy.folded import NO_ENTRY, Noisy


class Links:
    """The slots of some families, by child. They follow the `start` entries of the parameters."""

    def __init__(self, families: Mapping[int, Noisy], start: int) -> None:
        self._families, self._slots = families, dict[int, list[np.ndarray]]()
        entries, slots, self.size = [], [], start
        for child, family in families.items():
            rows, levels = np.concatenate(family.entries), np.arange(len(family.levels))
            own = self.size + np.arange(rows.size * len(levels)).reshape(*rows.shape, -1)
            self._slots[child] = np.split(own, np.cumsum([*map(len, family.entries[:-1])]))
            entries.append(rows[:, None].repeat(len(levels), axis=1))
            slots.append(own[:, levels[:, None], np.maximum.outer(levels, levels)])
            self.size += own.size
        self.size += 1  # For `NO_ENTRY`.
        self._terms = np.concatenate(entries, axis=None), np.concatenate(slots, axis=None)
        """Each parameter, once for each level before it, and the slot that it then adds to."""

    def slots(self, child: int, place: int, is_first: bool, is_last: bool) -> np.ndarray:
        """Those of the link that takes one input of a family. The last one gives the child."""
        slots = self._slots[child][place]
        slots = slots[:, 0] if is_first else slots
        return slots[..., np.argsort(self._families[child].levels)] if is_last else slots

    def extended(self, logs: np.ndarray) -> np.ndarray:
        """The log weights of the parameters, and then of the slots."""
        (entries, slots), extended = self._terms, np.full(self.size, -np.inf)
        extended[: len(logs)], extended[NO_ENTRY] = logs, 0
        np.logaddexp.at(extended, slots, logs[entries])
        return extended

    def counts(self, extended: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
        """The `beliefs` of parameters and slots, with those of the slots passed on."""
        entries, slots = self._terms
        shares = np.nan_to_num(np.exp(extended[entries] - extended[slots]))
        return beliefs + np.bincount(entries, beliefs[slots] * shares, len(beliefs))
