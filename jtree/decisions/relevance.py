"""What each decision needs to know, by d-separation (Shachter 1998; Lauritzen and Nilsson 2001)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from jtree.decisions.problem import NumberedDiagram
from jtree.program.steps import Scope

Needs = dict[int, Scope]
"""For each open decision, the variables that its policy depends on."""


class _Arcs:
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


class _Induction(_Arcs):
    """Backward induction on terms: the scopes of the utilities and of value functions."""

    def __init__(self, problem: NumberedDiagram) -> None:
        super().__init__(problem, {})
        self._terms: dict[int, set[Scope]] = defaultdict(set)
        for scope, _ in problem.utilities:
            self._add(scope)

    def _add(self, term: Scope) -> None:
        for variable in term:
            self._terms[variable].add(term)

    def needs(self, decision: int, is_known: Callable[[int], bool]) -> Scope:
        """What a decision needs, if all those that are not yet settled come before it."""
        terms = {term for v in self.descendants(decision) for term in self._terms[v]}
        targets = {variable for term in terms for variable in term}
        found = self.requisite(targets, lambda v: v == decision or is_known(v))
        return tuple(sorted(found - {decision}))

    def settle(self, decision: int, needs: Scope) -> None:
        """Put its value function in place of the terms that it affects."""
        affected = self.descendants(decision)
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

    def suits_last(decision: int) -> bool:
        later = induction.descendants(decision) - {decision}
        if recalled[decision] > 1 or any(map(is_known, later)):
            return False
        return set(induction.needs(decision, is_known)) <= set(known[decision])

    while left:
        last = next(
            (i for i in reversed(range(len(left))) if not forgetting or suits_last(left[i])), None
        )
        if last is None:
            return None
        decision = left.pop(last)
        found[decision] = induction.needs(decision, is_known)
        induction.settle(decision, found[decision])
        recalled.subtract((*known[decision], decision))
    return found


def reduced_needs(problem: NumberedDiagram) -> Needs:
    """Each decision's parents, less those that cannot matter whatever the other policies are."""
    needs = {decision: problem.known[decision] for decision in reversed(problem.decisions)}
    arcs, changed = _Arcs(problem, needs), True
    while changed:
        changed = False
        for decision, parents in needs.items():
            affected = arcs.descendants(decision)
            scopes = (scope for scope, _ in problem.utilities if not affected.isdisjoint(scope))
            family: Container[int] = {*parents, decision}
            # Paths through the decision's own arcs do not count.
            arcs.remove([decision])
            found = arcs.requisite({v for scope in scopes for v in scope}, family.__contains__)
            needs[decision] = arcs.parents[decision] = tuple(p for p in parents if p in found)
            for parent in needs[decision]:
                arcs.children[parent].add(decision)
            changed |= needs[decision] != parents
    return needs


def downstream(problem: NumberedDiagram, needs: Needs) -> Callable[[int], list[bool]]:
    """A test of which utilities a decision affects, under policies with these needs."""
    arcs = _Arcs(problem, needs)

    def affects(decision: int) -> list[bool]:
        affected = arcs.descendants(decision)
        return [not affected.isdisjoint(scope) for scope, _ in problem.utilities]

    return affects
