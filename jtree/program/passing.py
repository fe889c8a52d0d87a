"""Message passing: the one place where a clique tree becomes steps.

Collect multiplies each clique's tables into a message for its parent. Distribute is collect
reversed: for a table it finds the *complement*, the product of everything else in the model,
reduced to that table's scope. It never divides, so it holds in any commutative semiring.
A table times its complement is its belief.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from jtree.program.builder import EVERY, Builder
from jtree.program.pairing import Group, Pairing
from jtree.program.steps import ADD, MAX, Scope
from jtree.structure.tree import Scopes

COMPLEMENT = -2
"""In place of a mask, it asks for a table's complement and not its belief."""


def axes(scope: Iterable[int], sizes: Sequence[int]) -> Scope:
    """A scope without its one-state variables."""
    return tuple([variable for variable in scope if sizes[variable] > 1])


class Propagation:
    """The steps of one query: `assign`, then `collect`, and then any of the other methods.

    Cliques keep their numbers from the tree, and one more, empty clique joins all its roots.
    """

    builder: Builder
    pairing: Pairing
    cliques: Scopes
    home: Sequence[int]
    root: int
    parents: list[int]
    separators: list[list[int]]
    groups: list[list[Group]]
    """The tables of each clique: its factors, and then its children's messages."""
    upward: list[Group]
    """The group that each clique's message has in its parent."""
    messages: list[int]
    total: int
    outside: int
    """The complement of the total."""
    collected: int
    """The number of steps in collect."""

    def __init__(
        self,
        builder: Builder,
        cliques: Scopes,
        parents: Sequence[int],
        home: Sequence[int],
        maximised: Collection[int],
    ) -> None:
        self.builder, self.pairing = builder, Pairing(builder, maximised)
        self.cliques, self.home, self.root, self.outside = cliques, home, len(cliques), builder.one
        self.parents = [self.root if parent < 0 else parent for parent in parents]
        self.separators = [self._separator(clique) for clique in range(self.root)]
        self.separators.append([])

    def _separator(self, clique: int) -> list[int]:
        shared = [variable for variable in self.cliques[clique] if self.home[variable] != clique]
        shared.sort()
        return shared

    def assign(self, factors: Scopes, fixed: Collection[int], hidden: Collection[int]) -> None:
        """Give each factor a clique, and each likelihood the smallest table over its variable."""
        builder, is_fixed, is_hidden = self.builder, set(fixed), set(hidden)
        self.groups = [[] for _ in self.separators]
        self.upward = [[builder.one] for _ in self.separators]
        hosts: list[Group] = [[factor] for factor in range(len(factors))]
        for factor, scope in enumerate(factors):
            # One-state variables count here, so that every message spans its whole separator.
            clique = self.root
            for variable in scope:
                if self.home[variable] < clique and variable not in is_fixed:
                    clique = self.home[variable]
            self.groups[clique].append(hosts[factor])
        hosts.extend(self.upward)
        for variable, host in enumerate(self._smallest_hosts(len(factors))):
            likelihood = builder.one - len(builder.sizes) + variable
            if variable in is_hidden and (host >= 0 or not builder.bits[variable]):
                continue
            if not builder.bits[variable]:
                self.groups[self.root].append([likelihood])
            elif host < 0:
                self.groups[self.home[variable]].append([likelihood])
            else:
                hosts[host].append(likelihood)

    def _smallest_hosts(self, factors: int) -> list[int]:
        """For each variable, the smallest of the factors and then separators over it, or -1."""
        builder = self.builder
        hosts, least = [-1] * len(builder.sizes), [0] * len(builder.sizes)
        for host in range(factors + len(self.separators)):
            scope = builder.scopes[host] if host < factors else self.separators[host - factors]
            entries = builder.size(scope, EVERY)
            for variable in scope:
                if hosts[variable] < 0 or entries < least[variable]:
                    hosts[variable], least[variable] = host, entries
        return hosts

    def collect(self) -> None:
        self.messages = []
        for clique in range(self.root + 1):
            self.messages.append(self._send(clique, 0))
            if clique < self.root:
                self.groups[self.parents[clique]].append(self.upward[clique])
        self.total, self.collected = self.messages[-1], len(self.builder.steps)

    def _send(self, clique: int, carried: int) -> int:
        """A clique's message, over its separator and the `carried` mask."""
        keep = self.builder.mask(self.separators[clique]) | carried
        message = self.upward[clique][0] = self.pairing.eliminate(self.groups[clique], keep)
        return message

    def distribute(self, tables: Sequence[int], masks: Sequence[int]) -> list[int]:
        """For each table, its belief over the variables of its mask, or its `COMPLEMENT`.

        Each belief is written as soon as its complement is, so that large tables die early.
        """
        builder, one = self.builder, self.builder.one
        requests = Requests(builder, tables, masks)
        requests.answer(self.total, self.outside)
        requests.answer(one, self.total)
        needed, complements = self._with_descendants(tables), [one] * len(builder.masks)
        needed[one], complements[self.total] = False, self.outside
        for step in reversed(range(self.collected)):
            out, left, right, _, _ = builder.steps[step]
            for table, other in ((left, right), (right, left)):
                if needed[table]:
                    scope, mask = builder.scopes[table], builder.masks[table]
                    complements[table] = builder.write(complements[out], other, scope, mask, ADD)
                    requests.answer(table, complements[table])
        return requests.answers

    def _with_descendants(self, tables: Sequence[int]) -> list[bool]:
        """For each table, whether it is one of these, or collect makes it from one."""
        found = [False] * len(self.builder.masks)
        for table in tables:
            found[table] = True
        found[self.builder.one] = False
        for step in range(self.collected):
            out, left, right, _, _ = self.builder.steps[step]
            if found[left] or found[right]:
                found[out] = True
        return found

    def _reductions(self) -> list[int]:
        """The steps of collect that reduce a variable."""
        entries, steps, products = self.builder.entries, self.builder.steps, self.builder.products
        return [step for step in range(self.collected) if entries[steps[step][0]] < products[step]]

    def marginals(self, hidden: Collection[int]) -> list[int]:
        """The belief of each variable, from whichever table gives it in the fewest products."""
        builder = self.builder
        # A step that reduces a variable needs its complement whichever table is chosen.
        reduced = [builder.steps[step][0] for step in self._reductions()]
        needed, prices = self._with_descendants(reduced), [0] * len(builder.masks)
        best, least = [self.total] * len(builder.sizes), [0] * len(builder.sizes)
        for step in reversed(range(self.collected)):
            out, left, right, _, _ = builder.steps[step]
            for table in (left, right):
                if not needed[table]:
                    prices[table] = prices[out] + builder.products[step]
                cost = prices[table] + builder.entries[table]
                for variable in builder.scopes[table]:
                    if builder.bits[variable] and not 0 < least[variable] <= cost:
                        best[variable], least[variable] = table, cost
        for variable in hidden:
            best[variable] = self.total
        return self.distribute(best, builder.bits)

    def choose(self, op: int, only_maxima: bool) -> None:
        """Undo the reductions from the root to the leaves, choosing states."""
        steps = self._reductions()
        while steps:
            step = steps.pop(-1)
            if self.builder.steps[step][3] == MAX or not only_maxima:
                self.builder.choose(step, op)

    def joint(self, variables: Sequence[int]) -> int:
        """The belief over some carried variables: collect again over the cliques between them."""
        subtree, carried = self._subtree(variables), self.builder.mask(variables)
        top = subtree.pop(-1)
        self.groups[top].append(self.distribute([self.messages[top]], [COMPLEMENT]))
        for clique in subtree:
            self._send(clique, carried)
        return self.pairing.eliminate(self.groups[top], carried)

    def _subtree(self, variables: Sequence[int]) -> list[int]:
        """Connected cliques that between them hold the variables, children before parents."""
        homes: list[tuple[int, int]] = [(self.home[variable], variable) for variable in variables]
        covered: set[int] = set()
        frontier, subtree = set(), []
        for home, variable in sorted(homes):
            if variable not in covered:
                frontier.add(home)
                covered.update(self.cliques[home])
        for clique in range(self.root + 1):
            if clique in frontier:
                subtree.append(clique)
                frontier.discard(clique)
                if frontier:
                    frontier.add(self.parents[clique])
        return subtree if subtree else [self.root]

    def calibrate(self) -> list[int]:
        """Each clique's belief, then each one's message to its parent, then each message back."""
        upward = self.messages[: self.root]
        downward = self.distribute(upward, [COMPLEMENT] * len(upward))
        for clique, message in enumerate(downward):
            self.groups[clique].append([message])
        beliefs = [self.product(clique) for clique in range(self.root)]
        return beliefs + upward + downward

    def product(self, clique: int) -> int:
        """The product of a clique's own tables and the messages that it has received."""
        return self.pairing.eliminate(self.groups[clique], EVERY)


class Requests:
    """What `distribute` is asked, found by table."""

    builder: Builder
    masks: Sequence[int]
    first: list[int]
    """For each table, its first request that is still open, or -1."""
    following: list[int]
    """For each request, the next of the same table, or -1."""
    answers: list[int]

    def __init__(self, builder: Builder, tables: Sequence[int], masks: Sequence[int]) -> None:
        self.builder, self.masks, self.answers = builder, masks, [0] * len(tables)
        self.first, self.following = [-1] * len(builder.masks), [-1] * len(tables)
        for request in reversed(range(len(tables))):
            self.following[request] = self.first[tables[request]]
            self.first[tables[request]] = request

    def answer(self, table: int, complement: int) -> None:
        while self.first[table] >= 0:
            request, answer = self.first[table], complement
            self.first[table] = self.following[request]
            if self.masks[request] != COMPLEMENT:
                scope, mask = self.builder.scopes[table], self.masks[request]
                answer = self.builder.write(table, complement, scope, mask, ADD)
            self.answers[request] = answer
