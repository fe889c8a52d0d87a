"""Writing steps: the tables that a program makes, with their scopes and their costs.

A set of variables within one clique is a *mask*, with one bit for each. Variables that never meet
may have the same bit, so a tree needs only as many bits as its widest clique has variables. A
message has the same mask in both its cliques.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jtree.program.steps import ADD, Row
from jtree.structure.tree import Scopes

RESCALE_EVERY = 24
"""Factors that may be multiplied together before the product's magnitude is looked at."""

EVERY = -1
"""The mask with all bits set."""


def colour(
    sizes: Sequence[int], cliques: Scopes, fixed: Collection[int], carried: Collection[int]
) -> list[int]:
    """A bit for each variable that no other in its cliques has; or 0, if it needs no axis.

    The `carried` variables may enter any clique, so their bits are theirs alone.
    """
    bits = [-1 if size > 1 else 0 for size in sizes]
    for variable in fixed:
        bits[variable] = 0
    spare = 1
    for variable in carried:
        if bits[variable]:
            bits[variable], spare = spare, 2 * spare
    for clique in reversed(range(len(cliques))):  # From the roots down, so no choice is undone.
        taken, bit = 0, spare
        for variable in cliques[clique]:
            if bits[variable] > 0:
                taken |= bits[variable]
        for variable in cliques[clique]:
            if bits[variable] < 0:
                while bit & taken:
                    bit *= 2
                bits[variable], taken = bit, taken | bit
    return bits


class Builder:
    """A growing list of steps over the factors, a likelihood for each variable, and `one`."""

    sizes: Sequence[int]
    bits: list[int]
    one: int
    scopes: list[Sequence[int]]
    """For each table, as are the next three. Only a source has fixed or unsorted variables."""
    masks: list[int]
    entries: list[int]
    drifts: list[int]
    """The factors that went into it since the last rescaling."""
    steps: list[Row]
    products: list[int]
    """The multiplications in each step."""
    most_options: int

    def __init__(self, sizes: Sequence[int], bits: list[int], factors: Scopes) -> None:
        self.sizes, self.bits, self.one = sizes, bits, len(factors) + len(sizes)
        are_axes = 1 not in sizes
        self.scopes = [scope if are_axes else self.axes(scope) for scope in factors]
        for variable, size in enumerate(sizes):
            self.scopes.append([variable] if size > 1 else [])
        self.scopes.append([])
        self.masks = [self.mask(scope) for scope in self.scopes]
        self.entries = [self.size(scope, EVERY) for scope in self.scopes]
        self.drifts = [1] * len(factors) + [0] * (len(sizes) + 1)
        self.steps = []
        self.products, self.most_options = [], 0

    def axes(self, scope: Sequence[int]) -> list[int]:
        return [variable for variable in scope if self.sizes[variable] > 1]

    def mask(self, variables: Collection[int]) -> int:
        mask = 0
        for variable in variables:
            mask |= self.bits[variable]
        return mask

    def size(self, variables: Sequence[int], mask: int) -> int:
        """The entries of a table over those of the variables that are in the mask."""
        entries = 1
        for variable in variables:
            if self.bits[variable] & mask:
                entries *= self.sizes[variable]
        return entries

    def product_size(self, left: int, right: int) -> int:
        new = self.masks[right] & ~self.masks[left]
        return self.entries[left] * (self.size(self.scopes[right], new) if new else 1)

    def write(self, left: int, right: int, variables: Sequence[int], keep: int, op: int) -> int:
        """The table `left * right`, reduced to those of the `variables` that are in `keep`.

        It takes no step if nothing changes.
        """
        if left == self.one:
            left, right = right, left
        mask = keep & (self.masks[left] | self.masks[right])
        scope = self._scope(variables, mask, left)
        if right == self.one and len(scope) == len(self.scopes[left]):
            return left
        out, entries = len(self.masks), self.size(scope, EVERY)
        products = self.product_size(left, right)
        drift = self.drifts[left] + self.drifts[right]
        rescale = 1 if drift >= RESCALE_EVERY else 0
        self.steps.append((out, left, right, op if entries < products else ADD, rescale))
        self.products.append(products)
        self.scopes.append(scope)
        self.masks.append(mask)
        self.entries.append(entries)
        self.drifts.append(0 if rescale else drift)
        return out

    def _scope(self, variables: Sequence[int], mask: int, like: int) -> Sequence[int]:
        """Those in the mask, in rising order. The scope of the table `like` is shared if equal."""
        if like > self.one and mask == self.masks[like]:
            return self.scopes[like]
        scope = [variable for variable in variables if self.bits[variable] & mask]
        scope.sort()
        return scope

    def choose(self, step: int, op: int) -> None:
        """Write a choice of the variables that an earlier step reduced."""
        out, left, right, _, _ = self.steps[step]
        self.steps.append((out, left, right, op, 0))
        self.products.append(0)
        self.most_options = max(self.most_options, self.products[step] // self.entries[out])
