"""EM for a dynamic Bayes net."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.arcs import ancestors
from jtree.domain.labels import as_scope
from jtree.errors import Error
from jtree.learn.fitting.counts import Counts
from jtree.learn.fitting.cpts import Cpt, Cpts, checked_experience
from jtree.learn.fitting.em import EMProblem, Parameters
from jtree.learn.fitting.layout import TableLayout
from jtree.learn.fitting.settings import Settings, find_table
from jtree.learn.fitting.symmetry import Latent, latents_in
from jtree.models import Factor
from jtree.program import Kind
from jtree.runtime import costs
from jtree.sequences.common import check_informative
from jtree.sequences.dynamic.compiled import CompiledNet
from jtree.sequences.dynamic.observations import Series
from jtree.sequences.dynamic.time_slices import TimeSlices


class Fitted(NamedTuple):
    """A CPT, with the experience that is stored for it, if any."""

    table: np.ndarray
    is_initial: bool
    experience: Any


class DynamicProblem(EMProblem):
    """A net with its sequences. The CPTs of variables with no observed descendant are not free."""

    def __init__(
        self,
        net: CompiledNet,
        tables: Sequence[Fitted],
        series: Series,
        fixed: Any,
        settings: Settings,
    ) -> None:
        self._net, self._old, self._series = net, tables, series
        domain, families, count = net.domain, net.structure.families, len(net.domain.sizes)
        scopes = [[variable % count for variable in family.scope] for family in families]
        parents: list[list[int]] = [[] for _ in range(count)]
        for *given, child in scopes:
            parents[child] += given
        observed = frozenset.union(*series.pattern())
        informed = set(ancestors(observed, parents.__getitem__))
        held = () if fixed is None else as_scope(fixed)
        free = informed - {find_table(domain.variable, name, "fixed") for name in held}
        self._free = [scope[-1] in free for scope in scopes]
        linked = [scope[-1] for scope, steps in families if 0 not in steps and scope[-1] in free]
        names = [domain.names[variable] for variable in linked]
        advice = f"join the steps into sequences, or pass fixed={names} to fit the other tables"
        check_informative(series.packing, bool(observed), 2 if linked else 1, advice)

        given = settings.experience_by_table(domain.variable, count)
        cpts = []
        for (table, is_initial, stored), (*_, child) in zip(tables, scopes, strict=True):
            owner = f"the {'initial ' * is_initial}CPT of {domain.names[child]!r}"
            *rows, width = table.shape
            own = given[child] is not None and not (is_initial and np.ndim(given[child]))
            worth = given[child] if own else stored
            experience = checked_experience(worth, settings.prior * width, tuple(rows), owner)
            cpts.append(Cpt.of(owner, Factor((), table), width, experience, child in free))
        self.cpts, self.cases = Cpts(cpts), series.packing.steps
        self.start = Parameters(self.cpts.logs)
        self._layout = TableLayout(domain.sizes, scopes)
        self._latent = {variable: domain.names[variable] for variable in informed - observed}
        self._barren = {table for table, scope in enumerate(scopes) if scope[-1] not in informed}
        runs = min(settings.max_iter + 1, 4 * costs.EXPECTED_RUNS)
        self._unrolled = net.unrolled(Kind.FACTOR_BELIEFS, series)
        if not self._unrolled:
            self._choice = net.choose(Kind.FACTOR_BELIEFS, series, None, runs=runs)

    def _tables(self, parameters: Parameters) -> list[np.ndarray]:
        spans = zip(self.cpts.spans, self._old, strict=True)
        return [parameters.logs[span].reshape(old.table.shape) for span, old in spans]

    def _time_slices(self, parameters: Parameters) -> TimeSlices:
        return self._net.time_slices(*self._choice, self._tables(parameters))

    def expect(self, parameters: Parameters) -> Counts:
        if self._unrolled:
            result = self._unrolled.run(self._tables(parameters))
            return Counts(float(result.totals.sum()), result.counts[0])
        time_slices = self._time_slices(parameters)
        sequences = time_slices.sequences(self._series)
        result = time_slices.loop.run(Kind.FACTOR_BELIEFS, sequences)
        counts = np.concatenate([*time_slices.counts(sequences, result)], axis=None)
        return Counts(float(result.totals.sum()), counts)

    def refusal(self, parameters: Parameters) -> Error:
        if self._unrolled:
            return self._unrolled.impossible(self._tables(parameters))
        return self._time_slices(parameters).impossible(self._series)

    def latents(self, parameters: Parameters) -> list[Latent]:
        return list(latents_in(self._layout, parameters.logs, self._latent, self._barren))

    def model(self, parameters: Parameters, learnt: np.ndarray) -> list[Fitted]:
        fitted = []
        for number, (table, is_initial, experience) in enumerate(self._old):
            if experience is not None and self._free[number]:
                shape = table.shape[:-1]
                experience = self.cpts.experience(number, learnt, experience, shape)
            table = self.cpts.weights(number, parameters.logs, table)
            fitted.append(Fitted(table, is_initial, experience))
        return fitted
