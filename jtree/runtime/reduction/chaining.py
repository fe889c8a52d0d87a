"""A pruned network as an ordinary graph, whose families are chains, and the way back from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from math import inf, prod

import numpy as np

from jtree.contract import Result
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.factors import Factor
from jtree.factors.combination import Combination
from jtree.floats import standard_arithmetic
from jtree.program import Goal, Kind
from jtree.program.steps import Scope
from jtree.runtime import costs
from jtree.runtime.graph import NumberedGraph, spans
from jtree.runtime.options import Options
from jtree.runtime.reduction.pruning import Network, Pattern, Pruned
from jtree.structure import build_tree
from jtree.structure.bracketing import Shape, bracket
from jtree.structure.budget import Moves


class Chained:
    """The graph of one pattern. It numbers the variables left, then copies, then levels."""

    @standard_arithmetic()
    def __init__(
        self,
        network: Network,
        pattern: Pattern,
        pruned: Pruned,
        options: Options,
        tables: bool = True,
    ) -> None:
        """With `tables`, a small family is one table, and not a chain."""
        outer, self._tables = network.graph, pruned.tables
        self.sources = sources = list(pruned.variables)
        """The model's variable behind each of the graph's, as far as the copies go."""
        numbers = {variable: number for number, variable in enumerate(sources)}
        taken: set[int] = set()

        def numbered(variables: Sequence[int]) -> Scope:
            if pattern.observed.isdisjoint(variables):
                return tuple(map(numbers.__getitem__, variables))
            scope = []
            for variable in variables:
                scope.append(len(sources) if variable in taken else numbers[variable])
                if variable in taken:
                    sources.append(variable)
                elif variable in pattern.observed:
                    taken.add(variable)
            return tuple(scope)

        scopes = [numbered(outer.scopes[index]) for index in pruned.tables]
        factors, chains = [outer.factors[index] for index in pruned.tables], []
        for index, merged in pruned.families:
            scope, combination = network.families[index]
            if len(merged.members) > 1 or not (tables and is_small(outer.sizes, scope, options)):
                chains.append((numbered([*merged.parents, scope[-1]]), merged, combination))
            else:
                scopes.append(numbered(outer.scopes[index] or scope))
                factors.append(network.table(index))

        sizes, shapes = [outer.sizes[variable] for variable in sources], []
        for (*parents, child), merged, combination in chains:
            leaks = range(len(sizes), len(sizes) + len(merged.leaks))
            shapes.append(Shape([*parents, *leaks], child, len(combination.leak)))
            sizes += [1] * len(leaks)
        self.order: list[int] | None = None
        """The elimination order that the chains were made for, if they shape the graph."""
        chain_ends: dict[int, int] = {}
        if chains:
            # A few short chains in a large graph are not worth a search before it is simplified.
            are_few = 4 * sum(len(shape.inputs) for shape in shapes) < len(scopes)
            sizes, links, order = _bracket(sizes, scopes, shapes, options, are_few)
            self.order = None if are_few else order
            for (scope, merged, combination), own in zip(chains, links, strict=True):
                factors += _links(combination, [*merged.effects, *merged.leaks], own, scope[-1])
                scopes += own
                chain_ends |= dict.fromkeys([link[-1] for link in own], scope[-1])
        names = [(outer.names or range(len(outer.sizes)))[variable] for variable in sources]
        levels = (chain_ends.get(number) for number in range(len(names), len(sizes)))
        names += ["a leak" if end is None else f"link to {names[end]}" for end in levels]
        needed = pattern.observed | pattern.weighed | pattern.asked
        hidden = frozenset(range(len(sizes))).difference(
            i for i, v in enumerate(sources) if v in needed
        )
        self.graph = NumberedGraph(tuple(sizes), tuple(scopes), factors, 0, names, hidden)
        self._numbers = np.full(len(outer.sizes), -1)
        self._numbers[pruned.variables] = range(len(pruned.variables))
        self._columns = spans(network.offsets, pruned.variables)

    def run(self, goal: Goal, cases: Cases, run: Callable[[Goal, Cases], Result]) -> Result:
        """Answer the model's cases with a function that answers the graph's."""
        sizes, numbers, rows = self.graph.sizes, self._numbers, len(cases.states)
        inner = Cases(np.full((rows, len(sizes)), -1, np.int32), draws=cases.draws)
        inner.states[:, : len(self.sources)] = cases.states[:, self.sources]
        if cases.log_weights is not None:
            inner.log_weights = np.zeros((rows, sum(sizes)))
            inner.log_weights[:, : len(self._columns)] = cases.log_weights[:, self._columns]
        if goal.kind is Kind.MARGINALS:
            inner.wanted = numbers if cases.wanted is None else numbers[cases.wanted]
        elif goal.kind in (Kind.FACTOR_BELIEFS, Kind.GRADIENTS):
            wanted = self._tables if cases.wanted is None else cases.wanted
            inner.wanted = np.searchsorted(self._tables, wanted)
        result = run(goal._replace(variables=tuple(numbers[list(goal.variables)].tolist())), inner)
        if result.states is not None:
            states = cases.states.clip(0)[:, None].repeat(result.states.shape[1], axis=1)
            states[..., numbers >= 0] = result.states[..., : np.count_nonzero(numbers >= 0)]
            result.states = states
        return result


def is_small(sizes: Sequence[int], scope: Scope, options: Options) -> bool:
    """Whether a family is cheaper as one table than as a chain."""
    if len(scope) < 3:
        return True
    if options.forced.chains or len(scope) > 4:
        return False
    return prod([sizes[variable] for variable in scope]) <= costs.SMALL_FAMILY_ENTRIES


def _bracket(
    sizes: list[int], scopes: list[Scope], shapes: list[Shape], options: Options, are_few: bool
) -> tuple[list[int], list[list[Scope]], list[int]]:
    ceiling = max(costs.WIDEST_PLAN_ENTRIES, options.time_limit / costs.SECONDS_PER_OPERATION)
    try:
        if are_few:
            return bracket(sizes, scopes, shapes, 0, inf)
        if options.effort == "auto":
            with suppress(TooLargeError):
                return bracket(sizes, scopes, shapes, "auto", costs.PROBED_ENTRIES)
            # A long search is made only if a short one comes within the time limit.
            probe = Moves(costs.PROBE_MOVES)
            all_sizes, links, order = found = bracket(sizes, scopes, shapes, probe, ceiling)
            tree = build_tree(all_sizes, [*scopes, *chain.from_iterable(links)], order)
            if tree.table_entries > options.time_limit / costs.SECONDS_PER_ENTRY:
                return found
        return bracket(sizes, scopes, shapes, options.effort, ceiling)
    except TooLargeError:
        raise TooLargeError(
            f"this ties {len(shapes):,} noisy families or gates together, which needs over "
            f"{ceiling:.0e} operations. Each finding that is present, or asked about, can double "
            "the work: leave some out, or raise max_seconds"
        ) from None


def _links(
    combination: Combination, effects: Sequence[np.ndarray], scopes: Sequence[Scope], child: int
) -> list[Factor]:
    """The factors over the links of one chain. Inputs with one effect share its numbers."""
    distinct = {id(effect): effect for effect in effects}
    stacked = combination.link(np.concatenate([*distinct.values()])).swapaxes(0, 1).copy()
    tables, start, factors = {}, 0, []
    for key, effect in distinct.items():
        tables[key] = stacked[start : (start := start + len(effect))]
    for effect, scope in zip(effects, scopes, strict=True):
        table = tables[id(effect)] if len(scope) == 3 else tables[id(effect)][:, 0].copy()
        factors.append(Factor(scope, table @ combination.readout if scope[-1] == child else table))
    return factors
