"""Products of relations. A product stays factored until a reduction needs it joined.

That keeps an outer product, such as a message over two far ends of a loop, from being formed
before it meets the sparse table that cuts it down.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import prod

import numpy as np

from jtree_plugins.sparse.joining import Joiner
from jtree_plugins.sparse.relation import Relation, narrow

Product = list[Relation]
"""The product of these relations. It is constant along variables that none of them has."""


class Products:
    """The operations on products, for variables with these state counts.

    No entry matters that one of the `constraints` lacks, so a join whose dense size is at
    least `filtered` is cut down by those that lie within it, before the program multiplies them in.
    """

    def __init__(
        self, sizes: Sequence[int], joiner: Joiner, constraints: Product, filtered: int
    ) -> None:
        self._filtered = filtered
        self._sizes, self.joiner, self._algebra = sizes, joiner, joiner.algebra
        self._constraints: dict[int, Product] = defaultdict(list)
        for relation in constraints:
            if relation.columns and len(relation) < self._size(relation.columns):
                self._constraints[min(relation.columns)].append(relation)

    def _size(self, variables: Iterable[int]) -> int:
        return prod(self._sizes[variable] for variable in variables)

    def spanning(self, product: Product, variables: Iterable[int]) -> Product:
        """The same product, in which some relation has each of the variables."""
        missing = [v for v in variables if not any(v in factor.columns for factor in product)]
        return [*product, *map(self._ones, missing)]

    def _ones(self, variable: int) -> Relation:
        size = self._sizes[variable]
        return self._algebra.load({variable: narrow(np.arange(size), size)}, np.zeros(size))

    def multiply(self, left: Product, right: Product) -> Product:
        """Two relations are joined now only if one has all the variables, so nothing grows."""
        product = list(left)
        for factor in right:
            inside = [other for other in product if other.columns.keys() <= factor.columns.keys()]
            around = [other for other in product if other.columns.keys() > factor.columns.keys()]
            first, others = (around[0], [factor]) if around else (factor, inside)
            product = [other for other in product if other is not first and other not in others]
            product.append(self.joiner.join(first, others))
        return product

    def eliminate(
        self, product: Product, variables: Collection[int], maximise: bool, mask: Product
    ) -> Product:
        """Bucket elimination, narrowest first. It may drop entries where `mask` has none."""
        doomed, product = set(variables), self.spanning(product, variables)
        mask = [factor for factor in mask if doomed.isdisjoint(factor.columns)]
        while doomed:
            scope = min((_neighbours(product, variable) for variable in sorted(doomed)), key=len)
            bucket = [factor for factor in product if factor.columns.keys() <= scope]
            product = [factor for factor in product if factor not in bucket]
            gone = doomed.difference(*(factor.columns for factor in product))
            doomed -= gone
            filters = self._filters(bucket, scope, mask)
            bucket.remove(first := max(bucket, key=len))
            bucket += [self._algebra.load(f.columns, np.zeros(len(f))) for f in filters]
            product = self.multiply(product, [self.joiner.contract(first, bucket, gone, maximise)])
        return product

    def _filters(self, bucket: Product, scope: set[int], mask: Product) -> Product:
        """What may cut down a bucket's join. One relation's own constraints are in it already."""
        filters = [factor for factor in mask if factor.columns.keys() <= scope]
        if self._size(scope) < self._filtered:
            return filters
        return filters + [
            constraint
            for variable in sorted(scope)
            for constraint in self._constraints[variable]
            if constraint.columns.keys() <= scope
            and not any(constraint.columns.keys() <= factor.columns.keys() for factor in bucket)
        ]

    def whole(self, product: Product, variables: Collection[int]) -> Relation:
        """A product as one relation over `variables`, which include all of its own."""
        factors = self.spanning(product, variables) or [self._algebra.load({}, np.zeros(1))]
        factors.remove(first := max(factors, key=len))
        return self.joiner.join(first, factors)


def _neighbours(product: Product, variable: int) -> set[int]:
    return {v for factor in product if variable in factor.columns for v in factor.columns}
