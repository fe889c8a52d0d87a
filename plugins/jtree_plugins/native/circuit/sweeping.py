"""Running a circuit: load the evidence, sweep the nodes in order, read the answers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.algebra import one, times, zero
from jtree_plugins.native.circuit.building import Circuit
from jtree_plugins.native.code import Batch, Code, carry_scales, entries, observed
from jtree_plugins.native.compiling import entry, inlined
from jtree_plugins.native.processor import call_for_integer, take_flags
from jtree_plugins.native.weights import finish, from_logs, narrow, pick, rescale, to_log_at, widen


class CircuitSpace(NamedTuple):
    """One thread's memory for a circuit, with the constants in place. It has 1 or ROWS lanes."""

    nodes: np.ndarray
    """Node n of lane k is at n * lanes + k."""
    plane: int
    """The distance from a node to its exponent, or 0 if the algebra is not wide."""
    sweep: int
    """The address of the function that computes nodes."""
    scales: np.ndarray
    shifts: np.ndarray
    """(lanes, tables)"""
    rescaled: np.ndarray
    """The tables to rescale, rising."""
    taken: np.ndarray
    """(tables,): the node of each table that an assignment passes through."""
    options: np.ndarray
    """Room for the products of one node."""
    exponents: np.ndarray
    """In a wide algebra, room for the exponents of the options or of an output."""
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
    if space.plane:
        count = first[code.one] - first[code.first_input]
        exponents = space.nodes[space.plane + first[code.first_input] * lanes + lane :: lanes]
        widen(inputs[:count], exponents)


@inlined
def _evaluate(circuit: Circuit, space: CircuitSpace, start: int, last: int) -> None:
    """Compute the nodes from `start` to the end of table `last`, pausing to rescale."""
    lanes, first = len(space.scales), circuit.first_node
    for table in space.rescaled:
        if table > last:
            break
        _sweep(circuit, space, start, first[table + 1])
        start = first[table + 1]
        for lane in range(lanes):
            values = space.nodes[first[table] * lanes + lane : start * lanes : lanes]
            space.shifts[lane, table] = rescale(values, space.algebra)
    _sweep(circuit, space, start, first[last + 1])


@inlined
def _sweep(circuit: Circuit, space: CircuitSpace, start: int, stop: int) -> None:
    lists = circuit.first_product.ctypes.data, circuit.products.ctypes.data
    call_for_integer(space.sweep, (space.nodes.ctypes.data, space.plane) + lists + (start, stop))  # noqa: RUF005


@inlined
def _read_outputs(
    code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch, row: int, lane: int
) -> None:
    nodes, scales = space.nodes[lane :: len(space.scales)], space.scales[lane]
    carry_scales(code, space.shifts[lane], scales, code.total)
    plane, at = space.plane // len(space.scales), 0
    total = to_log_at(nodes, np.int64(circuit.results[-1]), plane, space.algebra)
    batch.totals[row] = total + scales[code.total]
    for output in batch.wanted:
        start = code.starts[code.first_output + output] - code.starts[code.first_output]
        size = entries(code, code.first_output + output)
        table, results = batch.values[row, at : at + size], circuit.results[start : start + size]
        for index in range(len(table)):
            table[index] = nodes[results[index]]
        scale = scales[code.outputs[output]]
        if plane:
            for index in range(len(table)):
                space.exponents[index] = nodes[plane + results[index]]
            scale += narrow(table, space.exponents[:size])
        finish(table, space.algebra, code.normalise, scale)
        at += size


@inlined
def _trace(
    code: Code, circuit: Circuit, space: CircuitSpace, batch: Batch, row: int, lane: int
) -> None:
    """Make each assignment by taking one product at each node, from the total to the leaves.

    The choices follow the steps that they undo, in reverse, at the end of the program.
    """
    taken = space.taken
    first_choice = len(code.steps) - batch.draws.shape[1]
    for draw in range(len(batch.draws)):
        taken[code.total], choice = circuit.results[-1], 0
        for index in range(first_choice - 1, -1, -1):
            step = code.steps[index]
            at = np.int64(circuit.first_product[taken[step.out]])
            if choice < batch.draws.shape[1] and code.steps[first_choice + choice].out == step.out:
                options = space.options[: circuit.first_product[taken[step.out] + 1] - at]
                _list_options(circuit.products[at:], space, lane, options)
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


@inlined
def _list_options(
    products: np.ndarray, space: CircuitSpace, lane: int, options: np.ndarray
) -> None:
    nodes, plane = space.nodes[lane :: len(space.scales)], space.plane // len(space.scales)
    for option in range(len(options)):
        pair = products[option]
        options[option] = times(space.algebra, nodes[pair.left], nodes[pair.right])
        if plane:
            space.exponents[option] = nodes[plane + pair.left] + nodes[plane + pair.right]
    if plane:
        narrow(options, space.exponents[: len(options)])
