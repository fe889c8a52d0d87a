"""A Bayes net as plain CPTs for EM, and back again.

A noisy-MAX unfolds into the net that defines it: a hidden level for the leak and for each parent,
and fixed tables that take their running maximum. Its parameters are then CPTs like any other.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.learn.fitting.layout import Layout, flattened
from jtree.models import BayesNet, Factor, NoisyMax


class Families:
    """The CPTs of a net, end to end as `logs`. Only the `free` entries are fitted."""

    def __init__(self, net: BayesNet, domain: Domain, fixed: Collection[int]) -> None:
        self._net, self._numbers, self._sizes = net, domain.numbers, list(domain.sizes)
        self._factors: list[Factor] = []
        self._scopes: list[list[int]] = []
        self._tables: dict[Label, list[int]] = {}
        """For each family that is fitted: its CPT, or its leak and then its effects."""
        for name, variable in domain.numbers.items():
            family = net.family(name)
            scope = [domain.numbers[member] for member in family.variables]
            if isinstance(family, NoisyMax):
                tables = self._unfold(family, scope)
            else:
                tables = [self._add(scope, family)]
            if variable not in fixed and domain.sizes[variable] > 1:
                self._tables[name] = tables
        self.layout = layout = Layout(self._sizes, self._scopes)
        self.logs = flattened(self._factors)
        self.free = layout.mask(table for tables in self._tables.values() for table in tables)
        self.noisy = np.zeros_like(self.free)
        """Which entries are parameters of a noisy-MAX."""
        for family, tables in self._noisy_families():
            self._hold_absent_causes(family, tables)
        widths = [self._sizes[scope[-1]] for scope in self._scopes]
        rows = [(s.stop - s.start) // w for s, w in zip(layout.spans, widths, strict=True)]
        self._widths = np.repeat(widths, rows)
        self._row_starts = self._widths.cumsum() - self._widths

    def _add(self, scope: list[int], factor: Factor) -> int:
        self._scopes.append(scope)
        self._factors.append(factor)
        return len(self._scopes) - 1

    def _hidden(self, size: int) -> int:
        self._sizes.append(size)
        return len(self._sizes) - 1

    def _unfold(self, family: NoisyMax, scope: list[int]) -> list[int]:
        *parents, child = scope
        size = len(family.leak)
        maximum = Factor((), np.eye(size)[family.higher])
        levels = [*(self._hidden(size) for _ in parents), child]
        tables = [self._add([levels[0]], Factor((), family.leak))]
        for index, (parent, effect) in enumerate(zip(parents, family.effects, strict=True)):
            caused = self._hidden(size)
            tables.append(self._add([parent, caused], Factor((), effect)))
            self._add([levels[index], caused, levels[index + 1]], maximum)
        return tables

    def _noisy_families(self) -> list[tuple[NoisyMax, list[int]]]:
        families = ((self._net.family(name), tables) for name, tables in self._tables.items())
        return [(family, tables) for family, tables in families if isinstance(family, NoisyMax)]

    def _hold_absent_causes(self, family: NoisyMax, tables: list[int]) -> None:
        """A parent's first state that causes nothing means "absent", and goes on meaning it."""
        for table in tables:
            self.noisy[self.layout.spans[table]] = True
        for effect, table in zip(family.effects, tables[1:], strict=True):
            absent = np.flatnonzero(effect[:, family.levels[0]] == 1)[:1]
            self.free[self.layout.spans[table]].reshape(effect.shape)[absent] = False

    def twin_causes(self, latent: Collection[int]) -> set[int]:
        """The effects in which two latent parents of a noisy-MAX are alike."""
        found: set[int] = set()
        for family, tables in self._noisy_families():
            alike: dict[bytes, list[int]] = {}
            for parent, effect, table in zip(
                family.parents, family.effects, tables[1:], strict=True
            ):
                if self._numbers[parent] in latent:
                    alike.setdefault(effect.tobytes(), []).append(table)
            found.update(table for group in alike.values() if len(group) > 1 for table in group)
        return found

    def row_sums(self, entries: np.ndarray) -> np.ndarray:
        """For each entry, the sum of its row."""
        return np.add.reduceat(entries, self._row_starts, dtype=float).repeat(self._widths)

    def normalised(self, counts: np.ndarray) -> np.ndarray:
        """Log probabilities in proportion to counts. A row of no count is uniform."""
        counts = np.where(self.row_sums(counts) > 0, counts, 1)
        return np.log(counts) - np.log(self.row_sums(counts))

    def net(self, logs: np.ndarray) -> BayesNet:
        """A copy of the net with these log probabilities in the families that are fitted."""
        result, weights = self._net.copy(), np.exp(logs)
        for name, tables in self._tables.items():
            family = self._net.family(name)
            if isinstance(family, Factor):
                result.add_cpt(name, self.layout.table(weights, tables[0]), family.variables[:-1])
            else:
                leak, *effects = (self.layout.table(weights, table) for table in tables)
                levels = [result.variables[name][level] for level in family.levels]
                parents = dict(zip(family.parents, effects, strict=True))
                result.add_noisy_max(name, parents, leak, levels)
        return result
