"""Queries that choose: the best assignments, and marginal MAP."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from operator import getitem

import numpy as np

from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.program import Goal, Kind
from jtree.query.posteriors import log_partition, possible
from jtree.query.results import Explanation
from jtree.runtime.engine import MAX, SUM, Engine

BEST = Goal(Kind.BEST)

MAX_RANKED_CELLS = 2**26


def best(
    engine: Engine, variables: Sequence[int] | None, cases: Cases
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's greatest log weight, and the states (rows, variables) that give it.

    Only `variables` are chosen, and the rest summed; None stands for all.
    """
    goal, semiring = BEST, MAX
    if variables is not None and len(variables) < len(engine.domain.names):
        goal, semiring = Goal(Kind.MARGINAL_MAP, tuple(sorted(variables))), SUM
    ranks = np.zeros((1, engine.choices(goal, semiring)))
    result = engine.runner(goal, semiring).run(Cases(cases.states, cases.log_weights, None, ranks))
    assert result.states is not None
    return result.totals, result.states[:, 0]


def mpe(engine: Engine, cases: Cases) -> Explanation:
    states, log_weight = _best_of_one(engine, None, cases)
    domain = engine.domain
    assignment = dict(zip(domain.names, map(getitem, domain.states, states), strict=True))
    return Explanation(assignment, log_weight, partial(log_partition, engine, cases))


def marginal_map(engine: Engine, variables: Sequence[int], cases: Cases) -> Explanation:
    states, log_weight = _best_of_one(engine, variables, cases)
    domain = engine.domain
    assignment = {domain.names[v]: domain.states[v][states[v]] for v in variables}
    return Explanation(assignment, log_weight, partial(log_partition, engine, cases))


def _best_of_one(
    engine: Engine, variables: Sequence[int] | None, cases: Cases
) -> tuple[list[int], float]:
    totals, states = best(engine, variables, cases)
    if totals.item() == -np.inf:
        raise engine.encoder.impossible(cases)
    return states[0].tolist(), totals.item()


def top_k(engine: Engine, k: int, cases: Cases) -> list[Explanation]:
    """The k best assignments, by Lawler's (1972) partition of the traceback.

    An assignment is named by the rank that it takes at each choice. Its successors raise by one
    the rank at its last departure from rank 0, or at a later choice, and lose exactly that
    choice's gap. So every assignment has one predecessor, which is at least as good. Each round
    traces all the successors that could still be among the k best.
    """
    if k == 0:
        return []
    choices = engine.choices(BEST, MAX)
    ranks, departures, losses = np.zeros((1, choices)), np.zeros(1, np.intp), np.zeros(1)
    all_states, all_losses = [], np.empty(0)
    bar = np.inf
    while len(ranks):
        if (len(all_losses) + len(ranks)) * (len(engine.domain.names) + choices) > MAX_RANKED_CELLS:
            raise TooLargeError(
                f"ranking {k:,} assignments passes the limit of {MAX_RANKED_CELLS:,} states and "
                "choices in all; ask for fewer"
            )
        result = possible(engine, BEST, Cases(cases.states, cases.log_weights, None, ranks), MAX)
        assert result.states is not None and result.gaps is not None  # noqa: PT018
        all_states.append(result.states[0])
        all_losses = np.concatenate([all_losses, losses])
        successors = result.gaps[0] + losses[:, None]
        parents, departures = np.nonzero(
            (successors < bar) & (np.arange(choices) >= departures[:, None])
        )
        losses = successors[parents, departures]
        pool = np.concatenate([all_losses, losses])
        leaders = pool.argsort(kind="stable")[:k]
        if len(leaders) == k:
            bar = pool[leaders[-1]]
        new = leaders[leaders >= len(all_losses)] - len(all_losses)
        ranks, departures, losses = ranks[parents[new]], departures[new], losses[new]
        ranks[np.arange(len(new)), departures] += 1

    domain, total = engine.domain, cache(partial(log_partition, engine, cases))
    log_weights = (result.totals.item() - all_losses[leaders]).tolist()
    return [
        Explanation(
            dict(zip(domain.names, map(getitem, domain.states, row), strict=True)), w, total
        )
        for row, w in zip(np.concatenate(all_states)[leaders].tolist(), log_weights, strict=True)
    ]
