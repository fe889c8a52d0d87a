"""Listing the products of a program that can be non-zero, and dropping those that nothing needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree.jit import call_for_arrays
from jtree_plugins.native.code import Code, entries, scope
from jtree_plugins.native.compiling import Record, allocating, direct, inlined, routine
from jtree_plugins.native.weights import DRAW

MAX_MAP_ENTRIES = 2**24
"""Entries of the largest table whose nodes can be looked up by position."""

_FAN_IN_CLASSES = 32

_PRODUCT = np.dtype([(name, np.uint32) for name in ("out", "left", "right")])
_PARTNER = np.dtype([(name, np.int32) for name in ("share", "option", "next")])
_KEY, _RESULT, _OPTION = range(3)
PAIR = np.dtype([("left", np.uint32), ("right", np.uint32)])


class Circuit(NamedTuple):
    """The nodes of a table are consecutive, and one last node holds zero."""

    first_node: np.ndarray
    """(tables + 1,)"""
    first_product: np.ndarray
    """(nodes + 1,): where each node's products start."""
    products: np.ndarray
    """(products,) of PAIR"""
    results: np.ndarray
    """The node of each entry of the outputs, end to end; then the node of the total."""


class _Draft(NamedTuple):
    """The circuit before unused nodes are dropped."""

    first_node: np.ndarray
    positions: np.ndarray
    """(nodes,): the entry that each is in its table."""
    partners: np.ndarray
    """Of _PARTNER, for each node of the present right operand: its `share` of the result's entry
    and of the `option`, and the `next` that agrees with it on the shared variables, plus one."""
    products: np.ndarray
    """Of _PRODUCT."""
    options: np.ndarray
    """If the program makes choices, the number of the states that each product reduces."""
    results: np.ndarray
    by_key: np.ndarray
    by_entry: np.ndarray
    """Maps to a node plus one. Each use leaves them all zero again."""
    strides: np.ndarray
    """(variables, 3): a variable's stride in the key, in the result and among the options."""


def build(code: Code, stored: np.ndarray, collect_budget: int, budget: int) -> Circuit | None:
    """The circuit, or None if the products of collect, or of the whole, would pass their budget.

    `stored` holds the rising positions of the non-zero constants, with all laid end to end.
    They become the first nodes, in that order. There are at most `MAX_MAP_ENTRIES` constants.
    """
    arguments = code, stored, collect_budget, budget
    fields, count = call_for_arrays(direct(_draft, *arguments), *arguments)
    if count < 0:
        return None
    draft = _Draft(*fields)
    products = ordered = draft.products[:count]
    if code.chooses:
        ordered = products.take(draft.options[:count].argsort(kind="stable"))
    parts = code, draft.first_node, draft.results, products, ordered
    del draft, fields  # The rest of it is large, and of no more use.
    return Circuit(*call_for_arrays(direct(_compact, *parts), *parts))


@allocating
def _draft(code: Code, stored: np.ndarray, collect_budget: int, budget: int) -> tuple[tuple, int]:
    """The fields of the draft, and the number of its products; -1 if there would be too many."""
    starts, tables, largest, fits = code.starts, code.first_output, 0, True
    for table in range(len(starts) - 1):
        largest = max(largest, entries(code, table))
        fits &= table < code.first_input or entries(code, table) <= MAX_MAP_ENTRIES
    fits &= starts[-1] - starts[tables] <= budget
    inputs = starts[code.one + 1] - starts[code.first_input]
    draft = _Draft(
        np.zeros(tables + 1, np.int64),
        np.empty(fits * (len(stored) + inputs + budget), np.int32),
        np.empty(fits * min(largest, MAX_MAP_ENTRIES), _PARTNER),
        np.empty(fits * budget, _PRODUCT),
        np.empty(fits * code.chooses * budget, np.int32),
        np.empty(fits * (starts[-1] - starts[tables] + 1), np.int64),
        np.zeros(fits * min(largest, MAX_MAP_ENTRIES), np.int32),
        np.zeros(fits * min(largest, MAX_MAP_ENTRIES), np.int32),
        np.zeros((len(code.sizes), 3), np.int64),
    )
    return draft[:], _list_products(code, draft, stored, collect_budget) if fits else -1


