"""Joining relations, and reducing the join as it is made."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np

from jtree_plugins.sparse.algebra import Algebra
from jtree_plugins.sparse.grouping import Groups, Index, order_of
from jtree_plugins.sparse.ledger import Ledger
from jtree_plugins.sparse.relation import Relation

_WORKING_BYTES = 64
"""The indices, keys and temporaries that one entry needs while it is joined or reduced."""

_UNTOUCHED = -2
"""A column that is no variable: it stands for all those that a join neither matches nor reduces."""


class Joiner:
    """Joins relations within `limit` bytes, larger joins in blocks of about `block` entries."""

    def __init__(self, algebra: Algebra, limit: float, block: int) -> None:
        self.algebra, self._ledger, self._block = algebra, Ledger(limit), block

    def join(self, first: Relation, others: Sequence[Relation]) -> Relation:
        """The product of some relations. It keeps the order of the first one's entries."""
        return self._join(first, _plan(first, others))

    def contract(
        self, first: Relation, others: Sequence[Relation], gone: set[int], maximise: bool
    ) -> Relation:
        """The product of some relations, with the variables that are `gone` reduced."""
        filters = [other for other in others if other.columns.keys() <= first.columns.keys()]
        first = self.join(first, filters)
        indexes = _plan(first, [other for other in others if other not in filters], self._block)
        if indexes and (counts := indexes[0].find(first)[1]).sum() > self._block:
            result = self._in_blocks(first, indexes, counts, gone, maximise)
        else:
            result = self._reduce(self._join(first, indexes), gone, maximise)
        return self._ledger.enter(self.algebra.rescaled(result))

    def _in_blocks(
        self,
        first: Relation,
        indexes: list[Index],
        counts: np.ndarray,
        gone: set[int],
        maximise: bool,
    ) -> Relation:
        """As `contract`. Entry i of `first` has `counts[i]` partners in the first index."""
        self._ledger.check(int(counts.sum()), first.entry_bytes)
        active = gone.union(*(index.relation.columns for index in indexes))
        untouched = {v: column for v, column in first.columns.items() if v not in active}
        examples, numbers = Groups(list(untouched.values()), len(first)).members()
        columns = {_UNTOUCHED: numbers} | {v: c for v, c in first.columns.items() if v in active}
        first = replace(first, columns=columns)

        kept = Groups([c for v, c in columns.items() if v not in gone], len(first)).numbers
        order = order_of(kept)
        cuts, splits_a_group = _cuts(kept[order], counts[order], self._block)
        blocks = (order[start:stop] for start, stop in pairwise(cuts))
        terms = int(np.bincount(kept, counts).max())
        multiply = None if maximise else self._by_matrices(first, indexes, gone, terms)
        parts = (
            multiply(block, kept[block])
            if multiply
            else self._reduce(self._join(first.take(block), indexes), gone, maximise)
            for block in blocks
        )
        result = self._stack(list(parts))
        if splits_a_group:
            result = self._reduce(result, (), maximise)

        columns = dict(result.columns)
        entries = examples[columns.pop(_UNTOUCHED)]
        return replace(result, columns={v: c[entries] for v, c in untouched.items()} | columns)

    def _by_matrices(
        self, first: Relation, indexes: list[Index], gone: set[int], terms: int
    ) -> Callable[[np.ndarray, np.ndarray], Relation] | None:
        """A quicker way to contract the entries of a block, if the sum involves only two relations
        and is safe in machine numbers."""
        from jtree_plugins.sparse.matrices import Matrix

        partner, *rest = indexes
        if any(gone.intersection(index.relation.columns) for index in rest):
            return None
        if not (numbers := self.algebra.as_numbers(first.values, partner.relation.values, terms)):
            return None
        left, matrix = replace(first, values=numbers[0]), Matrix(partner, numbers[1], gone)

        def multiply(block: np.ndarray, groups: np.ndarray) -> Relation:
            product = matrix.times(left.take(block), groups)
            product = replace(product, values=self.algebra.from_numbers(product.values))
            return self._join(self._ledger.enter(product), rest)

        return multiply

    def _join(self, joined: Relation, indexes: list[Index]) -> Relation:
        for index in indexes:
            other = index.relation
            groups, counts = index.find(joined)
            entry_bytes = joined.entry_bytes + other.entry_bytes + _WORKING_BYTES
            self._ledger.check(int(counts.sum()), entry_bytes)
            mine, theirs = index.pairs(groups, counts)
            columns = {v: column[mine] for v, column in joined.columns.items()}
            columns |= {v: c[theirs] for v, c in other.columns.items() if v not in columns}
            values = self.algebra.multiply(joined.values[mine], other.values[theirs])
            joined = self._ledger.enter(
                Relation(columns, values, joined.log_scale + other.log_scale)
            )
        return joined

    def _reduce(self, relation: Relation, gone: Collection[int], maximise: bool) -> Relation:
        self._ledger.check(len(relation), _WORKING_BYTES)
        kept = {v: column for v, column in relation.columns.items() if v not in gone}
        members, groups = Groups(list(kept.values()), len(relation)).members()
        values = self.algebra.add(relation.values, groups, len(members), maximise)
        columns = {v: column[members] for v, column in kept.items()}
        return self._ledger.enter(Relation(columns, values, relation.log_scale))

    def _stack(self, parts: list[Relation]) -> Relation:
        self._ledger.check(sum(map(len, parts)), parts[0].entry_bytes)
        columns = {v: np.concatenate([part.columns[v] for part in parts]) for v in parts[0].columns}
        return replace(parts[0], columns=columns, values=np.concatenate([p.values for p in parts]))


def _plan(first: Relation, others: Sequence[Relation], block: float = inf) -> list[Index]:
    """The others in the order to join them: few new variables first, and outer products last.

    A relation whose join could pass `block` entries first meets the one that gives it the
    fewest partners.
    """
    variables, rest = set(first.columns), list(others)
    indexes: list[Index] = []

    def growth(other: Relation) -> tuple[bool, int, int]:
        added = len(other.columns.keys() - variables)
        return 0 < added == len(other.columns), added, len(other)

    while rest:
        if not indexes and len(rest) > 1 and len(first) ** 2 > block:
            each = (Index(other, variables, len(first)) for other in rest)
            indexes.append(min(each, key=lambda index: index.find(first)[1].sum()))
        else:
            indexes.append(Index(min(rest, key=growth), variables, len(first)))
        rest.remove(indexes[-1].relation)
        variables.update(indexes[-1].relation.columns)
    return indexes


def _cuts(groups: np.ndarray, counts: np.ndarray, block: int) -> tuple[list[int], bool]:
    """Where to cut entries, sorted by group, into blocks; and whether any cut splits a group.

    Only entries of one group can add up. So cuts move to its start, unless one fills a block.
    """
    ends = counts.cumsum()
    cuts = np.unique(ends.searchsorted(np.arange(0, ends[-1], block)))
    starts = groups.searchsorted(groups[cuts])
    splits_a_group = bool((np.diff(starts) == 0).any())
    return [*(cuts if splits_a_group else starts).tolist(), len(groups)], splits_a_group
