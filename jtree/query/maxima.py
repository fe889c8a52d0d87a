"""Maxima as numbers, on a clique tree. `noisy` has the variant for large noisy families."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import compress
from math import inf, log, prod
from typing import NamedTuple

import numpy as np

from jtree.contract import Result
from jtree.domain.arcs import ancestors
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.models import Factor, FactorGraph
from jtree.program import Goal, Kind
from jtree.program.steps import Scope
from jtree.query.conditioning import PrefixSearch, Ranked, TreeSearch, rounded
from jtree.runtime import costs
from jtree.runtime.engine import MAX, SUM
from jtree.runtime.graph import weighed_variables
from jtree.runtime.solvers.solver import BEST, LOG_MARGINALS, GraphSolver, Solver
from jtree.runtime.solvers.trees import small_tree
from jtree.structure.budget import HOPELESS_ENTRIES

MAX_RANKED_CELLS = 2**26


class Maxima:
    """Maxima on a clique tree. In each method, `variables` are chosen and the rest are summed."""

    is_costly = False
    """Whether each row takes a search of its own."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._rival = lru_cache(maxsize=64)(partial(_Rival.of, solver))

    def best(self, variables: Sequence[int] | None, cases: Cases) -> Ranked:
        """Each row's best states. None stands for all variables. An impossible row weighs -inf."""
        if variables is not None and len(cases.states) > 1 and self._may_settle:
            settled = self._settled_rows(variables, cases)
            if settled.any() and not settled.all():
                totals, states = np.empty(len(settled)), np.empty_like(cases.states)
                for rows in settled, ~settled:
                    totals[rows], states[rows] = self.best(variables, cases.only(rows))
                return totals, states
        goal, semiring = self._goal(variables, cases)
        if not (rival := self._rival_of(goal)) or not (searched := rival.serves(cases)).any():
            return self._best_on_tree(goal, semiring, cases)
        totals, states = np.full(len(cases.states), np.nan), cases.states.clip(0)
        for row, case in compress(enumerate(cases.blocks(1)), searched):
            if found := rival.search.best(1, case):
                totals[row], states[row] = (
                    (found[0][0], found[1][0]) if len(found[0]) else (-inf, 0)
                )
        if (left := np.isnan(totals)).any():
            totals[left], states[left] = self._best_on_tree(goal, semiring, cases.only(left))
        return totals, states

    def _best_on_tree(self, goal: Goal, semiring: str, cases: Cases) -> Ranked:
        ranks = np.zeros((1, self.solver.choices(goal, semiring)))
        ranked = Cases(cases.states, cases.log_weights, None, ranks)
        result = self.solver.run(goal, ranked, semiring)
        assert result.states is not None
        return result.totals, result.states[:, 0]

    def max_marginals(self, variables: Sequence[int], case: Cases) -> np.ndarray:
        """End to end, the log weight of the best assignment through each state."""
        if not isinstance(variables, range):
            case.wanted = np.array(variables, np.int64)
        return self.solver.run_possible(LOG_MARGINALS, case, MAX).values[0]

    def top_k(self, variables: Sequence[int] | None, k: int, case: Cases) -> Ranked:
        """The k > 0 best assignments of one case, by Lawler's (1972) partition of the traceback.

        An assignment is named by the rank that it takes at each choice. Its successors raise by
        one the rank at its last departure from rank 0, or at a later choice, and lose exactly that
        choice's gap. So every assignment has one predecessor, which is at least as good. Each
        round traces all the successors that could still be among the k best.

        Ranks name an assignment only within one plan, and another thread may change a wide model's
        plan between two runs. So each round repeats a line of the last, and starts again if that
        now differs.
        """
        solver, (goal, semiring) = self.solver, self._goal(variables, case)
        rival = self._rival_of(goal) if k <= costs.MOST_PREFIXES else None
        is_served = rival and ((k > 1 and not rival.is_wide) or rival.serves(case).item())
        if rival and is_served and (found := rival.search.best(k, case)):
            if not len(found[0]):
                raise solver.impossible(case)
            return found
        choices = solver.choices(goal, semiring)
        most = MAX_RANKED_CELLS // max(1, len(solver.domain.names) + choices)
        if k > most and self._log_count(variables, case) > log(most):
            raise _too_many(k)
        ranks, departures, losses = np.zeros((1, choices)), np.zeros(1, np.intp), np.zeros(1)
        all_states, all_losses, bar = [], np.empty(0), inf
        repeated, earlier = ranks[:0], None
        while len(ranks):
            if len(all_losses) + len(ranks) > most:
                raise _too_many(k)
            ranked = Cases(case.states, case.log_weights, None, np.vstack([repeated, ranks]))
            result = solver.run_possible(goal, ranked, semiring)
            if earlier and not _continues(earlier, result):
                return self.top_k(variables, k, case)
            assert result.states is not None and result.gaps is not None  # noqa: PT018
            states, gaps = result.states[0, len(repeated) :], result.gaps[0, len(repeated) :]
            repeated, earlier = ranks[-1:], result
            all_states.append(states)
            all_losses = np.concatenate([all_losses, losses])
            successors = gaps + losses[:, None]
            parents, departures = np.nonzero(
                (successors < bar) & (np.arange(choices) >= departures[:, None])
            )
            losses = successors[parents, departures]
            pool = np.concatenate([all_losses, losses])
            leaders = rounded(pool).argsort(kind="stable")[:k]
            if len(leaders) == k:
                bar = pool[leaders[-1]]
            new = leaders[leaders >= len(all_losses)] - len(all_losses)
            ranks, departures, losses = ranks[parents[new]], departures[new], losses[new]
            ranks[np.arange(len(new)), departures] += 1
        losses = np.maximum.accumulate(all_losses[leaders])
        return result.totals.item() - losses, np.concatenate(all_states)[leaders]

    def _rival_of(self, goal: Goal) -> _Rival | None:
        return self._rival(goal.variables) if goal.variables and self.solver.has_tree else None

    def _goal(self, variables: Sequence[int] | None, cases: Cases) -> tuple[Goal, str]:
        if variables is None or self._settle_the_rest(variables, cases):
            return BEST, MAX
        return Goal(Kind.MARGINAL_MAP, tuple(sorted(variables))), SUM

    def _settle_the_rest(self, variables: Sequence[int], cases: Cases) -> bool:
        """Whether these leave one state for each other variable, as basic events do for gates.

        Then every sum has one term, and the tree need not keep sums before maxima. Without a
        tree for the whole, the sums are kept, since they let barren variables be dropped.
        """
        if len(variables) == len(self.solver.domain.names):
            return True
        return self._may_settle and bool(self._settled_rows(variables, cases).all())

    @property
    def _may_settle(self) -> bool:
        return not self.solver.deferred and bool(self._functions)

    def _settled_rows(self, variables: Sequence[int], cases: Cases) -> np.ndarray:
        return (
            np.delete(cases.states, [*self._functions, *variables], 1).min(axis=1, initial=0) >= 0
        )

    @cached_property
    def _functions(self) -> frozenset[int]:
        """The variables that their parents determine."""
        factors, scopes = self.solver.factors, self.solver.scopes
        return frozenset([s[-1] for f, s in zip(factors, scopes, strict=True) if _is_function(f)])

    def _log_count(self, variables: Sequence[int] | None, case: Cases) -> float:
        """At most the log of the number of possible assignments. It is exact for all variables."""
        solver = self.solver.whole
        case = solver.adopt(case)
        logs = case.log_weights
        factors = [
            factor._replace(values=(factor.log_values() > -inf) * 1.0, log=False, child=None)
            for factor in solver.factors
        ]
        counter = GraphSolver(FactorGraph.over(solver.graph, factors), solver.options, like=solver)
        allowed = None if logs is None else np.where(logs > -inf, 0.0, -inf)
        summed = () if variables is None else np.delete(solver.domain.sizes, variables)
        return counter.log_partition(Cases(case.states, allowed)) - np.log(summed).sum()


