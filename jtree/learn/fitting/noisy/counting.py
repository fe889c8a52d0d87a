"""The counts of all the rows, from the plans of their patterns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from jtree.data.encoding import Findings
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.learn import costs
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.counts import Counts, for_workers, inferred
from jtree.learn.fitting.noisy.folded import Folded
from jtree.learn.fitting.noisy.links import Links
from jtree.learn.fitting.noisy.plans import PatternPlan
from jtree.learn.fitting.noisy.unplanned import Unplanned
from jtree.runtime.options import Options
from jtree.runtime.precision import HUGE, too_imprecise
from jtree.runtime.reduction.pruning import Network, Pattern


class PatternCounter:
    """As `CaseCounter`, for a net of so many `parameters`."""

    is_complete = False

    def __init__(
        self, net: Folded, parameters: int, cases: TrainingCases, options: Options
    ) -> None:
        observed = [net.positions[variable] for variable in cases.columns]
        findings = Findings(observed, np.array([*cases.columns.values()]), len(net.sizes))
        findings, self._positions = findings.distinct()
        self._cases, self._executor = cases, options.executor
        self._weights = np.bincount(self._positions, cases.weights)
        self._rows = _Rows(net, parameters, findings, self._weights, for_workers(options))

    def count(self, logs: np.ndarray) -> Counts:
        totals, entries = self._infer(logs)
        least = totals.min(initial=0, where=totals > -np.inf)
        if least < -HUGE and logs[logs > -np.inf].min() < -HUGE:
            row = int((totals[self._positions] == least).argmax())
            raise too_imprecise(least, self._cases.place(row))
        return Counts(float(totals @ self._weights), entries)

    def log_weights(self, logs: np.ndarray) -> np.ndarray:
        return self._infer(logs)[0][self._positions]

    def _infer(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            return inferred(self._executor, self._rows, len(self._weights), logs)
        except _WideRowError as error:
            cause, row = error.args
            place = self._cases.place(int((self._positions == row).argmax()))
            raise TooLargeError(f"{place}: {cause}") from None


class _WideRowError(Exception):
    """Its arguments are a refusal, and the number of the distinct row."""


class _Rows:
    """Distinct rows. Their plans are kept from one iteration to the next, while there is room."""

    def __init__(
        self,
        net: Folded,
        parameters: int,
        findings: Findings,
        weights: np.ndarray,
        options: Options,
    ) -> None:
        self._net, self._findings, self._weights, self._options = net, findings, weights, options
        self._links, self._unplanned = Links(net.noisy, parameters), Unplanned(net)
        self._plans: dict[Pattern, PatternPlan] = {}
        self._room = options.max_memory or costs.KEPT_GRAPH_BYTES

    @cached_property
    def _network(self) -> Network:
        return Network(self._net.graph(), self._net.families)

    @np.errstate(all="ignore")
    def infer(self, part: tuple[np.ndarray, int, int]) -> tuple[np.ndarray, np.ndarray]:
        """At some log weights, each row's in a range, and the weighted sum of their beliefs."""
        (logs, first, stop), links, unplanned = part, self._links, self._unplanned
        extended, beliefs = links.extended(logs), np.zeros(links.size)
        totals, seen = np.empty(stop - first), np.zeros((2, unplanned.lines))
        for rows, plan, cases in self._planned(first, stop):
            absent, weights = unplanned.log_weights(logs, cases.states), self._weights[rows]
            result = plan.run(extended, cases, absent[:, :-1])
            totals[rows - first] = result.totals + absent[:, -1]
            np.add.at(beliefs, plan.slots, weights @ result.values)
            seen += unplanned.seen(cases.states, plan.left_out, result.values, weights)
        return totals, links.counts(extended, beliefs)[: len(logs)] + unplanned.counts(logs, *seen)

    def _planned(self, first: int, stop: int) -> Iterator[tuple[np.ndarray, PatternPlan, Cases]]:
        """The rows of a block that share each pattern."""
        entries = self._findings.width + self._unplanned.width + self._unplanned.lines
        step = self._options.forced.block_rows or max(1, costs.BLOCK_ENTRIES // entries)
        for start in range(first, stop, step):
            states = self._findings[start : min(start + step, stop)].states()
            states[:, np.equal(self._net.sizes, 1)] = 0
            patterns = self._network.patterns(Cases(states), frozenset(), only_absent=True)
            for rows, pattern, cases in patterns:
                try:
                    plan = self._plans.get(pattern) or self._plan(pattern)
                except TooLargeError as error:
                    raise _WideRowError(str(error), start + rows[0]) from None
                yield np.add(rows, start), plan, cases

    def _plan(self, pattern: Pattern) -> PatternPlan:
        plan = PatternPlan(self._net, self._links, self._network, pattern, self._options)
        if plan.bytes <= min(self._room, costs.KEPT_PATTERN_BYTES):
            self._plans[pattern], self._room = plan, self._room - plan.bytes
        return plan
