"""Fitting a Bayes net: by counting, and by EM where something is unobserved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.domain.arcs import ancestors
from jtree.domain.labels import Label
from jtree.errors import Error
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import CaseCounter, Counts
from jtree.learn.fitting.em import EMProblem, Parameters
from jtree.learn.fitting.families import Families
from jtree.learn.fitting.noisy.counting import PatternCounter
from jtree.learn.fitting.noisy.folded import Folded
from jtree.learn.fitting.settings import Settings, find_table
from jtree.learn.fitting.symmetry import Latent, latents_in
from jtree.models import BayesNet
from jtree.runtime.costs import NOISY_PLAN_ENTRIES
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE
from jtree.structure import find_tree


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
        self._rows, self._counter = cases, _counter(net, families, cases, options)
        self.cpts, self.start = families.cpts, Parameters(families.cpts.logs)
        self.cases, self.is_complete = cases.total, self._counter.is_complete

    def expect(self, parameters: Parameters) -> Counts:
        return self._counter.count(parameters.logs)

    def refusal(self, parameters: Parameters) -> Error:
        row = self._counter.first_impossible(parameters.logs)
        return self._rows.impossible(row, "the fixed tables and the gates")

    def latents(self, parameters: Parameters) -> list[Latent]:
        return [
            *latents_in(self._families.layout, parameters.logs, self._latent),
            *self._families.twin_causes(parameters.logs, self._latent),
        ]

    def model(self, parameters: Parameters, learnt: np.ndarray) -> BayesNet:
        return self._families.net(parameters.logs, learnt)


def _counter(
    net: BayesNet, families: Families, cases: TrainingCases, options: Options
) -> CaseCounter | PatternCounter:
    """Rows share one tree, unless that is wide through noisy families. It checks huge weights."""
    counter, logs = CaseCounter(families.layout, cases, options), families.cpts.logs
    has_noisy = any(len(spans) > 1 for spans in families.spans.values())
    if not has_noisy or np.abs(logs[logs > -np.inf]).max() > HUGE:
        return counter
    if not options.forced.simplify and counter.is_within(NOISY_PLAN_ENTRIES):
        return counter
    folded = Folded(net, cases.domain, families.spans)
    if find_tree(folded.sizes, [*folded.tables], 0, (), NOISY_PLAN_ENTRIES) is None:
        return counter
    return PatternCounter(folded, len(logs), cases, options)
