"""Marginals that are too costly together, though each is within reach.

A variable that the evidence does not need can be pruned or merged away, unless it is asked about.
Asking about thousands at once, such as every unobserved finding, ties all their causes together.
Most of them take just one more row on the plan of the evidence. The rest get plans of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import inf

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.floats import log_of, standard_arithmetic
from jtree.program import Goal, Kind
from jtree.runtime import costs
from jtree.runtime.graph import Family, spans
from jtree.runtime.options import Options
from jtree.runtime.reduction.ordering import Candidate
from jtree.runtime.reduction.pruning import Network, Pattern, Pruned

LEAST_COMPLEMENT = 1e-4
"""A smaller probability would lose too many digits if it were taken as one less another."""


class Piecewise:
    """The marginals of one pattern's rows. `run` answers a pattern, and `candidate` sizes it up."""

    def __init__(
        self,
        network: Network,
        options: Options,
        candidate: Callable[[Pattern], Candidate],
        run: Callable[[Pattern, Goal, Cases], Result],
    ) -> None:
        self._network, self._options, self._candidate, self._run = network, options, candidate, run

    @standard_arithmetic()
    def marginals(self, pattern: Pattern, goal: Goal, cases: Cases) -> Result:
        rows, offsets = len(cases.states), self._network.offsets
        known = self._leaves(pattern, cases)
        rest = pattern._replace(asked=pattern.asked.difference(known))
        parts = [rest]
        base = cache(lambda: self._network.prune(pattern._replace(asked=frozenset())))
        if self._is_tangled(rest, base) or not self._is_cheap(rest, rows):
            known |= self._levels(rest, base(), cases)
            rest = pattern._replace(asked=pattern.asked.difference(known))
            parts = [rest] if self._is_cheap(rest, rows) else self._pieces(rest, base(), rows)
        if parts == [pattern]:
            return self._run(pattern, goal, cases)
        values = np.empty((rows, offsets[-1]))
        for part in parts:
            wanted = np.array(sorted(part.asked), np.int64)
            result = self._run(part, goal, replace(cases, wanted=wanted))
            values[:, spans(offsets, wanted)] = result.values
        if known:
            logs = np.hstack([*known.values()])
            found = logs if goal.log else np.exp(logs - result.totals[:, None])
            values[:, spans(offsets, [*known])] = found
        if cases.wanted is not None:
            values = values.take(spans(offsets, cases.wanted), axis=1)
        return Result(result.totals, values)

    def _is_tangled(self, pattern: Pattern, base: Callable[[], Pruned]) -> bool:
        """Whether the asked variables pin down chains whose shared inputs close many loops.

        That graph is seldom narrow, and ordering it to find out takes as long as the answer.
        """
        if len(pattern.asked & self._network.inner) < costs.MANY_LOOPS:
            return False
        inputs = [parent for _, merged in base().families for parent in merged.parents]
        loops = len(inputs) - len(set(inputs)) - len(base().families)
        return min(loops, len(pattern.asked & base().merged)) >= costs.MANY_LOOPS

    def _is_cheap(self, pattern: Pattern, rows: int) -> bool:
        with suppress(TooLargeError):
            return self._candidate(pattern).is_cheap(rows) and not self._options.forced.pieces
        return False

    def _seconds(self, pattern: Pattern, rows: int) -> float:
        with suppress(TooLargeError):
            return self._candidate(pattern).seconds(rows)
        return inf

    def _totals(
        self, pattern: Pattern, cases: Cases, logs: np.ndarray, free: Sequence[int] = ()
    ) -> np.ndarray:
        """(rows, lines): each row's total under each line of `logs`, with `free` unobserved."""
        totals = []
        for case in cases.blocks(1):
            states = case.states.repeat(len(logs), axis=0)
            states[:, list(free)] = -1
            weights = logs if case.log_weights is None else logs + case.log_weights
            totals.append(self._run(pattern, Goal(Kind.TOTAL), Cases(states, weights)).totals)
        return np.array(totals)

    def _leaves(self, pattern: Pattern, cases: Cases) -> dict[int, np.ndarray]:
        """The log weights of many two-state leaves, each from a row in which it is absent."""
        network, width = self._network, self._network.offsets[-1]
        binary = np.flatnonzero((network.leaves >= 0) & (np.diff(network.offsets) == 2)).tolist()
        leaves = sorted(pattern.asked.intersection(binary) - pattern.observed - pattern.weighed)
        if len(leaves) < (1 if self._options.forced.pieces else costs.MANY_LEAVES):
            return {}
        parents = pattern.weighed.union(*[network.scopes[network.cpts[v]][:-1] for v in leaves])
        base = pattern._replace(weighed=parents, asked=frozenset())
        if self._seconds(base, len(leaves) * len(cases.states)) > self._options.time_limit:
            return {}
        found = {}
        for block in np.array_split(leaves, 1 + len(leaves) * width // costs.BLOCK_ENTRIES):
            logs = np.zeros((1 + len(block), width))
            for line, (columns, weights) in enumerate(map(network.split, block.tolist()), 1):
                logs[line, columns] = weights
            total, *absences = self._totals(base, cases, logs).T
            for leaf, absent in zip(block.tolist(), absences, strict=True):
                present = np.where(total > -inf, -np.expm1(absent - total), 1)
                if present.min() >= LEAST_COMPLEMENT:
                    both = np.column_stack([absent, total + np.log(present)])
                    found[leaf] = both[:, ::-1] if network.leaves[leaf] else both
        return found

    def _levels(self, pattern: Pattern, base: Pruned, cases: Cases) -> dict[int, np.ndarray]:
        """The log weights of the variables within chains of ORs that end in a present leaf.

        Each input takes one more row, in which it is the first to fire. A variable is present if
        that input lies before it, so nothing is subtracted.
        """
        network, found = self._network, {}
        merged = (inputs.members[::-1] for _, inputs in base.families)
        chains = [members for members in merged if self._suits_rows(members, pattern, cases)]
        parents = {parent for chain in chains for member in chain for parent in member.scope[:-1]}
        shared = pattern._replace(
            weighed=pattern.weighed | parents.difference(base.merged, pattern.asked),
            asked=pattern.asked.intersection(base.variables),
        )
        for chain in chains:
            logs, scales, ends = _first_to_fire(chain, network.offsets)
            totals = self._totals(shared, cases, logs, free=chain[-1].scope[-1:]) + scales
            totals = np.hstack([totals, np.full((len(totals), 1), -inf)])
            present = np.logaddexp.accumulate(totals, axis=1)[:, ends - 1]
            absent = np.logaddexp.accumulate(totals[:, ::-1], axis=1)[:, ::-1][:, ends]
            for member, both in zip(chain, np.stack([absent.T, present.T], 2), strict=False):
                found[member.scope[-1]] = both[:, ::-1] if member.combination.outcomes[0] else both
        return found

    def _suits_rows(self, members: Sequence[Family], pattern: Pattern, cases: Cases) -> bool:
        """Whether merged families, lowest first, are a chain for `_levels` that fits one block."""
        network, top = self._network, members[-1].scope[-1]
        outcomes = members[-1].combination.outcomes
        return (
            any(member.scope[-1] in pattern.asked for member in members[:-1])
            and all(lower.scope[-1] in upper.scope for lower, upper in pairwise(members))
            and len(outcomes) == 2
            and network.leaves[top] >= 0
            and top not in pattern.weighed
            and bool((cases.states[:, top] == outcomes[1]).all())
            and sum(len(m.scope) for m in members) * network.offsets[-1] < costs.BLOCK_ENTRIES
        )

    def _pieces(self, pattern: Pattern, base: Pruned, rows: int) -> list[Pattern]:
        """Patterns that share out the asked variables, unless they would take longer than one."""
        groups = _groups(self._network, set(pattern.asked), base)
        pieces = [pattern._replace(asked=frozenset(group)) for group in groups]
        if len(pieces) < 2 or self._options.forced.pieces:
            return pieces or [pattern]
        together = self._seconds(pattern, rows)
        # The first is taken to be typical, until the cost of the rest is known.
        if len(pieces) * self._seconds(pieces[0], rows) > min(together, self._options.time_limit):
            return [pattern]
        for piece in pieces if together < inf else ():
            if (together := together - self._seconds(piece, rows)) < 0:
                return [pattern]
        return pieces


def _first_to_fire(
    chain: Sequence[Family], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each leak and input of a chain of ORs, the weights under which it is the first to fire.

    They are likelihoods (inputs, states) and scalars (inputs,), in logs. The third array counts the
    inputs up to each member but the last.
    """
    effects, owners, ends, below = [], [], [], -1
    for scope, (own, leak, _, _) in chain:
        inputs = [(p, effect) for p, effect in zip(scope, own, strict=False) if p != below]
        # A leak is an input on the column that follows all the states.
        inputs += [(len(offsets) - 1, leak[None])] if leak[1] else []
        owners += [parent for parent, _ in inputs]
        effects += [effect for _, effect in inputs]
        ends.append(len(owners))
        below = scope[-1]
    lines = np.arange(len(owners)).repeat(list(map(len, effects)))
    spanned = spans(np.append(offsets, [offsets[-1] + 1]), owners)
    used, columns = np.unique(spanned, return_inverse=True)
    quiet, fires = log_of(np.concatenate(effects)).T
    weights = np.zeros((len(owners) + 1, len(used)))
    weights[lines + 1, columns] = quiet
    weights = weights.cumsum(axis=0)[:-1]
    weights[lines, columns] += fires
    logs = np.zeros((len(owners), offsets[-1] + 1))
    logs[:, used] = weights
    return logs[:, :-1], logs[:, -1], np.array(ends[:-1])


def _groups(network: Network, asked: set[int], base: Pruned) -> Iterator[set[int]]:
    """Those merged into each family; then each other one with its ancestors, children first.

    The variables that the evidence needs anyway join the first group.
    """
    free, done = asked.intersection(base.variables), {*base.variables, *base.merged}
    groups = [asked.intersection(m.scope[-1] for m in f.members[1:]) for _, f in base.families]
    left = asked - done
    for variable in network.children_first() if left else ():
        if variable in left:
            above = network.relevant([variable], done)
            groups.append(left.intersection(v for index in above for v in network.scopes[index]))
            left -= groups[-1]
    for group in filter(None, groups):
        yield group | free
        free = set()