def most_entries(solver: Solver) -> float:
    """The largest tree for maxima that runs sooner than a search."""
    if not solver.has_tree:
        return costs.LARGEST_TREE_ENTRIES
    own = solver.origin.whole.engine.skeleton.tree.table_entries
    return max(costs.SEARCH_TREE_ENTRIES, costs.SEARCH_TREE_GROWTH * own)


class _Rival(NamedTuple):
    """A search that may take less time than a large tree that sums the rest first."""

    search: PrefixSearch
    chosen: Scope
    sizes: np.ndarray
    offsets: Sequence[int]
    """Of the states of all the model's variables."""
    rows: float
    """The prefixes that are worth weighing in place of that tree."""
    is_wide: Callable[[bytes, Scope], bool] | None
    """If that tree is huge, each pattern of findings gets its own, which this sizes up."""

    @classmethod
    def of(cls, solver: Solver, chosen: Scope) -> _Rival | None:
        sizes = [solver.domain.sizes[variable] for variable in chosen]
        if len(chosen) > costs.PREFIX_VARIABLES or prod(sizes) <= costs.BOUND_ENTRIES:
            return None
        tree = small_tree(solver.domain.sizes, solver.scopes, HOPELESS_ENTRIES, chosen)
        if (entries := tree.table_entries if tree else inf) <= most_entries(solver):
            return None
        own = solver.origin.whole.engine.skeleton.tree.table_entries
        rows = costs.PREFIX_SHARE * entries / (own + costs.ENTRIES_PER_PREFIX)
        search = TreeSearch.if_quick(solver, chosen, rows)
        is_wide = lru_cache(costs.KEPT_PATTERNS)(partial(_is_wide, solver, chosen))
        is_huge = entries > costs.HUGE_TREE_ENTRIES
        return cls(
            search,
            chosen,
            np.array(sizes, float),
            solver.domain.offsets,
            rows,
            is_wide if is_huge else None,
        )

    def serves(self, cases: Cases) -> np.ndarray:
        """The rows to search for. A finding on a chosen variable cuts the tree, and no prefix."""
        if self.is_wide:
            weighed = tuple(weighed_variables(cases.log_weights, self.offsets).tolist())
            masks = (row.tobytes() for row in cases.states < 0)
            return np.array([self.is_wide(hidden, weighed) for hidden in masks], bool)
        cut = np.where(cases.states[:, self.chosen] < 0, 1, self.sizes).prod(axis=1)
        return self.rows >= cut * len(self.chosen)


