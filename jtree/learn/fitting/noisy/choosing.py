"""Which rows of a Bayes net's cases share one tree, and which are planned for their findings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from jtree.data.encoding import Findings
from jtree.jit import load_numba
from jtree.learn import costs
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import CaseCounter, Counts, blocks
from jtree.learn.fitting.enumeration import Enumeration
from jtree.learn.fitting.families import Families
from jtree.learn.fitting.gaps import may_enumerate
from jtree.learn.fitting.noisy.counting import PatternCounter
from jtree.learn.fitting.noisy.folded import Folded
from jtree.models import BayesNet, NoisyMax
from jtree.runtime.costs import NOISY_PLAN_ENTRIES
from jtree.runtime.options import Options
from jtree.structure import find_tree


@dataclass
class SplitCounter:
    """It has a counter for the rows that are `shared`, and one for the others."""

    shared: np.ndarray
    together: CaseCounter
    planned: PatternCounter
    is_complete: bool = False

    def count(self, logs: np.ndarray) -> Counts:
        some, others = self.together.count(logs), self.planned.count(logs)
        return Counts(some.log_weight + others.log_weight, some.entries + others.entries)

    def log_weights(self, logs: np.ndarray) -> np.ndarray:
        totals = np.empty(len(self.shared))
        totals[self.shared] = self.together.log_weights(logs)
        totals[~self.shared] = self.planned.log_weights(logs)
        return totals


def counter_for(
    net: BayesNet, families: Families, cases: TrainingCases, options: Options
) -> CaseCounter | PatternCounter | SplitCounter:
    """A row shares the one tree if it leaves little of that, or little more than the plain tables
    would need by themselves; or if it has so few gaps that it needs no tree."""
    counter, parameters = CaseCounter(families.layout, cases, options), families.layout.entries
    cpts = (net.family(cases.domain.names[variable]) for variable in families.spans)
    if not any(isinstance(cpt, NoisyMax) and cpt.parents for cpt in cpts):
        return counter
    folded = cache(lambda: Folded(net, cases.domain, families.spans))
    if options.forced.simplify:
        return PatternCounter(folded(), parameters, cases, options)
    left = counter.entries_left(costs.SHARED_TREE_ENTRIES)
    shared = left <= max(NOISY_PLAN_ENTRIES, costs.NOISY_GROWTH * parameters)
    if not shared.all():
        shared |= left < costs.NOISY_GROWTH * _plain_entries(folded(), cases)
        shared |= _has_few_gaps(families, cases, options)
    if shared.all():
        return counter
    planned = PatternCounter(folded(), parameters, cases.only(~shared), options)
    if not shared.any():
        return planned
    return SplitCounter(shared, CaseCounter(families.layout, cases.only(shared), options), planned)


def _plain_entries(net: Folded, cases: TrainingCases) -> float:
    """Of a greedy tree of the plain tables. What every row observes ties none together."""
    complete = {net.positions[v] for v, codes in cases.columns.items() if codes.min() >= 0}
    scopes = [tuple([v for v in scope if v not in complete]) for scope in net.tables]
    tree = find_tree(net.sizes, scopes, 0, (), costs.SHARED_TREE_ENTRIES)
    return tree.table_entries if tree else np.inf


def _has_few_gaps(families: Families, cases: TrainingCases, options: Options) -> np.ndarray:
    """The rows that a `CaseCounter` would enumerate."""
    layout, logs, rows = families.layout, families.cpts.logs, len(cases.weights)
    if not may_enumerate(options, logs):
        return np.zeros(rows, bool)
    try:
        load_numba()
    except ImportError:
        return np.zeros(rows, bool)
    findings = Findings([*cases.columns], np.array([*cases.columns.values()]), len(layout.sizes))
    unused = [*set(range(len(layout.sizes))).difference(*layout.scopes)]
    enumeration, totals = Enumeration.of(layout, costs.MOST_ENUMERATED_TERMS), []
    counts = np.zeros(len(logs))
    for states in blocks(findings):
        states[:, unused] = 0
        totals.append(enumeration.add_counts(logs, states, np.ones(len(states)), counts))
    return ~np.isnan(np.concatenate(totals))
