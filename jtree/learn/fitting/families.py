"""A Bayes net as plain CPTs for EM, and back again."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from jtree.arrays import dense
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.factors.bayes import fits_one_table
from jtree.learn.fitting.cpts import Cpt, Cpts, checked_experience
from jtree.learn.fitting.layout import TableLayout
from jtree.learn.fitting.settings import Settings
from jtree.learn.fitting.symmetry import Latent
from jtree.models import BayesNet, Factor, Gate, NoisyMax
from jtree.models.presence import usual_present


class Families:
    """The CPTs of some variables of a net. Those of the `fixed` ones are not free."""

    def __init__(
        self,
        net: BayesNet,
        domain: Domain,
        variables: Iterable[int],
        fixed: Collection[int],
        settings: Settings,
    ) -> None:
        self._net, self._domain, self._sizes = net, domain, list(domain.sizes)
        self._names = list(domain.names)
        self._scopes: list[list[int]] = []
        self._parts: list[tuple[str, Factor, int, Any, Any]] = []
        self._tables: dict[Label, list[int]] = {}
        """For each family that is fitted: its CPT, or its leak and then its effects."""
        own: dict[int, list[int]] = {}
        given = settings.experience_by_table(domain.variable, len(domain.names))
        for variable in variables:
            name, free = domain.names[variable], variable not in fixed
            family, owner = net.family(name), f"the CPT of {name!r}"
            scope = [domain.numbers[member] for member in family.variables]
            if isinstance(family, Gate):
                own[variable] = []
                self._add_fixed(owner, family, scope, fits_one_table(family))
                continue
            noisy = isinstance(family, NoisyMax)
            experience = checked_experience(
                self._stored_experience(name) if given[variable] is None else given[variable],
                settings.prior * domain.sizes[variable],
                () if noisy else tuple(domain.sizes[parent] for parent in scope[:-1]),
                owner,
            )
            if isinstance(family, NoisyMax):
                tables = self._unfold(owner, family, scope, experience, free)
            else:
                tables = [self._add(owner, family, scope, experience, free)]
            own[variable] = tables
            if free:
                self._tables[name] = tables
        self.layout = TableLayout(self._sizes, self._scopes, self._names)
        self.cpts = Cpts([Cpt.of(*part) for part in self._parts])
        self.spans = {v: [self.cpts.spans[table] for table in tables] for v, tables in own.items()}
        """Each variable's parameters: its CPT, or its leak and its effects. A gate has none."""

    def _stored_experience(self, name: Label) -> Any:
        """A noisy family has no row for each setting of its parents, so it takes a number only."""
        stored = self._net.metadata.get(name, {}).get("experience")
        return None if isinstance(self._net.family(name), NoisyMax) and np.ndim(stored) else stored

    def _add(self, owner: str, factor: Factor, scope: list[int], experience: Any, free: Any) -> int:
        self._scopes.append(scope)
        self._parts.append((owner, factor, self._sizes[scope[-1]], experience, free))
        return len(self._scopes) - 1

    def _hidden(self, size: int, child: int) -> int:
        self._names.append(f"link to {self._names[child]}")
        self._sizes.append(size)
        return len(self._sizes) - 1

    def _add_fixed(self, owner: str, family: Gate | NoisyMax, scope: Any, whole: bool) -> None:
        """A family with nothing to fit, as a `whole` table or as a chain."""
        combination = family.combination()
        if whole:
            factors = [combination.table(tuple(scope))]
        else:
            between = [self._hidden(len(combination.leak), scope[-1]) for _ in scope[2:]]
            factors = combination.chain(tuple(scope), between)
        for factor in factors:
            self._add(owner, factor, list(map(int, factor.variables)), 0.0, False)

    def _unfold(
        self, owner: str, family: NoisyMax, scope: list[int], experience: Any, free: bool
    ) -> list[int]:
        caused = [self._hidden(len(family.leak), scope[-1]) for _ in scope]
        (leak, *effects), maximum = family.unfolded(caused)
        self._add_fixed(owner, maximum, [*caused, scope[-1]], whole=len(caused) < 3)
        tables = [self._add(owner, leak, caused[:1], experience, free)]
        for parent, effect, level in zip(scope, effects, caused[1:], strict=False):
            rows = np.full(len(effect.values), free)
            # A parent's first state that causes nothing means "absent", unless it is a "yes".
            idle = np.flatnonzero(effect.values[:, family.levels[0]] == 1)
            skipped = len(idle) > 1 and usual_present(self._domain.states[parent]) == 0
            rows[idle[int(skipped) :][:1]] = False
            tables.append(self._add(owner, effect, [parent, level], experience, rows))
        return tables

    def twin_causes(self, logs: np.ndarray, latent: Collection[int]) -> Iterator[Latent]:
        """Latent causes of just the same noisy families, which could trade places like states."""
        effects: dict[Label, dict[Label, int]] = {}
        for name, tables in self._tables.items():
            if isinstance(family := self._net.family(name), NoisyMax):
                for parent, table in zip(family.parents, tables[1:], strict=True):
                    if self._domain.numbers[parent] in latent:
                        effects.setdefault(parent, {})[name] = table
        groups: dict[Any, list[Label]] = {}
        for cause, children in effects.items():
            groups.setdefault((len(self._net.variables[cause]), *children), []).append(cause)
        for causes in groups.values():
            each = [effects[cause].values() for cause in causes]
            rows = np.array([np.concatenate([logs[self.cpts.spans[t]] for t in ts]) for ts in each])
            name = f"the causes {', '.join(map(repr, causes))}"
            yield Latent(name, [table for tables in each for table in tables], [rows])

    def net(self, logs: np.ndarray, counts: np.ndarray) -> BayesNet:
        """A copy of the net with these log probabilities, and its experience brought up to date."""
        result = self._net.copy()
        for name, tables in self._tables.items():
            family = self._net.family(name)
            if isinstance(family, Factor):
                self._set_table(result, family, tables[0], logs, counts)
            elif isinstance(family, NoisyMax) and any(self.cpts.changes(t, logs) for t in tables):
                old = zip(tables, (family.leak, *family.effects), strict=True)
                leak, *effects = (self.cpts.weights(table, logs, values) for table, values in old)
                levels = [result.variables[name][level] for level in family.levels]
                parents = dict(zip(family.parents, effects, strict=True))
                result.add_noisy_max(name, parents, leak, levels)
            if (stored := self._stored_experience(name)) is not None:
                rows = family.values.shape[:-1] if isinstance(family, Factor) else ()
                experience = self.cpts.experience(tables[0], counts, stored, rows)
                result.metadata[name]["experience"] = experience
        return result

    def _set_table(
        self, net: BayesNet, family: Factor, table: int, logs: np.ndarray, counts: np.ndarray
    ) -> None:
        """Give `net` the fitted CPT in the form of the old one: plain or logs, dense or sparse."""
        *parents, name = family.variables
        undefined = net.undefined_rows.get(name)
        if undefined is None and not self.cpts.changes(table, logs):
            return
        old, zero = family.values, -np.inf if family.log else 0.0
        if family.log:
            values = logs[self.cpts.spans[table]].reshape(old.shape).copy()
        else:
            values = self.cpts.weights(table, logs, dense(old))
        if family.is_sparse and values.ndim:
            values = type(old).from_numpy(values, fill_value=zero)
        # A table with no defined row is a structure that awaits fitting, and starts uniform.
        partly = undefined is not None and not undefined.all()
        if partly:
            unseen = undefined & (self.cpts.row_counts(table, counts) == 0)
            values.reshape(len(unseen), -1)[unseen] = zero
        net.add_cpt(name, values, parents, family.log, allow_undefined=partly)
