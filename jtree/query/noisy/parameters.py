"""The parameters of noisy families, as the entries that sensitivity is about."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.domain.labels import Auxiliary, Label, unused
from jtree.domain.variables import Domain
from jtree.models import BayesNet, Factor, NoisyMax
from jtree.query.entries import GRADIENTS, Entries
from jtree.runtime.graph import spans
from jtree.runtime.solvers.families import FamilySolver, solver_for
from jtree.runtime.solvers.solver import LOG_MARGINALS, Solver


class NoisyEntries(Entries):
    """A noisy family's table has a row for the leak, then one for each state of each parent.

    A gate's has none.
    """

    def __init__(self, net: BayesNet, solver: Solver) -> None:
        self._net, self._cpts = net, list(map(net.family, net.variables))
        variables, factors = dict(net.variables), []
        for cpt in self._cpts:
            if not isinstance(cpt, Factor):
                rows, labels = [np.empty((0, 2))], []
                if isinstance(cpt, NoisyMax):
                    rows = [cpt.leak, *cpt.effects]
                    labels = ["leak", *(f"{p}={s}" for p in cpt.parents for s in variables[p])]
                cause = Auxiliary(unused(f"cause of {cpt.child}", variables))
                variables[cause] = tuple(labels)
                cpt = Factor((cause, cpt.child), np.vstack(rows), child=cpt.child)
            factors.append(cpt)
        super().__init__(solver, factors, Domain(variables, net.scales, net.metadata.filled()))
        self._noisy = [v for v, cpt in enumerate(self._cpts) if isinstance(cpt, NoisyMax)]
        self._parents = {name for cpt in self._cpts for name in cpt.variables[:-1]}
        self._unfolded = lru_cache(maxsize=4)(self._unfold)

    def setting(self, variable: int, state: int) -> str:
        if variable < self.domain.visible:
            return super().setting(variable, state)
        return f"{self.domain.states[variable][state]} alone"

    def gradients(self, cases: Cases) -> Result:
        """A wide net's barren leaves stay folded. Such a family sums to one, so the gradient by a
        parameter is just the weight of its parent's state."""
        domain, barren = self.solver.domain, set()
        if self.solver.deferred:
            is_free = cases.states.max(axis=0) < 0
            if cases.log_weights is not None:
                is_free &= ~np.logical_or.reduceat(cases.log_weights.any(0), domain.offsets[:-1])
            barren = {v for v in self._noisy if is_free[v] and domain.names[v] not in self._parents}
        solver, wanted = self._unfolded(frozenset(self._noisy) - barren)
        result = solver.run(GRADIENTS, replace(solver.adopt(cases), wanted=wanted))
        if not barren:
            return result
        parents = {v: [domain.numbers[p] for p in self._cpts[v].variables[:-1]] for v in barren}
        asked = np.array(sorted(set().union(*parents.values())), np.int64)
        offsets, totals = np.array(domain.offsets), result.totals[:, None]
        weights = np.empty((len(totals), offsets[-1]))
        weights[:, spans(offsets, asked)] = self.solver.run(
            LOG_MARGINALS, replace(cases, wanted=asked)
        ).values
        tables, start = [], 0
        for variable, size in enumerate(np.diff(self.starts).tolist()):
            if variable in barren:
                rows = np.hstack([totals, weights[:, spans(offsets, parents[variable])]])
                tables.append(rows.repeat(domain.sizes[variable], axis=1))
            else:
                tables.append(result.values[:, start : (start := start + size)])
        return Result(result.totals, np.hstack(tables))

    def _unfold(self, unfolded: frozenset[int]) -> tuple[Solver, np.ndarray]:
        """The solver with these families unfolded, and the positions of its parameters' CPTs."""
        net, wanted = self._net.copy(), []
        for variable, cpt in enumerate(self._cpts):
            if isinstance(cpt, Factor):
                wanted.append(variable)
            elif isinstance(cpt, NoisyMax) and variable in unfolded:
                names = [f"{cpt.child} from {source}" for source in ("leak", *cpt.parents)]
                caused: list[Label] = []
                for name in names:
                    wanted.append(len(net.variables))
                    caused.append(Auxiliary(unused(name, net.variables)))
                    net.add_variable(caused[-1], len(cpt.leak))
                causes, maximum = cpt.unfolded(caused)
                for cause in causes:
                    net.set_family(cause)
                net.set_family(maximum)
        make = FamilySolver if self.solver.families else solver_for
        solver = make(net, self.solver.options) if unfolded else self.solver
        return solver, np.array(wanted, np.int64)
