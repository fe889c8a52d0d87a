"""The loop that computes a circuit's nodes, written once for every algebra and width."""

from __future__ import annotations

from functools import cache

import numpy as np

from jtree_plugins.native.algebra import LOG_MAX, PLAIN, WIDE_SUM
from jtree_plugins.native.arithmetic import Arithmetic
from jtree_plugins.native.compiling import entry
from jtree_plugins.native.llvm import FLOAT, INTEGER, Value, function_table, internal_function, ir
from jtree_plugins.native.writing import Cursor, Variable

ROWS = 8
"""The cases that can run side by side, one in each lane of a vector."""

_VARIANTS = [(algebra, lanes) for algebra in (PLAIN, LOG_MAX, WIDE_SUM) for lanes in (1, ROWS)]


class _Sweep(Arithmetic):
    """sweep(nodes, plane, first_product, products, start, stop). Every node has a product."""

    def __init__(self, module: ir.Module, algebra: int, lanes: int) -> None:
        numbers = ir.IntType(32).as_pointer()
        kinds = [FLOAT.as_pointer(), INTEGER, numbers, numbers, INTEGER, INTEGER]
        function = internal_function(module, kinds)
        super().__init__(function, algebra)
        nodes, plane, first_product, self._products, start, stop = function.args
        self._nodes, self._lanes = Cursor(self.weights_at(nodes, plane), 0, 1), lanes
        self._at = Variable(self.code, self._number(first_product, start))
        for node in self.loop(stop, start):
            total = self._sum(self._number(first_product, self.code.add(node, INTEGER(1))))
            self.store(self.moved(self._nodes, node, lanes), self.normalised(total))
        self.code.ret(INTEGER(0))

    def _sum(self, end: Value) -> Value:
        """Taking products in pairs halves the chain of sums that wait for each other."""
        code = self.code
        total = Variable(code, self._next_product())
        for _ in self.loop(code.lshr(code.sub(end, self._at.get()), INTEGER(1))):
            pair = self.plus(self._next_product(), self._next_product())
            total.set(self.plus(pair, total.get()))
        with code.if_then(code.icmp_signed("<", self._at.get(), end)):
            total.set(self.plus(self._next_product(), total.get()))
        self._at.set(end)
        return total.get()

    def _next_product(self) -> Value:
        at = self._at.get()
        self._at.set(self.code.add(at, INTEGER(1)))
        pair = self.further(self._products, self.code.add(at, at))
        nodes = (self._number(pair, INTEGER(side)) for side in (0, 1))
        cursors = [self.moved(self._nodes, node, self._lanes) for node in nodes]
        return self.times(*(self.load(cursor, self._lanes) for cursor in cursors))

    def _number(self, array: Value, index: Value) -> Value:
        return self.code.zext(self.item(array, index), INTEGER)


_list_sweeps = function_table(
    lambda module: {n: _Sweep(module, *each).code.function for n, each in enumerate(_VARIANTS)}
)


@entry
def _find_sweeps(addresses: np.ndarray) -> None:
    _list_sweeps(addresses)


@cache
def sweep_functions() -> dict[tuple[int, int], int]:
    """The address of the function for each algebra and number of lanes."""
    addresses = np.zeros(len(_VARIANTS), np.int64)
    _find_sweeps(addresses)
    return dict(zip(_VARIANTS, addresses.tolist(), strict=True))
