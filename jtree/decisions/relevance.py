"""What each decision needs to know, by d-separation (Shachter 1998; Lauritzen and Nilsson 2001)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import compress

from jtree.decisions.problem import NumberedDiagram
from jtree.program.steps import Scope

Needs = dict[int, Scope]
"""For each open decision, the variables that its policy depends on."""


class Arcs:
    """The arcs into chance variables, and those of the given policies."""

    def __init__(self, problem: NumberedDiagram, policies: Mapping[int, Scope]) -> None:
        self.problem, self.parents = problem, {**problem.parents, **policies}
        self.children: dict[int, set[int]] = defaultdict(set)
        for child, parents in self.parents.items():
            for parent in parents:
                self.children[parent].add(child)

    def descendants(self, variable: int) -> set[int]:
        """With the variable itself."""
        found = {variable}
        for node in (pending := [variable]):
            pending += self.children[node] - found
            found |= self.children[node]
        return found

    def affects(self, decision: int) -> list[bool]:
        """For each utility, whether the decision does."""
        affected = self.descendants(decision)
        return [not affected.isdisjoint(scope) for scope, _ in self.problem.utilities]

    def remove(self, variables: Iterable[int]) -> None:
        for variable in variables:
            for parent in self.parents[variable]:
                self.children[parent].discard(variable)

    def requisite(self, targets: Iterable[int], is_known: Callable[[int], bool]) -> set[int]:
        """The known variables that bear on the targets, given all that is known: the Bayes ball."""
        sizes, weighed, found = self.problem.sizes, self.problem.weighed, set()
        pending = [(target, True) for target in targets]
        passed_up, passed_down = set(), set()
        for node, from_child in pending:
            if observed := sizes[node] == 1 or is_known(node):
                found.add(node)
            # A likelihood acts as an observed child, so a path goes on to the parents.
            up = not from_child if observed else from_child or node in weighed
            if up and node not in passed_up:
                passed_up.add(node)
                pending += [(parent, True) for parent in self.parents[node]]
            if not observed and node not in passed_down:
                passed_down.add(node)
                pending += [(child, False) for child in self.children[node]]
        return {node for node in found if sizes[node] > 1}


class _Induction(Arcs):
    """Backward induction on terms: the scopes of the utilities and of value functions."""

    def __init__(self, problem: NumberedDiagram) -> None:
        super().__init__(problem, {})
        self._terms: dict[int, set[Scope]] = defaultdict(set)
        for scope, _ in problem.utilities:
            self._add(scope)

    def _add(self, term: Scope) -> None:
        for variable in term:
            self._terms[variable].add(term)

    def needs(self, decision: int, affected: set[int], is_known: Callable[[int], bool]) -> Scope:
        """What a decision needs, if all those that are not yet settled come before it."""
        targets = {v for variable in affected for term in self._terms[variable] for v in term}
        return tuple(sorted(self.requisite(targets, is_known) - {decision}))

    def settle(self, affected: set[int], needs: Scope) -> None:
        """Put a decision's value function in place of the terms over its descendants."""
        for term in {term for variable in affected for term in self._terms[variable]}:
            for variable in term:
                self._terms[variable].discard(term)
        self._add(needs)
        self.remove(affected)


def ordered_needs(
    problem: NumberedDiagram, known: Mapping[int, Scope], forgetting: bool
) -> Needs | None:
    """The needs of each decision, the last first, if it can recall all that earlier ones knew.

    With `forgetting`, None unless there is an order in which recall would be of no use: that is,
    unless the diagram is soluble.
    """
    induction, found, left = _Induction(problem), {}, list(problem.decisions)
    recalled = Counter(v for d, parents in known.items() for v in (*parents, d))

    def is_known(variable: int) -> bool:
        return recalled[variable] > 0

    while left:
        for position in reversed(range(len(left))):
            affected = induction.descendants(decision := left[position])
            if forgetting and (recalled[decision] > 1 or sum(map(is_known, affected)) > 1):
                continue
            needs = induction.needs(decision, affected, is_known)
            if not forgetting or set(needs).issubset(known[decision]):
                break
        else:
            return None
        found[left.pop(position)] = needs
        induction.settle(affected, needs)
        recalled.subtract((*known[decision], decision))
    return found


def reduced_needs(problem: NumberedDiagram) -> Needs:
    """Each decision's parents, less those that cannot matter whatever the other policies are."""
    needs = {decision: problem.known[decision] for decision in reversed(problem.decisions)}
    arcs, changed = Arcs(problem, needs), True
    while changed:
        changed = False
        for decision, parents in needs.items():
            utilities = compress(problem.utilities, arcs.affects(decision))
            targets = {variable for scope, _ in utilities for variable in scope}
            arcs.remove([decision])  # Paths through the decision's own arcs do not count.
            found = arcs.requisite(targets, {*parents, decision}.__contains__)
            needs[decision] = arcs.parents[decision] = tuple(p for p in parents if p in found)
            for parent in needs[decision]:
                arcs.children[parent].add(decision)
            changed |= needs[decision] != parents
    return needs
