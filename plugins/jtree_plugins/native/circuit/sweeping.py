"""Running a circuit: load the evidence, sweep the nodes in order, read the answers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from jtree_plugins.native.algebra import LOG, LOG_MAX, PLAIN, one, plus, times, zero
from jtree_plugins.native.circuit.building import Circuit
from jtree_plugins.native.code import Batch, Code, carry_scales, entries, observed
from jtree_plugins.native.compiling import entry, inlined, routine
from jtree_plugins.native.processor import take_flags
from jtree_plugins.native.simd import get, larger, put, splat
from jtree_plugins.native.weights import finish, from_logs, pick, rescale, to_log

_NEGLIGIBLE = -60.0
"""A term this far below the largest, in logarithms, cannot change a sum."""


class CircuitSpace(NamedTuple):
    """One thread's memory for a circuit, with the constants in place. It has 1 or LANES lanes."""

    nodes: np.ndarray
    """(nodes * lanes,): node n of lane k is at n * lanes + k."""
    scales: np.ndarray
    shifts: np.ndarray
    """(lanes, tables)"""
    rescaled: np.ndarray
    """The tables to rescale, rising."""
    taken: np.ndarray
    """(tables,): the node of each table that an assignment passes through."""
    options: np.ndarray
    """Room for the products of one node."""
    algebra: int
    flags: int
    tie_margin: float


@entry
def run(code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch) -> None:
    """Answer every row of the batch, as many at a time as the space has lanes."""
    lanes, rows, last = len(space.scales), len(batch.states), code.total
    for output in batch.wanted:
        last = max(last, code.outputs[output])
    for first in range(0, rows, lanes):
        take_flags(space.flags)
        for lane in range(lanes):
            # Spare lanes repeat the last row, so that they raise no flag that it would not.
            _load_inputs(code, circuit, space, batch, min(first + lane, rows - 1), lane)
        _evaluate(circuit, space, circuit.first_node[code.one + 1], last)
        for lane in range(min(lanes, rows - first)):
            _read_outputs(code, circuit, space, batch, first + lane, lane)
            if len(batch.draws) and batch.totals[first + lane] > -np.inf:
                _trace(code, circuit, space, batch, first + lane, lane)
        if take_flags(space.flags):
            for row in range(first, min(first + lanes, rows)):
                batch.totals[row] = np.nan


@inlined
def _load_inputs(
    code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch, row: int, lane: int
) -> None:
    lanes, first = len(space.scales), circuit.first_node
    inputs = space.nodes[first[code.first_input] * lanes + lane :: lanes]
    weighted = len(batch.log_weights) > 0
    neutral, nothing = one(space.algebra), -np.inf if weighted else zero(space.algebra)
    for index in range(first[code.one] - first[code.first_input]):
        inputs[index] = batch.log_weights[row, index] if weighted else neutral
    for variable in range(len(code.sizes)):
        state = observed(code, batch, row, variable)
        if state >= 0:
            start = first[code.first_likelihood + variable] - first[code.first_input]
            kept = inputs[start + state]
            for index in range(start, start + code.sizes[variable]):
                inputs[index] = nothing
            inputs[start + state] = kept
    for table in range(code.first_input, code.one):
        space.scales[lane, table] = 0.0
        if weighted:
            values = space.nodes[first[table] * lanes + lane : first[table + 1] * lanes : lanes]
            space.scales[lane, table] = from_logs(values, space.algebra)


@inlined
def _evaluate(circuit: Circuit, space: CircuitSpace, start: int, last: int) -> None:
    """Compute the nodes from `start` to the end of table `last`, pausing to rescale."""
    lanes, first = len(space.scales), circuit.first_node
    for table in space.rescaled:
        if table > last:
            break
        _sweep(circuit, space.nodes, start, first[table + 1], lanes, space.algebra)
        start = first[table + 1]
        for lane in range(lanes):
            values = space.nodes[first[table] * lanes + lane : start * lanes : lanes]
            space.shifts[lane, table] = rescale(values, space.algebra)
    _sweep(circuit, space.nodes, start, first[last + 1], lanes, space.algebra)


@routine
def _sweep(
    circuit: Circuit, nodes: np.ndarray, start: int, stop: int, lanes: int, algebra: int
) -> None:
    """Compute the nodes from `start` to `stop`, in a loop compiled for this width and algebra."""
    if lanes == 1 and algebra == LOG:
        _sweep_logs(circuit, nodes, start, stop)
    elif lanes == 1:
        _sweep_width(circuit, nodes, start, stop, np.float64(0), algebra)
    else:
        _sweep_width(circuit, nodes, start, stop, splat(0.0), algebra)


