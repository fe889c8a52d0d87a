"""Message passing: the one place where a clique tree becomes steps.

Collect multiplies each clique's tables into a message for its parent. Distribute is collect
reversed: for a table it finds the *complement*, the product of everything else in the model,
reduced to that table's scope. It never divides, so it holds in any commutative semiring.
A table times its complement is its belief.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush

from jtree.program.builder import Builder
from jtree.program.steps import Op, Scope, Step
from jtree.structure import Tree


def axes(scope: Iterable[int], sizes: Sequence[int]) -> Scope:
    """A scope without its one-state variables."""
    return tuple([variable for variable in scope if sizes[variable] > 1])


class Propagation:
    """The steps of one query. Making it writes the collect pass; its methods add the rest.

    Cliques keep their numbers from the tree, and one more, empty clique joins all its roots.
    """

    def __init__(
        self,
        tree: Tree,
        factors: Sequence[Scope],
        fixed: frozenset[int] = frozenset(),
        maximise: Collection[int] = (),
    ) -> None:
        likelihoods = [(v,) if size > 1 else () for v, size in enumerate(tree.sizes)]
        sources = [axes(scope, tree.sizes) for scope in factors] if 1 in tree.sizes else factors
        self.builder = Builder(tree.sizes, [*sources, *likelihoods], len(factors), fixed)
        self.tree = tree
        self._first_likelihood = len(factors)
        self._root = len(tree.cliques)
        self._parents = [self._root if parent < 0 else parent for parent in tree.parents]
        cliques = [frozenset(clique) for clique in tree.cliques] + [frozenset()]
        self._separators = [cliques[c] & cliques[p] for c, p in enumerate(self._parents)]
        self._separators.append(frozenset())
        self._children: list[list[int]] = [[] for _ in cliques]
        for child, parent in enumerate(self._parents):
            self._children[parent].append(child)
        self._assign_tables(factors, fixed)

        self.messages: list[int] = []
        for clique, separator in enumerate(self._separators):
            groups = self._groups(clique, {})
            self.messages.append(self.builder.eliminate(groups, separator, maximise))
        self.total = self.messages[-1]
        self._collect = list(self.builder.steps)
        self.complements = {self.builder.one: self.total, self.total: self.builder.one}

    def _assign_tables(self, factors: Sequence[Scope], fixed: frozenset[int]) -> None:
        """Give each factor a clique, and each likelihood the smallest table over its variable."""
        builder, tree = self.builder, self.tree
        position = [0] * len(tree.sizes)
        for index, variable in enumerate(tree.order):
            position[variable] = index
        self._local: list[list[list[int]]] = [[] for _ in self._separators]
        self._riders: list[list[int]] = [[] for _ in self._separators]
        hosts: dict[int, tuple[int, list[int]]] = {}

        def offer(variables: Iterable[int], entries: int, group: list[int]) -> None:
            for variable in variables:
                if variable not in hosts or entries < hosts[variable][0]:
                    hosts[variable] = (entries, group)

        for factor, scope in enumerate(factors):
            # One-state variables count here, so that every message spans its whole separator.
            placed, group = set(scope) - fixed if fixed else scope, [factor]
            clique = tree.home[min(placed, key=position.__getitem__)] if placed else self._root
            self._local[clique].append(group)
            offer(builder.free[factor], builder.entries[factor], group)
        for separator, riders in zip(self._separators, self._riders, strict=True):
            offer(separator, builder.size(separator), riders)
        for variable, home in enumerate(tree.home):
            likelihood = self._first_likelihood + variable
            if not builder.free[likelihood]:
                self._local[self._root].append([likelihood])
            elif variable in hosts:
                hosts[variable][1].append(likelihood)
            else:
                self._local[home].append([likelihood])

    def _groups(self, clique: int, replaced: Mapping[int, int]) -> list[list[int]]:
        """The tables of a clique: its factors and its children's messages, with likelihoods."""
        return self._local[clique] + [
            [replaced.get(child, self.messages[child]), *self._riders[child]]
            for child in self._children[clique]
        ]

    def distribute(self, requests: Sequence[tuple[int, frozenset[int] | None]]) -> list[int]:
        """For each (table, variables): its belief over those variables; for None, its complement.

        Each belief is written as soon as its complement is, so that large tables die early.
        """
        builder, complements = self.builder, self.complements
        asked: dict[int, list[int]] = {}
        for index, (table, _) in enumerate(requests):
            asked.setdefault(table, []).append(index)
        needed = self._with_descendants(asked)
        answers = [builder.one] * len(requests)

        def answer(table: int) -> None:
            for index in asked.get(table, ()):
                onto, complement = requests[index][1], complements[table]
                answers[index] = (
                    complement if onto is None else builder.project(table, complement, onto)
                )

        answer(builder.one)
        answer(self.total)
        for out, left, right, _, _ in reversed(self._collect):
            for table, other in ((left, right), (right, left)):
                if table in needed and table != builder.one:
                    onto = builder.free[table]
                    complements[table] = builder.project(complements[out], other, onto)
                    answer(table)
        return answers

    def _with_descendants(self, tables: Iterable[int]) -> set[int]:
        """The tables, and all that collect makes from them."""
        found = set(tables)
        for out, left, right, _, _ in self._collect:
            if left in found or right in found:
                found.add(out)
        return found

    def marginals(self) -> list[int]:
        """The belief of each variable, from whichever table gives it in the fewest products."""
        builder = self.builder
        free, entries = builder.free, builder.entries
        # A step that reduces a variable needs its complement whichever table is chosen.
        needed = self._with_descendants(step.out for step in self._collect if self._reduces(step))
        price = {self.total: 0}
        for out, left, right, _, _ in reversed(self._collect):
            for table in (left, right):
                work = 0 if table in needed else price[out] + builder.size(free[left] | free[right])
                price[table] = work
        best: dict[int, tuple[int, int]] = {}
        for table, work in price.items():
            for variable in free[table]:
                if variable not in best or work + entries[table] < best[variable][0]:
                    best[variable] = (work + entries[table], table)
        return self.distribute(
            [
                (best[variable][1] if variable in best else self.total, frozenset((variable,)))
                for variable in range(len(self.tree.sizes))
            ]
        )

    def _reduces(self, step: Step) -> bool:
        free = self.builder.free
        return not (free[step.left] <= free[step.out] >= free[step.right])

    def choose(self, op: Op, only: Op | None = None) -> None:
        """Undo the reductions from the root to the leaves, choosing states. `only` selects some."""
        self.builder.steps += [
            Step(step.out, step.left, step.right, op)
            for step in reversed(self._collect)
            if self._reduces(step) and only in (None, step.op)
        ]

    def joint(self, variables: frozenset[int]) -> int:
        """The belief over any variables: collect again, keeping them, over the cliques between."""
        subtree = self._subtree(variables)
        (downward,) = self.distribute([(self.messages[subtree[-1]], None)])
        carried: dict[int, int] = {}
        for clique in subtree[:-1]:
            keep = self._separators[clique] | variables
            carried[clique] = self.builder.eliminate(self._groups(clique, carried), keep)
        return self.builder.eliminate([*self._groups(subtree[-1], carried), [downward]], variables)

    def _subtree(self, variables: frozenset[int]) -> list[int]:
        """Connected cliques that between them hold the variables, children before parents."""
        tree = self.tree
        frontier, covered = [], set[int]()
        for home, variable in sorted((tree.home[v], v) for v in variables):
            if variable not in covered:
                frontier.append(home)
                covered.update(tree.cliques[home])
        heapify(frontier)
        subtree = []
        while len(frontier) > 1:
            subtree.append(heappop(frontier))
            if (parent := self._parents[subtree[-1]]) not in frontier:
                heappush(frontier, parent)
        return subtree + (frontier or [self._root])

    def calibrate(self) -> tuple[list[int], list[int], list[int]]:
        """For each clique: its belief, its message to its parent, and the message back."""
        upward = self.messages[:-1]
        downward = self.distribute([(message, None) for message in upward])
        beliefs = [self.product(clique, message) for clique, message in enumerate(downward)]
        return beliefs, upward, downward

    def product(self, clique: int, *others: int) -> int:
        """The product of a clique's own tables, its children's messages and any `others`."""
        groups = [*self._groups(clique, {}), *([other] for other in others)]
        return self.builder.eliminate(groups, self.tree.cliques[clique])
