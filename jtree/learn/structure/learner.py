"""From a net's variables and a table of cases to its arcs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from random import Random
from time import perf_counter
from typing import Any

import numpy as np

from jtree.domain.arcs import parents_first
from jtree.domain.arguments import check_count
from jtree.errors import ModelError
from jtree.jit import interpreter
from jtree.learn import costs
from jtree.learn.fitting.cases import TrainingCases
from jtree.learn.fitting.layout import TableLayout
from jtree.learn.structure.forest import spanning_forest
from jtree.learn.structure.gaps import Filling
from jtree.learn.structure.graph import Constraints, Parents, clique_tree
from jtree.learn.structure.scores import joined, without
from jtree.learn.structure.search import Search
from jtree.models import BayesNet
from jtree.models.columns import checked_arcs
from jtree.progress import progress_bar
from jtree.runtime.options import seeded
from jtree.structure import Effort


class Learner:
    """`net` has the variables, and no arc."""

    def __init__(self, net: BayesNet, table: Any, weights: Any, seed: Any) -> None:
        self._net, generator = net, seeded(seed)
        self.cases = cases = TrainingCases(net.domain(), table, weights)
        self._names, self._sizes = cases.domain.names, cases.domain.sizes
        self._random = Random(int(generator.integers(2**63)))
        kind = np.min_scalar_type(-max(self._sizes) - 1)
        codes = np.empty((len(self._sizes), len(cases.weights)), kind)
        for variable, column in enumerate(codes):
            column[:] = cases.columns.get(variable, -1)
        self._filling = Filling(codes, self._sizes, cases.weights, generator)
        self.rows_with_gaps = self._filling.rows_with_gaps
        self.scores = self._filling.scores()

    def limits(self, max_width: int | None, required: Any = (), forbidden: Any = ()) -> Constraints:
        """The user's constraints, checked."""
        width = None if max_width is None else check_count(max_width, "max_width")
        arcs = self._parents(required, "required"), self._parents(forbidden, "forbidden")
        limits = Constraints(*arcs, width)
        for child, parents in enumerate(limits.required):
            for parent in set(parents).intersection(limits.forbidden[child]):
                arc = self._names[parent], self._names[child]
                raise ModelError(f"the arc {arc} is both required and forbidden")
        if any(limits.required):
            scopes = [(*parents, child) for child, parents in enumerate(limits.required)]
            TableLayout(self._sizes, scopes)  # It refuses tables that are too large to fit.
            self.net(limits.required).check_arcs()
            least = clique_tree(self._sizes, limits.required).width
            if width is not None and least > width:
                raise ModelError(
                    f"the required arcs alone have width {least}, and max_width is {width}"
                )
        if width is not None or not self.rows_with_gaps:
            return limits
        entries = max(costs.EM_ENTRIES / self.rows_with_gaps, costs.LEAST_CLIQUE_ENTRIES)
        return replace(limits, entries=min(entries, costs.MOST_CLIQUE_ENTRIES))

    def _parents(self, arcs: Any, argument: str) -> Parents:
        numbers = self.cases.domain.numbers
        parents: list[list[int]] = [[] for _ in self._names]
        for parent, child in checked_arcs(self._net, arcs, argument):
            parents[numbers[child]].append(numbers[parent])
        return [tuple(sorted(each)) for each in parents]

    def improvements(self, limits: Constraints, effort: Effort) -> Iterator[tuple[Parents, float]]:
        """Nets with their BIC on the filled rows. The latest is always the one to keep."""
        if limits.width == 0:
            yield limits.required, self.scores.total(limits.required)
            return
        seconds, best = inf if effort == "auto" else float(effort), limits.required
        if 0 < seconds < inf:  # The wait for the compiler must come before the clock starts.
            interpreter.stop()
        layout = "Learning arcs {percentage:3.0f}%|{bar}| {desc}"
        with progress_bar("", total=1, miniters=0, bar_format=layout) as bar:
            for rounds_left in range(self._filling.rounds, -1, -1):
                search = Search(self.scores, limits, self._random, seconds, bar)
                # Each round starts afresh, and may be cut short before it matches the last.
                began, least = perf_counter(), self.scores.total(best) - self.scores.rounding
                nets = search.greedy() if rounds_left else search.improvements(effort)
                for parents, score in nets:
                    if score >= least:
                        bar.set_description_str(f"BIC {score:,.0f}", refresh=False)
                        yield (best := parents), score
                if rounds_left:
                    self._refill(best)
                    seconds = max(0.0, seconds - (perf_counter() - began))

    def _refill(self, parents: Parents) -> None:
        self._filling.redraw(parents)
        self.scores = self._filling.scores()

    def augmented_tree(self, label: int) -> Parents:
        """The `label` as a parent of all the others, and those in the tree that is likeliest given
        it (Friedman, Geiger and Goldszmidt 1997)."""
        for _ in range(self._filling.rounds):
            self._refill(self._augmented_tree(label))
        return self._augmented_tree(label)

    def _augmented_tree(self, label: int) -> Parents:
        gains = np.full((len(self._sizes),) * 2, -inf)
        for child in without(tuple(range(len(gains))), label):
            gains[child] = self.scores.gains(child, (label,), penalised=False)
        tree = spanning_forest(gains, least=-self.scores.rounding)
        return [() if v == label else joined(parents, label) for v, parents in enumerate(tree)]

    def narrowed(self, parents: Parents, limits: Constraints) -> Parents:
        """The net, less its weakest arcs wherever the compiler itself finds it too wide.

        The compiler breaks ties by the order of the variables, and some formats list parents
        first, so that order is checked too.
        """
        parents, worth = list(parents), self.scores.worth
        while limits.width is not None:
            downward = list(parents_first(range(len(parents)), parents.__getitem__))
            trees = (clique_tree(self._sizes, parents, declared) for declared in ((), downward))
            wide = {v for t in trees for c in t.cliques if len(c) > limits.width + 1 for v in c}
            free = [
                (-len(wide & {parent, child}), worth(parent, child, each), parent, child)
                for child, each in enumerate(parents if wide else ())
                for parent in set(each).difference(limits.required[child])
            ]
            if not free:
                break
            *_, parent, child = min(free)
            parents[child] = without(parents[child], parent)
        return parents

    def net(self, parents: Parents) -> BayesNet:
        """With uniform CPTs."""
        net = self._net.copy()
        for name, its_parents in zip(self._names, parents, strict=True):
            if its_parents:
                net.add_cpt(name, parents=[self._names[parent] for parent in its_parents])
        return net
