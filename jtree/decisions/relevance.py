"""What each decision needs to know, by d-separation (Shachter 1998; Lauritzen and Nilsson 2001)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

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
        self._utilities: dict[int, list[int]] = defaultdict(list)
        for utility, (scope, _) in enumerate(problem.utilities):
            for variable in scope:
                self._utilities[variable].append(utility)

    def descendants(self, *variables: int) -> Iterator[int]:
        """The variables themselves, and then the nearest first."""
        found = set(variables)
        for node in (pending := list(variables)):
            yield node
            pending += self.children[node] - found
            found |= self.children[node]

    def affected(self, *decisions: int) -> Iterator[int]:
        """The utilities that the decisions affect, the nearest first. One may come twice."""
        for variable in self.descendants(*decisions):
            yield from self._utilities[variable]

    def remove(self, variables: Iterable[int]) -> None:
        for variable in variables:
            for parent in self.parents[variable]:
                self.children[parent].discard(variable)

    def requisite(self, targets: Iterable[int], is_known: Callable[[int], bool]) -> Iterator[int]:
        """The known variables that bear on the targets, given all that is known: the Bayes ball.

        It goes no further than its caller reads. A variable may come twice.
        """
        sizes, weighed = self.problem.sizes, self.problem.weighed
        passed_up, passed_down = set(), set()
        for target in targets:
            for node, from_child in (pending := [(target, True)]):
                observed = sizes[node] == 1 or is_known(node)
                if observed and sizes[node] > 1:
                    yield node
                # A likelihood acts as an observed child, so a path goes on to the parents.
                up = not from_child if observed else from_child or node in weighed
                if up and node not in passed_up:
                    passed_up.add(node)
                    pending += [(parent, True) for parent in self.parents[node]]
                if not observed and node not in passed_down:
                    passed_down.add(node)
                    pending += [(child, False) for child in self.children[node]]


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
        return tuple(sorted(set(self.requisite(targets, is_known)) - {decision}))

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
            later = islice(induction.descendants(decision := left[position]), 1, None)
            if forgetting and (recalled[decision] > 1 or any(map(is_known, later))):
                continue
            affected = set(induction.descendants(decision))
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
            arcs.remove([decision])  # Paths through the decision's own arcs do not count.
            targets = (v for u in arcs.affected(decision) for v in problem.utilities[u][0])
            idle = {parent for parent in parents if problem.sizes[parent] > 1}
            for found in arcs.requisite(targets, {*parents, decision}.__contains__):
                idle.discard(found)
                if not idle:
                    break
            kept = (p for p in parents if problem.sizes[p] > 1 and p not in idle)
            needs[decision] = arcs.parents[decision] = tuple(kept)
            for parent in needs[decision]:
                arcs.children[parent].add(decision)
            changed |= needs[decision] != parents
    return needs