@inlined
def _sweep_width(
    circuit: Circuit, nodes: np.ndarray, start: int, stop: int, like: Any, algebra: int
) -> None:
    if algebra == PLAIN:
        _sweep_algebra(circuit, nodes, start, stop, like, np.int64(PLAIN))
    elif algebra == LOG:
        _sweep_algebra(circuit, nodes, start, stop, like, np.int64(LOG))
    else:
        _sweep_algebra(circuit, nodes, start, stop, like, np.int64(LOG_MAX))


@inlined
def _sweep_algebra(
    circuit: Circuit, nodes: np.ndarray, start: int, stop: int, like: Any, algebra: int
) -> None:
    """Every node has a product. Taking the rest in pairs halves the chain of dependent sums."""
    products, at = circuit.products, np.int64(circuit.first_product[start])
    for node in range(start, stop):
        end = np.int64(circuit.first_product[np.uint64(node + 1)])
        value = _product(products, at, nodes, like, algebra)
        at += 1
        while at + 1 < end:
            first = _product(products, at, nodes, like, algebra)
            second = _product(products, at + 1, nodes, like, algebra)
            value, at = plus(algebra, value, plus(algebra, first, second)), at + 2
        if at < end:
            value, at = plus(algebra, value, _product(products, at, nodes, like, algebra)), end
        put(nodes, node, value)


@inlined
def _sweep_logs(circuit: Circuit, nodes: np.ndarray, start: int, stop: int) -> None:
    """With one lane, a single logarithm for each node is far cheaper than one for each sum."""
    products, like, algebra = circuit.products, np.float64(0), np.int64(LOG)
    for node in range(start, stop):
        first, last = (
            np.int64(circuit.first_product[node]),
            np.int64(circuit.first_product[node + 1]),
        )
        peak, total = -np.inf, 0.0
        for at in range(first, last):
            peak = larger(_product(products, at, nodes, like, algebra), peak)
        for at in range(first, last):
            below = _product(products, at, nodes, like, algebra) - peak
            if below > _NEGLIGIBLE:
                total += math.exp(below) if below else 1.0
        nodes[node] = peak + math.log(total) if total > 1 else peak


@inlined
def _product(products: np.ndarray, at: int, nodes: np.ndarray, like: Any, algebra: int) -> Any:
    pair = products[np.uint64(at)]
    return times(algebra, get(nodes, pair.left, like), get(nodes, pair.right, like))


@inlined
def _read_outputs(
    code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch, row: int, lane: int
) -> None:
    nodes, scales = space.nodes[lane :: len(space.scales)], space.scales[lane]
    carry_scales(code, space.shifts[lane], scales, code.total)
    batch.totals[row] = to_log(nodes[circuit.results[-1]], space.algebra) + scales[code.total]
    at = 0
    for output in batch.wanted:
        start = code.starts[code.first_output + output] - code.starts[code.first_output]
        size = entries(code, code.first_output + output)
        table, results = batch.values[row, at : at + size], circuit.results[start : start + size]
        for index in range(len(table)):
            table[index] = nodes[results[index]]
        finish(table, space.algebra, code.normalise, scales[code.outputs[output]])
        at += size


@inlined
def _trace(
    code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch, row: int, lane: int
) -> None:
    """Make each assignment by taking one product at each node, from the total to the leaves.

    The choices follow the steps that they undo, in reverse, at the end of the program.
    """
    nodes, taken, first_product = (
        space.nodes[lane :: len(space.scales)],
        space.taken,
        circuit.first_product,
    )
    first_choice = len(code.steps) - batch.draws.shape[1]
    for draw in range(len(batch.draws)):
        taken[code.total], choice = circuit.results[-1], 0
        for index in range(first_choice - 1, -1, -1):
            step = code.steps[index]
            at = np.int64(first_product[taken[step.out]])
            if choice < batch.draws.shape[1] and code.steps[first_choice + choice].out == step.out:
                options = space.options[: first_product[taken[step.out] + 1] - at]
                for option in range(len(options)):
                    pair = circuit.products[at + option]
                    options[option] = times(space.algebra, nodes[pair.left], nodes[pair.right])
                op, number = code.steps[first_choice + choice].op, batch.draws[draw, choice]
                option, batch.gaps[row, draw, choice] = pick(
                    options, space.algebra, op, number, space.tie_margin
                )
                at += option
                choice += 1
            taken[step.left], taken[step.right] = (
                circuit.products[at].left,
                circuit.products[at].right,
            )
        for variable in range(len(code.sizes)):
            table = code.first_likelihood + variable
            batch.chosen[row, draw, variable] = taken[table] - circuit.first_node[table]
