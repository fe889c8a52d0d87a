"""The kernel that takes each sequence forward and back, calling the code of its time slices.

Only the messages between steps are kept, each with its step's feeds if those had to be converted.
A long sequence is cut into spans: the way forward keeps the message at the start of each, and the
way back computes the rest again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.algebra import MAX, WIDE, larger, one
from jtree_plugins.native.compiling import Record, entry, inlined
from jtree_plugins.native.processor import (
    address_at,
    call_for_float,
    call_for_integer,
    fetch,
    has_raised,
    take_flags,
)
from jtree_plugins.native.weights import finish, narrow, to_log

TIME_SLICE = np.dtype(
    [
        ("forward", np.int64),  # The addresses of its functions; 0 if there is no way back.
        ("backward", np.int64),
        ("entries", np.int64),  # Of its outgoing message.
        ("plane", np.int64),  # From an entry of it to its exponent; 0 if it has none.
        ("scale", np.float64),  # The log weight that was taken out of its factors.
    ]
)

_STEPS_PER_CALL, _ENTRIES_PER_CALL = 128, 2**19
"""Between two calls, a run looks whether it has left the range or been told to stop."""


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
    complement: np.ndarray
    """(entries,): of the message that the way back has reached."""
    stop: np.ndarray
    """(1,): set by another thread to abandon the run."""
    steps_per_call: int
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
    messages, complement, checkpoints = rows[: span + 1], rows[span + 1], rows[span + 2 :]
    each = max(1, min(_STEPS_PER_CALL, _ENTRIES_PER_CALL // (scratch + entries)))
    space = LoopSpace(
        time_slices,
        addresses,
        memory,
        messages,
        checkpoints,
        complement,
        stop,
        each,
        algebra,
        flags,
    )
    lost = 0
    take_flags(flags)
    for sequence in which:
        first, length = starts[sequence], starts[sequence + 1] - starts[sequence]
        total = _run_sequence(space, first, length) if length else 0.0
        totals[sequence] = np.nan if flags and take_flags(flags) else total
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
        if index < last_span and _is_abandoned(space):
            return np.nan
    final = _time_slice(space, length - 1)
    last = space.complement
    _copy(messages[length - last_span * span], last)
    weight, best = _total(last, final, space.algebra), np.int64(-1)
    if _is_abandoned(space):
        return np.nan
    if weight > -np.inf and final.backward:
        _fill_ones(last, final.entries, final.plane, space.algebra)
        for index in range(last_span, -1, -1):
            if index < last_span:
                _forward(space, first, length, index)
            best = _backward(space, first, length, index, best)
    return total + weight


@inlined
def _is_abandoned(space: LoopSpace) -> bool:
    """Whether the run has left the range, or been told to stop. Reading the flags is slow."""
    return fetch(space.stop, 0) != 0 or (space.flags != 0 and has_raised(space.flags))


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
def _arguments(space: LoopSpace, step: int, row: int, count: int) -> tuple[int, ...]:
    """Those that every function of a time slice starts with."""
    memory = space.addresses.ctypes.data, space.scratch.ctypes.data
    return memory + (step, address_at(space.messages, row), space.messages.shape[1], count)  # noqa: RUF005


@inlined
def _forward(space: LoopSpace, first: int, length: int, span: int) -> float:
    """Fill in the messages of a span, and return the log weight that was taken out of them."""
    step = base = span * (len(space.messages) - 1)
    stop, scale = min(base + len(space.messages) - 1, length), 0.0
    _copy(space.checkpoints[span], space.messages[0])
    while step < stop:
        time_slice = _time_slice(space, step)
        count = min(space.steps_per_call, stop - step) if step >= len(space.time_slices) - 1 else 1
        given = _arguments(space, first + step, step - base, count)
        scale += call_for_float(time_slice.forward, given) + count * time_slice.scale
        step += count
        if count == space.steps_per_call and _is_abandoned(space):
            break
    return scale


@inlined
def _backward(space: LoopSpace, first: int, length: int, span: int, best: int) -> int:
    """Go back through a span. A maximum carries the best entry, and a sum the complement."""
    base = span * (len(space.messages) - 1)
    step, repeated = min(base + len(space.messages) - 1, length) - 1, len(space.time_slices) - 1
    while step >= base and not fetch(space.stop, 0):
        count = max(1, min(space.steps_per_call, step + 1 - max(base, repeated)))
        function = _time_slice(space, step).backward
        given = _arguments(space, first + step, step - base, count)
        if space.algebra & MAX:
            best = call_for_integer(function, given + (best,))  # noqa: RUF005
        else:
            call_for_float(function, given + (space.complement.ctypes.data,))  # noqa: RUF005
        step -= count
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
