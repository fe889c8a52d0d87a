"""Marginals that are too costly together, though each is within reach.

A variable that no evidence depends on matters only to its own marginal and its descendants'. But
asking about thousands of them at once, such as every unobserved finding, ties all their causes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import inf

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.floats import standard_arithmetic
from jtree.runtime import costs
from jtree.runtime.graph import spans
from jtree.runtime.pruning import Network, Pattern

LEAST_COMPLEMENT = 1e-4
"""A smaller probability would lose too many digits if it were taken as one less another."""


def pieces(
    network: Network, pattern: Pattern, together: float, seconds: Callable[[Pattern], float]
) -> Sequence[Pattern]:
    """Patterns that share out the asked variables; none if they would take `together` seconds."""
    if not together:
        return ()
    found = [pattern._replace(asked=frozenset(group)) for group in _groups(network, pattern)]
    if len(found) < 2 or together == inf:
        return found if len(found) > 1 else ()
    first = seconds(found[0])
    if first * len(found) > together:
        return ()
    left = together - first
    return found if all((left := left - seconds(piece)) > 0 for piece in found[1:]) else ()


def _groups(network: Network, pattern: Pattern) -> Iterator[set[int]]:
    """Those merged into each family; then each other one with its ancestors, children first.

    The variables that the evidence needs anyway join the first group.
    """
    base = network.prune(pattern._replace(asked=frozenset()))
    free, chains = set(pattern.asked.intersection(base.variables)), defaultdict(set)
    for variable in pattern.asked.intersection(base.merged):
        chains[base.merged[variable]].add(variable)
    left, done = set(pattern.asked) - free - base.merged.keys(), {*base.variables, *base.merged}
    for group in chains.values():
        yield group | free
        free = set()
    for variable in network.children_first() if left else ():
        if variable in left:
            above = network.relevant([variable], done)
            group = left.intersection(v for index in above for v in network.scopes[index])
            left -= group
            yield group | free
            free = set()
    if left or free:
        yield left | free


@standard_arithmetic()
def absent_leaves(
    network: Network,
    cases: Cases,
    asked: frozenset[int],
    log: bool,
    total: Callable[[Cases], Result],
) -> tuple[Result, list[int]]:
    """The marginals of many two-state leaves, and which those are.

    Each takes one more row, in which it is absent. All such rows share the plan of the evidence.
    """
    is_leaf = (network.leaves >= 0) & (np.diff(network.offsets) == 2) & (cases.states < 0).all(0)
    is_leaf[network.weighed(cases.log_weights)] = False
    leaves = np.array(sorted(asked.intersection(np.flatnonzero(is_leaf).tolist())), np.intp)
    if len(leaves) >= costs.MANY_LEAVES:
        with suppress(TooLargeError):
            totals = total(cases).totals[:, None]
            logs = np.array(
                [_with_each_absent(network, case, leaves, total) for case in cases.blocks(1)]
            )
            absent = np.exp(np.minimum(logs - totals, 0))
            is_precise = ~(absent > 1 - LEAST_COMPLEMENT).any(axis=0)
            both = np.stack(
                [logs, totals + np.log1p(-np.nan_to_num(absent))] if log else [absent, 1 - absent],
                2,
            )
            both = np.where(network.leaves[leaves, None] == 0, both, both[..., ::-1])[:, is_precise]
            return Result(totals[:, 0], both.reshape(len(both), -1)), leaves[is_precise].tolist()
    return Result(np.empty(0), np.empty(0)), []


def _with_each_absent(
    network: Network, case: Cases, leaves: np.ndarray, total: Callable[[Cases], Result]
) -> np.ndarray:
    totals = []
    for block in np.array_split(
        leaves, 1 + len(leaves) * network.offsets[-1] // costs.BLOCK_ENTRIES
    ):
        states = case.states.repeat(len(block), axis=0)
        states[np.arange(len(block)), block] = network.leaves[block]
        logs = None if case.log_weights is None else case.log_weights.repeat(len(block), axis=0)
        totals.append(total(Cases(states, logs)).totals)
    return np.concatenate(totals)


def assemble(
    sizes: Sequence[int], wanted: np.ndarray | None, answers: Sequence[tuple[list[int], Result]]
) -> Result:
    """The marginals of `wanted`, or of all, from the results for some variables each."""
    variables = [variable for answered, _ in answers for variable in answered]
    places = np.empty(len(sizes), np.intp)
    places[variables] = range(len(variables))
    offsets = np.cumsum([0, *(sizes[variable] for variable in variables)])
    columns = spans(offsets, places if wanted is None else places[wanted])
    return Result(answers[0][1].totals, np.hstack([r.values for _, r in answers]).take(columns, 1))
