"""The argument `tied` of `fit`: entries of an undirected model that share one weight."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.learn.fitting.layout import TableLayout
from jtree.models import FactorGraph
from jtree.query.editing import FactorIndex

_UNTIED = -1


class Ties:
    """For each entry, the first entry whose weight it shares, if any. Zeros share none."""

    def __init__(
        self,
        tied: Any,
        graph: FactorGraph,
        layout: TableLayout,
        logs: np.ndarray,
        held: Collection[int],
    ) -> None:
        self._layout, self._firsts = layout, np.full(layout.entries, _UNTIED)
        self.tables: set[int] = set()
        factors, first_tables, first_entries = graph.factors, dict[Any, int](), dict[Any, int]()
        positions, index = np.arange(layout.entries), FactorIndex(factors)
        for key, given in _by_factor(tied):
            table, names = index.position(key), np.array(given, object)
            if table in self.tables or table in held:
                raise ModelError(
                    f"factor {key!r} is tied {'and fixed' if table in held else 'twice'}"
                )
            if not all(isinstance(name, Hashable) for name in names.flat):
                raise ModelError(f"tied must name weights by text or numbers, not {given!r}")
            self.tables.add(table)
            first = table if names.ndim else first_tables.setdefault(names.item(), table)
            shape = factors[table].values.shape
            expected = names.shape or factors[first].values.shape
            if shape != expected:
                raise ModelError(
                    f"factor {key!r} has the shape {shape}, but its tie has {expected}"
                )
            span = layout.spans[table]
            self._firsts[span] = positions[layout.spans[first]]
            for entry, name in enumerate(names.flat if names.ndim else (), span.start):
                self._firsts[entry] = (
                    _UNTIED if name is None else first_entries.setdefault(name, entry)
                )
        self._firsts[logs == -np.inf] = _UNTIED

    def keep_informed(self, tables: Iterable[int]) -> list[int]:
        """Untie the weights that lie in none of these tables. Returns the tables still tied."""
        informed = self._firsts[self._layout.mask(tables)]
        self._firsts[~np.isin(self._firsts, informed)] = _UNTIED
        return [t for t in self.tables if (self._firsts[self._layout.spans[t]] != _UNTIED).any()]

    def joined(self, owners: np.ndarray) -> np.ndarray:
        """The owners of the entries, with one of its own for each shared weight."""
        return np.where(self._firsts == _UNTIED, owners, len(owners) + self._firsts)

    def averaged(self, logs: np.ndarray) -> np.ndarray:
        """The log weights, with the mean in place of those that are tied."""
        is_tied, logs = self._firsts != _UNTIED, logs.copy()
        firsts = self._firsts[is_tied]
        logs[is_tied] = np.bincount(firsts, logs[is_tied])[firsts] / np.bincount(firsts)[firsts]
        return logs


def _by_factor(tied: Any) -> Iterator[tuple[Any, Any]]:
    """Each factor with a name for its table, or for each of its entries."""
    if isinstance(tied, Mapping):
        yield from ((key, names) for key, names in tied.items() if names is not None)
    elif isinstance(tied, Iterable) and not isinstance(tied, str):
        items = list(tied)
        are_groups = [isinstance(i, Iterable) and not isinstance(i, str | tuple) for i in items]
        if any(are_groups) != all(are_groups) and items:
            raise ModelError("tied must list factors, or lists of factors, and not both")
        for number, group in enumerate(items if any(are_groups) else [items]):
            yield from ((key, number) for key in group)
    elif tied is not None:
        raise ModelError(f"tied must be a list of groups of factors, or a mapping, not {tied!r}")
