"""The worth of each option under given policies, and the searches that build on it.

Policies are tables that each case supplies. The derivative of the total by one of them is, for each
setting and option, its probability times its expected utility.
"""

from __future__ import annotations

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

    def worths(self, choices: Choices) -> dict[int, np.ndarray]:
        """For each decision, by setting and then option: the expected sum of all utilities."""
        values = dense(self._run(choices, list(self._outputs.values())).values)
        ends = np.cumsum([count * self._problem.sizes[d] for d, count in self._settings.items()])
        return dict(zip(self._needs, np.split(_Weights(*values).worths(), ends), strict=False))

    def value(self, choices: Choices) -> float:
        """The expected utility of a strategy."""
        return _Weights(*self._run(choices, [], slip=-np.inf).totals).worths().item()

    def sweep(self, choices: Choices) -> bool:
        """Give each decision in turn its best policy, in place. Returns whether any changed."""
        changed = False
        for decision in self._needs:
            weights = self._weigh(decision, choices, counted=self._arcs.affects(decision))
            best = weights.best(choices.get(decision))[0]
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
            weights = self._weigh(replier, tried, strategies=len(numbers), slip=-np.inf)
            tried[replier] = weights.best()
            values = weights.total(tried[replier])
            if values.max() > best:
                best, found = values.max(), {d: tried[d][values.argmax()] for d in tried}
        return found

    def _weigh(self, decision: int, choices: Choices, **how: Any) -> _Weights:
        values = dense(self._run(choices, [self._outputs[decision]], **how).values)
        shape = self._settings[decision], self._problem.sizes[decision]
        return _Weights(*values.reshape(3, -1, *shape))

    def _run(
        self,
        choices: Choices,
        wanted: list[int],
        strategies: int = 1,
        counted: list[bool] | None = None,
        slip: float = _LOG_SLIP,
    ) -> Result:
        """A row for each state of the root selector and each strategy.

        A decision with no `choices` is taken at random. Only the `counted` utilities count.
        """
        graph, _, first, root = self._selected
        policies = []
        for other, count in self._settings.items():
            logs = np.full((strategies, count, size := graph.sizes[other]), -np.log(size))
            if other in choices:
                logs[:] = np.where(choices[other][..., None] == np.arange(size), 0.0, slip)
            policies.append(logs.reshape(strategies, -1))
        inputs = np.hstack([*policies, np.zeros((strategies, sum(graph.sizes)))])
        states = np.full((3, strategies, len(graph.sizes)), -1, np.int32)
        states[..., first + np.flatnonzero(np.logical_not(counted or []))] = 0
        states[..., root] = np.arange(3)[:, None]
        rows = states.reshape(3 * strategies, -1), np.tile(inputs, (3, 1))
        result = self._engine.runner(GRADIENTS).run(Cases(*rows, np.array(wanted, np.int64)))
        self._problem.check_possible(result.totals[0])
        return result
