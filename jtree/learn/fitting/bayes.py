"""Fitting a Bayes net: by counting, and by EM where something is unobserved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.domain.arcs import ancestors
from jtree.domain.labels import Label
from jtree.errors import Error
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import Counts
from jtree.learn.fitting.em import EMProblem, Parameters
from jtree.learn.fitting.families import Families
from jtree.learn.fitting.noisy.choosing import counter_for
from jtree.learn.fitting.settings import Settings, find_table
from jtree.learn.fitting.symmetry import Latent, latents_in
from jtree.models import BayesNet
from jtree.runtime.options import Options


class NetProblem(EMProblem):
    """A Bayes net and a table of cases. Only the observed variables and their ancestors take part:
    no case says anything about the others."""

    def __init__(
        self,
        net: BayesNet,
        cases: TrainingCases,
        fixed: Sequence[Label],
        settings: Settings,
        options: Options,
    ) -> None:
        domain = cases.domain
        held = {find_table(domain.variable, name, "fixed") for name in fixed}
        parents = [[domain.numbers[p] for p in net.parents(name)] for name in domain.names]
        informed = sorted(ancestors(cases.columns, parents.__getitem__))
        self._latent = {v: domain.names[v] for v in informed if v not in cases.columns}
        self._families = families = Families(net, domain, informed, held, settings)
        self._rows, self._counter = cases, counter_for(net, families, cases, options)
        self.cpts, self.start = families.cpts, Parameters(families.cpts.logs)
        self.cases, self.is_complete = cases.total, self._counter.is_complete

    def expect(self, parameters: Parameters) -> Counts:
        return self._counter.count(parameters.logs)

    def refusal(self, parameters: Parameters) -> Error:
        row = int(self._counter.log_weights(parameters.logs).argmin())
        return self._rows.impossible(row, "the fixed tables and the gates")

    def latents(self, parameters: Parameters) -> list[Latent]:
        return [
            *latents_in(self._families.layout, parameters.logs, self._latent),
            *self._families.twin_causes(parameters.logs, self._latent),
        ]

    def model(self, parameters: Parameters, learnt: np.ndarray) -> BayesNet:
        return self._families.net(parameters.logs, learnt)
