"""Message passing: the one place where a clique tree becomes steps.

Collect multiplies each clique's tables into a message for its parent. Distribute is collect
reversed: for a table it finds the *complement*, the product of everything else in the model,
reduced to that table's scope. It never divides, so it holds in any commutative semiring.
A table times its complement is its belief.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from heapq import heapify, heappop, heappush
from math import inf

from jtree.program.builder import Builder
from jtree.program.steps import Op, Scope, Step
from jtree.structure import Tree

Group = tuple[int, ...]
"""A factor or a message, and the likelihoods that are multiplied into it first."""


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
        hidden: Collection[int] = (),
    ) -> None:
        self.likelihoods = [(v,) if size > 1 else () for v, size in enumerate(tree.sizes)]
        """The scope of each variable's likelihood."""
        sources = [axes(scope, tree.sizes) for scope in factors] if 1 in tree.sizes else factors
        builder = Builder(tree.sizes, [*sources, *self.likelihoods], len(factors), fixed)
        self.builder, self.tree, self._hidden = builder, tree, hidden
        self._first_likelihood = len(factors)
        self._root = len(tree.cliques)
        self._parents = [self._root if parent < 0 else parent for parent in tree.parents]
        self.separators = [*tree.separators, ()]
        self._children: list[list[int]] = [[] for _ in self.separators]
        for child, parent in enumerate(self._parents):
            self._children[parent].append(child)
        self._assign_tables(factors, fixed)

        self.messages: list[int] = []
        for clique, separator in enumerate(self.separators):
            groups = self._groups(clique, self.messages)
            self.messages.append(builder.eliminate(groups, separator, maximise))
        self.total = self.messages[-1]
        self._collect = list(builder.steps)
        self._outside = builder.one
        """The complement of the total."""

    def _assign_tables(self, factors: Sequence[Scope], fixed: frozenset[int]) -> None:
        """Give each factor a clique, and each likelihood the smallest table over its variable."""
        builder, home, root, count = self.builder, self.tree.home, self._root, len(factors)
        hosts = self._smallest_holders([*builder.free[:count], *self.separators])
        likelihoods: list[Group] = [()] * (count + len(self.separators))
        alone = []
        for variable, host in enumerate(hosts):
            likelihood = self._first_likelihood + variable
            if host is not None and variable in self._hidden:
                continue
            if not builder.free[likelihood]:
                alone.append((root, likelihood))
            elif host is None:
                alone.append((home[variable], likelihood))
            else:
                likelihoods[host] += (likelihood,)
        self._with_message = likelihoods[count:]
        """The likelihoods that are multiplied into each clique's message."""

        self._local: list[list[Group]] = [[] for _ in self.separators]
        """The groups of each clique, but for its children's messages."""
        for factor, scope in enumerate(factors):
            # One-state variables count here, so that every message spans its whole separator.
            clique = root
            for variable in scope:
                if home[variable] < clique and variable not in fixed:
                    clique = home[variable]
            self._local[clique].append((factor, *likelihoods[factor]))
        for clique, likelihood in alone:
            self._local[clique].append((likelihood,))

    def _smallest_holders(self, scopes: Sequence[Scope]) -> list[int | None]:
        """For each variable, the position of the scope with the fewest entries that holds it."""
        sizes = self.builder.sizes
        least: list[float] = [inf] * len(sizes)
        holders: list[int | None] = [None] * len(sizes)
        for position, scope in enumerate(scopes):
            entries = 1
            for variable in scope:
                entries *= sizes[variable]
            for variable in scope:
                if entries < least[variable]:
                    least[variable], holders[variable] = entries, position
        return holders

    def _groups(self, clique: int, messages: Sequence[int]) -> list[Group]:
        """The tables of a clique: its factors and its children's messages, with likelihoods."""
        groups = self._local[clique].copy()
        for child in self._children[clique]:
            groups.append((messages[child], *self._with_message[child]))
        return groups

    def distribute(self, requests: Sequence[tuple[int, Scope | None]]) -> list[int]:
        """For each (table, sorted scope): its belief over that scope; for None, its complement.

        Each belief is written as soon as its complement is, so that large tables die early.
        """
        builder, answers = self.builder, [0] * len(requests)
        project, free, entries, one = builder.project, builder.free, builder.entries, builder.one
        asked: dict[int, list[int]] = {}
        for index, (table, _) in enumerate(requests):
            asked.setdefault(table, []).append(index)
        needed = self._with_descendants(asked)
        needed[one] = False

        def answer(table: int, complement: int) -> None:
            for index in asked.pop(table, ()):
                onto = requests[index][1]
                answers[index] = complement if onto is None else project(table, complement, onto)

        answer(self.total, self._outside)
        answer(one, self.total)
        complements = {self.total: self._outside}
        steps = zip(self._collect[::-1], builder.products[: len(self._collect)][::-1], strict=True)
        for (out, left, right, _, _), products in steps:
            if not needed[out]:
                continue
            outside = complements.pop(out, one)
            for table, other in ((left, right), (right, left)):
                if not needed[table]:
                    continue
                scope = free[table]
                if {*free[outside], *free[other]}.issuperset(scope):  # It mirrors collect's step.
                    complement = builder.write(outside, other, scope, entries[table], products)
                else:
                    complement = project(outside, other, scope)
                if table > one:
                    complements[table] = complement
                if table in asked:
                    answer(table, complement)
        return answers

    def _with_descendants(self, tables: Iterable[int]) -> list[bool]:
        """For each table, whether it is one of these, or collect makes it from one."""
        found = [False] * len(self.builder.free)
        for table in tables:
            found[table] = True
        for out, left, right, _, _ in self._collect:
            if found[left] or found[right]:
                found[out] = True
        return found

    def marginals(self) -> list[int]:
        """The belief of each variable, from whichever table gives it in the fewest products."""
        free, entries, products = self.builder.free, self.builder.entries, self.builder.products
        # A step that reduces a variable needs its complement whichever table is chosen.
        needed = self._with_descendants([step.out for step in self._reductions()])
        prices, variables = [0] * len(free), len(self.tree.sizes)
        least: list[float] = [inf] * variables
        best = [self.total] * variables
        for index in reversed(range(len(self._collect))):
            out, left, right, _, _ = self._collect[index]
            for table in (left, right):
                cost = entries[table]
                if not needed[table]:
                    prices[table] = prices[out] + products[index]
                    cost += prices[table]
                for variable in free[table]:
                    if cost < least[variable]:
                        least[variable], best[variable] = cost, table
        for variable in self._hidden:
            best[variable] = self.total
        return self.distribute(list(zip(best, self.likelihoods, strict=True)))

    def _reductions(self) -> list[Step]:
        """The steps of collect that reduce a variable."""
        entries = self.builder.entries
        steps = zip(self._collect, self.builder.products, strict=False)
        return [step for step, products in steps if entries[step[0]] < products]

    def choose(self, op: Op, only: Op | None = None) -> None:
        """Undo the reductions from the root to the leaves, choosing states. `only` selects some."""
        steps = self._reductions()[::-1]
        self.builder.choose(steps if only is None else [s for s in steps if s.op is only], op)

    def joint(self, variables: frozenset[int]) -> int:
        """The belief over any variables: collect again, keeping them, over the cliques between."""
        subtree = self._subtree(variables)
        (downward,) = self.distribute([(self.messages[subtree[-1]], None)])
        carried = self.messages.copy()
        for clique in subtree[:-1]:
            keep = variables.union(self.separators[clique])
            carried[clique] = self.builder.eliminate(self._groups(clique, carried), keep)
        return self.builder.eliminate([*self._groups(subtree[-1], carried), (downward,)], variables)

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
        groups = [*self._groups(clique, self.messages), *zip(others)]
        return self.builder.eliminate(groups, self.tree.cliques[clique])