@allocating
def _compact(
    code: Code,
    first_node: np.ndarray,
    results: np.ndarray,
    products: np.ndarray,
    ordered: np.ndarray,
) -> tuple:
    """A circuit's fields, for the nodes that results need. Each has its products as `ordered`."""
    fan_ins = np.zeros(first_node[-1] + 1, np.uint32)
    kept_nodes, kept_products = _count_needed(products, results, first_node[code.one + 1], fan_ins)
    circuit = Circuit(
        first_node,
        np.zeros(kept_nodes + 1, np.uint32),
        np.empty(kept_products, PAIR),
        np.empty(len(results), np.uint32),
    )
    numbers = np.empty(len(fan_ins), np.uint32)
    _renumber(fan_ins, np.empty(_FAN_IN_CLASSES, np.int64), numbers, circuit)
    _fill(ordered, results, fan_ins, numbers, circuit)
    return circuit[:]


@inlined
def _list_sources(code: Code, draft: _Draft, stored: np.ndarray) -> None:
    """Make a node of each stored constant, and of each entry of the inputs."""
    made = 0
    for table in range(code.one + 1):
        if table < code.first_input:
            while made < len(stored) and stored[made] < code.starts[table + 1]:
                draft.positions[made] = stored[made] - code.starts[table]
                made += 1
        else:
            for position in range(entries(code, table)):
                draft.positions[made] = position
                made += 1
        draft.first_node[table + 1] = made


@routine
def _list_products(code: Code, draft: _Draft, stored: np.ndarray, collect_budget: int) -> int:
    """Join the operands of every step, and find the results. Returns the products, or -1."""
    _list_sources(code, draft, stored)
    count = 0
    for step in code.steps:
        if step.op < DRAW:
            budget = collect_budget if step.out <= code.total else len(draft.products)
            count = _join(code, draft, step, count, budget)
            if count < 0:
                return -1
    at = 0
    for output in range(len(code.outputs)):
        table, shape = code.outputs[output], code.first_output + output
        if entries(code, table) > len(draft.by_entry):
            return -1
        _find_results(code, draft, table, shape, draft.results[at:])
        at += entries(code, shape)
    _find_results(code, draft, code.total, code.one, draft.results[at:])
    return count


@inlined
def _set_strides(code: Code, strides: np.ndarray, table: int, enabled: bool) -> None:
    """Set the result strides of a table's variables to their strides in it, or back to zero."""
    stride = np.int64(enabled)
    for variable in scope(code, table)[::-1]:
        strides[variable, _RESULT] = stride
        stride *= code.sizes[variable]


@inlined
def _set_option_strides(code: Code, strides: np.ndarray, step: Record) -> int:
    """Number the states of the reduced variables, the highest fastest. Returns how many."""
    options = 1
    while options < 2**31:
        highest = -1
        for table in (step.left, step.right):
            for variable in scope(code, table):
                if not strides[variable, _RESULT] + strides[variable, _OPTION]:
                    highest = max(highest, variable)
        if highest < 0:
            break
        strides[highest, _OPTION] = options
        options *= code.sizes[highest]
    return options


@inlined
def _project(
    variables: np.ndarray, sizes: np.ndarray, strides: np.ndarray, position: int
) -> tuple[int, int, int]:
    """An entry's key, and its shares of the result's entry and of the option."""
    key, share, option, rest = 0, 0, 0, np.uint64(position)
    for axis in range(len(variables) - 1, -1, -1):
        variable = variables[axis]
        size = np.uint64(sizes[variable])
        state, rest = np.int64(rest % size), rest // size
        key += state * strides[variable, _KEY]
        share += state * strides[variable, _RESULT]
        option += state * strides[variable, _OPTION]
    return key, share, option


