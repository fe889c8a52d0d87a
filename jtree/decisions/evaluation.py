"""The worth of each option under given policies, and the searches that build on it.

Policies are tables that each case supplies. The derivative of the total by one of them is, for each
setting and option, its probability times its expected utility.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from jtree.arrays import dense
from jtree.contract import Result
from jtree.decisions import costs
from jtree.decisions.problem import NumberedDiagram
from jtree.decisions.relevance import Arcs, Needs
from jtree.decisions.selectors import with_selectors
from jtree.decisions.strong import TIE, Choices
from jtree.domain.cases import Cases
from jtree.program import Goal, Kind
from jtree.runtime.engine import Engine
from jtree.runtime.precision import HUGE
from jtree.structure import find_order

GRADIENTS = Goal(Kind.GRADIENTS, log=True)

_LOG_SLIP = -2000.0
"""The log probability of an option that a policy does not take. It changes no float64, and yet
gives an answer in the settings that the strategy never reaches."""


class _Weights(NamedTuple):
    """Logs, (strategies, settings, options): p, and p times the expected gain and loss."""

    chance: np.ndarray
    gain: np.ndarray
    loss: np.ndarray

    @np.errstate(all="ignore")
    def worths(self) -> np.ndarray:
        """The expected utilities; NaN in a setting that is impossible, or behind a huge mask."""
        chance = np.where(self.chance > -HUGE, self.chance, np.nan)
        return np.exp(self.gain - chance) - np.exp(self.loss - chance)

    @np.errstate(all="ignore")
    def best(self, present: np.ndarray | None = None) -> np.ndarray:
        """The best option in each setting. Among ties, the `present` one or else the first."""
        worths = np.nan_to_num(self.worths())
        peak = worths.max(axis=2, keepdims=True)
        size = np.nan_to_num(np.exp(np.logaddexp(self.gain, self.loss) - self.chance))
        ties = (worths >= peak - TIE * size.min(axis=2, keepdims=True)).astype(int)
        if present is not None:
            ties[:, np.arange(len(present)), present] *= 2
        return ties.argmax(axis=2)

    @np.errstate(all="ignore")
    def total(self, options: np.ndarray) -> np.ndarray:
        """The expected utility of each strategy, if it takes `options` (strategies, settings)."""
        taken = (np.take_along_axis(logs, options[..., None], 2) for logs in self)
        return _Weights(*(np.logaddexp.reduce(logs, axis=1) for logs in taken)).worths()[:, 0]


class Evaluator:
    """Gains and losses are kept apart, so that a huge penalty costs the rest no precision."""

    def __init__(self, problem: NumberedDiagram, needs: Needs) -> None:
        self._problem, self._needs, self._arcs = problem, needs, Arcs(problem, needs)
        policies = [(*scope, decision) for decision, scope in needs.items()]
        graph = problem.graph((variable for scope in policies for variable in scope), policies)
        utilities = [(scope, np.stack([u, -u], axis=-1).clip(0)) for scope, u in problem.utilities]
        self._selected = with_selectors(graph, utilities, find_order, problem.options.effort)
        self._engine = Engine(self._selected.graph, problem.options, self._selected.tree)
        self._settings = {d: prod(graph.sizes[v] for v in scope) for d, scope in needs.items()}
        self._outputs = {d: i for i, d in enumerate(needs, len(self._selected.graph.factors))}
        ends = [0, *accumulate(counts := list(self._settings.values()))]
        self._spans = dict(zip(needs, map(slice, ends, ends[1:]), strict=True))
        self._option_counts = np.array([graph.sizes[d] for d in needs], int).repeat(counts)
        """For each setting of every decision. `_spans` says which settings are whose."""

    def worths(self, choices: Choices) -> dict[int, np.ndarray]:
        """For each decision, by setting and then option: the expected sum of all utilities."""
        weights = self._weigh(list(self._needs), choices)
        return {decision: own.worths().ravel() for decision, own in weights.items()}

    def value(self, choices: Choices) -> float:
        """The expected utility of a strategy."""
        return _Weights(*self._run(choices, [], slip=-np.inf).totals).worths().item()

    def stakes(self, choices: Choices) -> float:
        """The expected gains of a strategy plus its expected losses."""
        chance, *parts = self._run(choices, [], slip=-np.inf).totals
        return float(np.exp(np.logaddexp(*parts) - chance))

    def sweep(self, choices: Choices, turns: int) -> bool:
        """Give each decision its best reply to the others, in place. Returns whether any changed.

        A turn is one propagation. With fewer `turns` than decisions, those that lie far apart
        share one, so each replies to the policy that the other had before.
        """
        changed, decisions = False, list(self._needs)
        for turn in range(min(turns, len(decisions))):
            group = decisions[turn::turns]
            weights = self._weigh(group, choices, counted=self._arcs.affected(*group))
            for decision in group:
                best = weights[decision].best(choices.get(decision))[0]
                changed |= not np.array_equal(best, choices.get(decision, ()))
                choices[decision] = best
        return changed

    def search(self) -> Choices | None:
        """The best of all strategies, or None if there are too many.

        The decision with the most policies is not enumerated: it gives its best reply.
        """
        sizes, settings, plan = self._problem.sizes, self._settings, self._engine.plan(GRADIENTS)
        log_policies = {d: settings[d] * log(sizes[d]) for d in self._needs}
        *others, replier = sorted(log_policies, key=log_policies.__getitem__)
        affordable = costs.ENUMERATED_OPERATIONS / (3 * plan.operations + 100)
        if sum(log_policies[decision] for decision in others) > log(affordable):
            return None
        radices = [sizes[decision] for decision in others for _ in range(settings[decision])]
        ends = np.cumsum([settings[decision] for decision in others])
        block = max(1, costs.BLOCK_ENTRIES // plan.program.peak_entries)
        best, found = -np.inf, {}
        for start in range(0, count := prod(radices), block):
            numbers = np.arange(start, min(start + block, count))
            digits = numbers[:, None] // np.cumprod([1, *radices])[:-1] % np.array(radices, int)
            tried = dict(zip(others, np.hsplit(digits, ends), strict=False))
            weights = self._weigh([replier], tried, strategies=len(numbers), slip=-np.inf)[replier]
            tried[replier] = weights.best()
            values = weights.total(tried[replier])
            if values.max() > best:
                best, found = values.max(), {d: tried[d][values.argmax()] for d in tried}
        return found

    def _weigh(self, decisions: list[int], choices: Choices, **how: Any) -> dict[int, _Weights]:
        values = dense(self._run(choices, [self._outputs[d] for d in decisions], **how).values)
        shapes = [(self._settings[d], self._problem.sizes[d]) for d in decisions]
        tables = np.hsplit(values, np.cumsum(list(map(prod, shapes))))
        return {
            decision: _Weights(*table.reshape(3, -1, *shape))
            for decision, table, shape in zip(decisions, tables, shapes, strict=False)
        }

    def _log_policies(self, choices: Choices, strategies: int, slip: float) -> np.ndarray:
        """For each strategy, the tables of all its policies, end to end."""
        sizes = self._option_counts
        taken = np.full((strategies, len(sizes)), -1)
        for decision, options in choices.items():
            taken[:, self._spans[decision]] = options
        logs = np.where(taken < 0, -np.log(sizes), slip).repeat(sizes, axis=1)
        strategy, setting = np.nonzero(taken >= 0)
        logs[strategy, (sizes.cumsum() - sizes)[setting] + taken[strategy, setting]] = 0.0
        return logs

    def _run(
        self,
        choices: Choices,
        wanted: list[int],
        strategies: int = 1,
        counted: Iterable[int] | None = None,
        slip: float = _LOG_SLIP,
    ) -> Result:
        """A row for each state of the root selector and each strategy.

        A decision with no `choices` is taken at random. Only the `counted` utilities count.
        """
        graph, _, first, root = self._selected
        policies = self._log_policies(choices, strategies, slip)
        inputs = np.hstack([policies, np.zeros((strategies, sum(graph.sizes)))])
        states = np.full((3, strategies, len(graph.sizes)), -1, np.int32)
        if counted is not None:
            selectors = states[..., first : first + len(self._problem.utilities)]
            selectors[:] = 0
            selectors[..., list(counted)] = -1
        states[..., root] = np.arange(3)[:, None]
        rows = states.reshape(3 * strategies, -1), np.tile(inputs, (3, 1))
        result = self._engine.runner(GRADIENTS).run(Cases(*rows, np.array(wanted, np.int64)))
        self._problem.check_possible(result.totals[0])
        return result
