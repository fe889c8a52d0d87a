"""The kernel that takes each sequence forward and back, calling the code of its time slices.

Only the messages between steps are kept, each with its step's feeds if those had to be converted.
A long sequence is cut into spans: the way forward keeps the message at the start of each, and the
way back computes the rest again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.algebra import LOG, MAX, WIDE, larger, one
from jtree_plugins.native.compiling import Record, entry, inlined
from jtree_plugins.native.processor import (
    address_at,
    call_for_float,
    call_for_integer,
    fetch,
    has_raised,
    take_flags,
)
from jtree_plugins.native.weights import finish, narrow, rescale, to_log

TIME_SLICE = np.dtype(
    [
        ("forward", np.int64),  # The addresses of its functions; 0 if there is no way back.
        ("backward", np.int64),
        ("entries", np.int64),  # Of its outgoing message.
        ("plane", np.int64),  # From an entry of it to its exponent; 0 if it has none.
        ("scale", np.float64),  # The log weight that was taken out of its factors.
    ]
)

_STEPS_PER_LOOK = 64
"""How often a plain run looks whether it has left the range, and so can stop."""


class LoopSpace(NamedTuple):
    """One thread's memory."""

    time_slices: np.ndarray
    """(time slices,) of TIME_SLICE"""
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

    Their totals are NaN. `code` holds the time slices, the entries of scratch memory and of a
    message, the algebra and its flags. `memory` has room for the scratch memory and as many
    messages as `LoopSpace` needs, from its first cache line on.
    """
    time_slices, scratch, entries, algebra, flags = code
    memory = memory[-np.int64(memory.ctypes.data) % 64 // 8 :]
    count = (len(memory) - scratch) // entries
    rows = memory[scratch : scratch + count * entries].reshape(count, entries)
    messages, complements = rows[: span + 1], rows[span + 1 : span + 3]
    checkpoints = rows[span + 3 :]
    space = LoopSpace(
        time_slices, addresses, memory, messages, checkpoints, complements, stop, algebra, flags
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
    _fill_ones(space.checkpoints[0], np.int64(1), np.int64(space.algebra & WIDE > 0), space.algebra)
    for index in range(last_span + 1):
        if index:
            _copy(messages[span], space.checkpoints[index])
        total += _forward(space, first, length, index)
        if has_raised(space.flags):
            return np.nan
    final = _time_slice(space, length - 1)
    last = space.complements[0]
    _copy(messages[length - last_span * span], last)
    weight, best = _total(last, final, space.algebra), np.int64(-1)
    if take_flags(space.flags) or fetch(space.stop, 0):
        return np.nan
    if weight > -np.inf and final.backward:
        _fill_ones(space.complements[length & 1], final.entries, final.plane, space.algebra)
        for index in range(last_span, -1, -1):
            if index < last_span:
                _forward(space, first, length, index)
            best = _backward(space, first, length, index, best)
    return total + weight


@inlined
def _time_slice(space: LoopSpace, step: int) -> Record:
    return space.time_slices[np.uint64(min(step, len(space.time_slices) - 1))]


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _fill_ones(message: np.ndarray, entries: int, plane: int, algebra: int) -> None:
    for index in range(entries):
        message[index] = 1.0
        message[index + plane] = one(algebra)


@inlined
def _keep_in_range(table: np.ndarray, row: int, entries: int, algebra: int) -> float:
    """Rescale a message unless a few entries look moderate. The flags catch what that misses."""
    at, middle, last = np.uint64(row), np.uint64(entries) >> np.uint64(1), np.uint64(entries - 1)
    probe = larger(larger(table[at, 0], table[at, middle]), table[at, last])
    if algebra & WIDE or (abs(probe) < 200.0 if algebra & LOG else 1e-40 < probe < 1e40):
        return 0.0
    return rescale(table[row, :entries], algebra)


@inlined
def _forward(space: LoopSpace, first: int, length: int, span: int) -> float:
    """Fill in the messages of a span, and return the log weight that was taken out of them."""
    messages, base = space.messages, span * (len(space.messages) - 1)
    given, scale = (space.addresses.ctypes.data, space.scratch.ctypes.data), 0.0
    _copy(space.checkpoints[span], messages[0])
    for row in range(min(len(messages) - 1, length - base)):
        if (row + 1) % _STEPS_PER_LOOK == 0 and has_raised(space.flags):
            break
        if fetch(space.stop, 0):
            break
        time_slice = _time_slice(space, base + row)
        tables = first + base + row, address_at(messages, row), address_at(messages, row + 1)
        taken = call_for_float(time_slice.forward, given + tables) + time_slice.scale
        scale += taken + _keep_in_range(messages, row + 1, time_slice.entries, space.algebra)
    return scale


@inlined
def _backward(space: LoopSpace, first: int, length: int, span: int, best: int) -> int:
    """Go back through a span. A maximum carries the best entry, and a sum the complement."""
    messages, complements = space.messages, space.complements
    base = span * (len(messages) - 1)
    for step in range(min(base + len(messages) - 1, length) - 1, base - 1, -1):
        if fetch(space.stop, 0):
            break
        function, incoming = _time_slice(space, step).backward, address_at(messages, step - base)
        given = space.addresses.ctypes.data, space.scratch.ctypes.data, first + step, incoming
        outgoing, turn = address_at(messages, step - base + 1), step & 1
        if space.algebra & MAX:
            best = call_for_integer(function, given + (outgoing, best))  # noqa: RUF005
            continue
        tables = outgoing, address_at(complements, 1 - turn), address_at(complements, turn)
        call_for_float(function, given + tables)
        if step:
            _keep_in_range(complements, turn, _time_slice(space, step - 1).entries, space.algebra)
    return best


@inlined
def _total(message: np.ndarray, time_slice: Record, algebra: int) -> float:
    """The log weight of a message, which is overwritten."""
    values = message[: time_slice.entries]
    if algebra & MAX:
        peak = -np.inf
        for value in values:
            peak = larger(value, peak)
        return peak
    if algebra & WIDE:
        scale = narrow(values, message[time_slice.plane : time_slice.plane + time_slice.entries])
        return scale + finish(values, algebra, np.bool_(True), 0.0)
    total = 0.0
    for value in values:
        total += value
    return to_log(total, algebra)