@inlined
def _join(code: Code, draft: _Draft, step: Record, count: int, budget: int) -> int:
    """List one step's products, by a hash join on the variables that its operands share."""
    first, positions, strides = draft.first_node, draft.positions, draft.strides
    left, right = scope(code, step.left), scope(code, step.right)
    keys = 1
    for variable in left:
        for other in right:
            if variable == other:
                strides[variable, _KEY] = keys
                keys *= code.sizes[variable]
    if keys > len(draft.by_key):
        return -1
    _set_strides(code, strides, step.out, True)
    if code.chooses and _set_option_strides(code, strides, step) >= 2**31:
        return -1
    base = first[step.right]
    for partner in range(first[step.right + 1] - base - 1, -1, -1):
        own = draft.partners[partner]
        key, own.share, own.option = _project(right, code.sizes, strides, positions[base + partner])
        own.next, draft.by_key[key] = draft.by_key[key], partner + 1
    for variable in right:
        strides[variable, _RESULT] = strides[variable, _OPTION] = 0

    made = first[step.out]
    for node in range(first[step.left], first[step.left + 1]):
        key, share, option = _project(left, code.sizes, strides, positions[node])
        partner = draft.by_key[key] - 1
        while partner >= 0:
            if count >= budget:
                return -1
            position = share + draft.partners[partner].share
            if draft.by_entry[position] == 0:
                positions[made] = position
                made += 1
                draft.by_entry[position] = made
            product = draft.products[count]
            product.out = draft.by_entry[position] - 1
            product.left, product.right = node, base + partner
            if code.chooses:
                draft.options[count] = option + draft.partners[partner].option
            count += 1
            partner = draft.partners[partner].next - 1
    first[step.out + 1] = made

    for node in range(first[step.out], made):
        draft.by_entry[positions[node]] = 0
    for key in range(keys):
        draft.by_key[key] = 0
    for variable in left:
        strides[variable, _KEY] = strides[variable, _RESULT] = strides[variable, _OPTION] = 0
    return count


@routine
def _find_results(code: Code, draft: _Draft, table: int, shape: int, results: np.ndarray) -> None:
    """The node of `table` for each entry over the scope of `shape`; -1 where it is zero."""
    first, last = draft.first_node[table], draft.first_node[table + 1]
    for node in range(first, last):
        draft.by_entry[draft.positions[node]] = node + 1
    _set_strides(code, draft.strides, table, True)
    for index in range(entries(code, shape)):
        _, position, _ = _project(scope(code, shape), code.sizes, draft.strides, index)
        results[index] = draft.by_entry[position] - 1
    _set_strides(code, draft.strides, table, False)
    for node in range(first, last):
        draft.by_entry[draft.positions[node]] = 0


@routine
def _count_needed(
    products: np.ndarray, results: np.ndarray, sources: int, fan_ins: np.ndarray
) -> tuple[int, int]:
    """Set `fan_ins` to one more than the products of each needed node, and 0 for the others.

    Returns how many nodes and products are needed. Sources, and the zero at the end, always are.
    """
    for node in range(sources):
        fan_ins[node] = 1
    fan_ins[-1] = 1
    for node in results:
        fan_ins[node] = 1
    kept = 0
    for index in range(len(products) - 1, -1, -1):
        product = products[index]
        if fan_ins[product.out]:
            fan_ins[product.out] += 1
            fan_ins[product.left] = fan_ins[product.right] = 1
            kept += 1
    nodes = 0
    for fan_in in fan_ins:
        nodes += fan_in > 0
    return nodes, kept


@routine
def _renumber(
    fan_ins: np.ndarray, places: np.ndarray, numbers: np.ndarray, circuit: Circuit
) -> None:
    """Number the needed nodes of each table by fan-in, so that the sweep's branches repeat."""
    made, first_node = 0, circuit.first_node
    for table in range(len(first_node) - 1):
        nodes = range(first_node[table], first_node[table + 1])
        first_node[table] = made
        for group in range(len(places)):
            places[group] = 0
        for node in nodes:
            places[min(fan_ins[node], len(places) - 1)] += 1
        for group in range(1, len(places)):
            places[group], made = made, made + places[group]
        for node in nodes:
            group = min(fan_ins[node], len(places) - 1)
            if group:
                numbers[node] = places[group]
                places[group] += 1
                circuit.first_product[numbers[node] + 1] = fan_ins[node] - 1
    first_node[-1] = numbers[-1] = made
    for node in range(made + 1):
        circuit.first_product[node + 1] += circuit.first_product[node]


@routine
def _fill(
    products: np.ndarray,
    results: np.ndarray,
    fan_ins: np.ndarray,
    numbers: np.ndarray,
    circuit: Circuit,
) -> None:
    """Write the needed products and the results under their new numbers."""
    for product in products:
        remaining = np.int64(fan_ins[product.out])
        if remaining:
            fan_ins[product.out] -= 1
            pair = circuit.products[circuit.first_product[numbers[product.out] + 1] - remaining + 1]
            pair.left, pair.right = numbers[product.left], numbers[product.right]
    for index in range(len(results)):
        circuit.results[index] = numbers[results[index]]