def _is_wide(solver: Solver, chosen: Scope, hidden: bytes, weighed: Scope) -> bool:
    """Whether the variables that a mask marks need a large tree, if the chosen ones come last.

    As in a plan for the evidence, a CPT goes if nothing at or below it is needed.
    """
    cpts, scopes = solver.numbered.cpts, list(solver.scopes)
    if cpts and -1 not in cpts and len(cpts) == len(scopes):
        needed = [*chosen, *weighed, *(v for v, is_hidden in enumerate(hidden) if not is_hidden)]
        scopes = [
            scopes[cpts[v]] for v in sorted(ancestors(needed, lambda v: scopes[cpts[v]][:-1]))
        ]
    scopes = [tuple([v for v in scope if hidden[v]]) for scope in scopes]
    last = [variable for variable in chosen if hidden[variable]]
    return not small_tree(solver.domain.sizes, scopes, costs.SEARCH_TREE_ENTRIES, last)


def _continues(earlier: Result, later: Result) -> bool:
    """Whether the first line of one run is the last of another, to rounding."""
    assert earlier.states is not None and later.states is not None  # noqa: PT018
    assert earlier.gaps is not None and later.gaps is not None  # noqa: PT018
    if (earlier.states[0, -1] != later.states[0, 0]).any():
        return False
    before, after, size = earlier.gaps[0, -1], later.gaps[0, 0], 1 + abs(later.totals.item())
    return (before == after).all() or np.allclose(before, after, 1e-4, 1e-9 * size)


def _is_function(factor: Factor) -> bool:
    """Whether it is a CPT with one possible state in each row."""
    if factor.child is None or factor.log:
        return False
    values = factor.values
    possible = np.count_nonzero(values.data if factor.is_sparse else values)
    return bool(possible * values.shape[-1] == values.size)


def _too_many(k: int) -> TooLargeError:
    return TooLargeError(
        f"ranking {k:,} assignments passes the limit of {MAX_RANKED_CELLS:,} states and choices "
        "in all; ask for fewer"
    )
