"""The kernel that takes each sequence forward and back, calling the code of its slices.

Only the messages between slices are kept, each with its step's feeds if those had to be converted.
A long sequence is cut into spans: the way forward keeps the message at the start of each, and the
way back computes the rest again.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_plugins.native.algebra import LOG, MAX, one, plus, zero
from jtree_plugins.native.compiling import Record, entry, inlined
from jtree_plugins.native.llvm import FLOAT, INTEGER, Value, instruction, ir
from jtree_plugins.native.processor import fetch, take_flags
from jtree_plugins.native.weights import rescale, to_log

SLICE = np.dtype(
    [
        ("forward", np.int64),  # The addresses of its functions; 0 if there is no way back.
        ("backward", np.int64),
        ("entries", np.int64),  # Of its outgoing message.
        ("scale", np.float64),  # The log weight that was taken out of its factors.
    ]
)


class LoopSpace(NamedTuple):
    """One thread's memory."""

    slices: np.ndarray
    """(slices,) of SLICE"""
    addresses: np.ndarray
    scratch: np.ndarray
    messages: np.ndarray
    """(span + 1, entries): row i comes into step i of the span in hand."""
    checkpoints: np.ndarray
    """(spans, entries): the message into each span."""
    complements: np.ndarray
    """(2, entries): used in turn."""
    stop: np.ndarray
    """(1,): set by another thread to abandon the run."""
    algebra: int
    flags: int


def _caller(result: ir.Type) -> Any:
    @instruction(result, INTEGER, ...)
    def call(builder: ir.IRBuilder, address: Value, arguments: Value) -> Value:
        """Call machine code with a tuple of integers and addresses."""
        given = [builder.extract_value(arguments, index) for index in range(len(arguments.type))]
        kind = ir.FunctionType(result, [item.type for item in given])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    return call


_call_for_float, _call_for_integer = _caller(FLOAT), _caller(INTEGER)


@entry
def run(
    code: tuple[np.ndarray, int, int, int, int],
    addresses: np.ndarray,
    memory: np.ndarray,
    span: int,
    stop: np.ndarray,
    starts: np.ndarray,
    which: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Answer the sequences numbered in `which`, and count those that leave the range.

    Their totals are NaN. `code` holds the slices, the entries of scratch memory and of a message,
    the algebra and its flags. `memory` has room for the scratch memory and as many messages as
    `LoopSpace` needs, from its first cache line on.
    """
    slices, scratch, entries, algebra, flags = code
    memory = memory[-np.int64(memory.ctypes.data) % 64 // 8 :]
    count = (len(memory) - scratch) // entries
    rows = memory[scratch : scratch + count * entries].reshape(count, entries)
    messages, checkpoints, complements = (
        rows[: span + 1],
        rows[span + 3 :],
        rows[span + 1 : span + 3],
    )
    space = LoopSpace(
        slices, addresses, memory, messages, checkpoints, complements, stop, algebra, flags
    )
    lost = 0
    for sequence in which:
        first, length = starts[sequence], starts[sequence + 1] - starts[sequence]
        take_flags(flags)
        total = _run_sequence(space, first, length) if length else 0.0
        totals[sequence] = np.nan if take_flags(flags) else total
        lost += np.isnan(totals[sequence])
    return lost


@entry
def address_of(array: np.ndarray) -> np.int64:
    """A tenth of the time that `array.ctypes.data` takes in Python."""
    return np.int64(array.ctypes.data)


@inlined
def _run_sequence(space: LoopSpace, first: int, length: int) -> float:
    span, messages = len(space.messages) - 1, space.messages
    last_span, total = (length - 1) // span, 0.0
    space.checkpoints[0, 0] = one(space.algebra)
    for index in range(last_span + 1):
        if index:
            _copy(messages[span], space.checkpoints[index])
        total += _forward(space, first, length, index)
    final = _slice(space, length - 1)
    weight, best = _total(messages[length - last_span * span, : final.entries], space.algebra)
    if take_flags(space.flags) or fetch(space.stop, 0):
        return np.nan
    if weight > -np.inf and final.backward:
        for index in range(final.entries):
            space.complements[length & 1, index] = one(space.algebra)
        for index in range(last_span, -1, -1):
            if index < last_span:
                _forward(space, first, length, index)
            best = _backward(space, first, length, index, best)
    return total + weight


@inlined
def _slice(space: LoopSpace, step: int) -> Record:
    return space.slices[np.uint64(min(step, len(space.slices) - 1))]


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _address(table: np.ndarray, row: int) -> np.int64:
    return np.int64(table.ctypes.data) + row * table.strides[0]


@inlined
def _keep_in_range(table: np.ndarray, row: int, entries: int, algebra: int) -> float:
    """Rescale a message unless its first entry is moderate. The flags catch what that misses."""
    probe = table[np.uint64(row), 0]
    if abs(probe) < 200.0 if algebra & LOG else 1e-40 < probe < 1e40:
        return 0.0
    return rescale(table[row, :entries], algebra)


@inlined
def _forward(space: LoopSpace, first: int, length: int, span: int) -> float:
    """Fill in the messages of a span, and return the log weight that was taken out of them."""
    messages, base = space.messages, span * (len(space.messages) - 1)
    given, scale = (space.addresses.ctypes.data, space.scratch.ctypes.data), 0.0
    _copy(space.checkpoints[span], messages[0])
    for row in range(min(len(messages) - 1, length - base)):
        if fetch(space.stop, 0):
            break
        piece = _slice(space, base + row)
        tables = first + base + row, _address(messages, row), _address(messages, row + 1)
        taken = _call_for_float(piece.forward, given + tables) + piece.scale
        scale += taken + _keep_in_range(messages, row + 1, piece.entries, space.algebra)
    return scale


@inlined
def _backward(space: LoopSpace, first: int, length: int, span: int, best: int) -> int:
    """Go back through a span. A maximum carries the best entry, and a sum the complement."""
    messages, complements = space.messages, space.complements
    base = span * (len(messages) - 1)
    for step in range(min(base + len(messages) - 1, length) - 1, base - 1, -1):
        if fetch(space.stop, 0):
            break
        function, incoming = _slice(space, step).backward, _address(messages, step - base)
        given = space.addresses.ctypes.data, space.scratch.ctypes.data, first + step, incoming
        if space.algebra & MAX:
            best = _call_for_integer(function, given + (best,))  # noqa: RUF005
            continue
        outgoing, turn = _address(messages, step - base + 1), step & 1
        tables = outgoing, _address(complements, 1 - turn), _address(complements, turn)
        _call_for_float(function, given + tables)
        if step:
            _keep_in_range(complements, turn, _slice(space, step - 1).entries, space.algebra)
    return best


@inlined
def _total(message: np.ndarray, algebra: int) -> tuple[float, int]:
    """The log weight of a message, and its first heaviest entry."""
    total, best = zero(algebra), 0
    for index in range(len(message)):
        total = plus(algebra, total, message[index])
        best = index if message[index] > message[best] else best
    return to_log(total, algebra), best
