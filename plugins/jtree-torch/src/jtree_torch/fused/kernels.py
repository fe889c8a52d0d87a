"""The two kernels. They read the shapes of their steps from records, and so compile only once.

Tables hold plain weights or, with `LOGS`, their logarithms. Each has a peak, its largest entry, and
a log scale. A step divides its result by the peaks of its operands, so weights never drift.
"""

# Triton reads annotations as types of its own, so the comments give them.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from jtree.plugin import TIE_SHARE, Op
from jtree_torch.fused.records import Axis, Header

SMALLEST = tl.constexpr(2.0**-500)
"""While no plain weight lies between zero and this, no product of two can underflow."""

OUT, LEFT, RIGHT, OP, ENTRIES, TERMS, KEPT_AXES, REDUCED_AXES, HEADER = map(
    tl.constexpr, range(len(Header._fields) + 1)
)
EXTENT, LEFT_STRIDE, RIGHT_STRIDE, OUT_STRIDE, MULTIPLIER, SHIFT, AXIS = map(
    tl.constexpr, range(len(Axis._fields) + 3)
)
VARIABLE = OUT_STRIDE
MAX, DRAW = tl.constexpr(int(Op.MAX)), tl.constexpr(int(Op.DRAW))
INF, SHARE, WARP = map(tl.constexpr, (float("inf"), TIE_SHARE, 32))


@triton.jit(do_not_specialize=["table_count", "field_count", "first_task", "one"])
def contract(
    memory,  # float64: all tables
    addresses,  # int64 (rows, table_count)
    records,  # int32 (rows, field_count)
    peaks,  # float64 (rows, table_count)
    log_scales,  # float64 (rows, table_count)
    lost,  # float64 (rows,): set to one where a weight fell below SMALLEST
    tasks,  # int32 (tasks, 3): a record's position, and the start and stop of some entries
    table_count,
    field_count,
    first_task,
    one,
    LOGS: tl.constexpr,
    TILE: tl.constexpr,
):
    """Run the tasks of one level, on a grid of (tasks, rows)."""
    row, task = tl.program_id(1).to(tl.int64), tasks + 3 * (first_task + tl.program_id(0))
    record, first = records + row * field_count + tl.load(task), tl.load(task + 1)
    entries = tl.load(record + ENTRIES)
    if first < entries:
        out = row * table_count + tl.load(record + OUT)
        left = row * table_count + tl.load(record + LEFT)
        right = row * table_count + tl.load(record + RIGHT)
        # A copy or a plain sum keeps its operand's scale, so that the two can be divided.
        shifts = tl.load(record + RIGHT) != one
        left_peak = _divisor(tl.load(peaks + left), shifts, LOGS)
        right_peak = _divisor(tl.load(peaks + right), shifts, LOGS)
        if first == 0:
            shift = left_peak + right_peak if LOGS else tl.log(left_peak * right_peak)
            scale = tl.load(log_scales + left) + tl.load(log_scales + right)
            tl.store(log_scales + out, scale + shift)
        lefts, rights = memory + tl.load(addresses + left), memory + tl.load(addresses + right)
        outs, inverse = memory + tl.load(addresses + out), 1.0 / (left_peak * right_peak)

        peak, too_small = tl.full([TILE], -INF, tl.float64), tl.zeros([TILE], tl.int1)
        for start in range(first, tl.minimum(tl.load(task + 2), entries), TILE):
            index = start + tl.arange(0, TILE)
            at_left, at_right, at_out = _offsets(
                tl.minimum(index, entries - 1), record + HEADER, tl.load(record + KEPT_AXES)
            )
            operands = lefts + at_left, rights + at_right, left_peak, right_peak
            if tl.load(record + OP) == MAX:
                total = _reduce(operands, record, LOGS, True)
            else:
                total = _reduce(operands, record, LOGS, False)
            if not LOGS:
                is_positive = total > 0
                total *= inverse
                too_small |= is_positive & (total < tl.full([], SMALLEST, tl.float64))
            tl.store(outs + at_out, total, index < entries)
            peak = _larger(total, peak)
        tl.atomic_max(peaks + out, tl.max(peak), sem="relaxed")
        tl.store(lost + row + tl.zeros([TILE], tl.int32), 1.0, too_small)


@triton.jit
def _divisor(peak, shifts, LOGS: tl.constexpr):
    if LOGS:
        return tl.where(shifts & (peak > -INF), peak, 0.0)
    else:
        return tl.where(shifts & (peak > 0), peak, 1.0)


@triton.jit
def _offsets(index, axes, count):
    """Where the entries of these numbers lie in the two operands and in the result."""
    left, right, out = tl.zeros_like(index), tl.zeros_like(index), tl.zeros_like(index)
    for axis in range(0, count * AXIS, AXIS):
        index, state = _divided(index, axes + axis)
        left += state * tl.load(axes + axis + LEFT_STRIDE)
        right += state * tl.load(axes + axis + RIGHT_STRIDE)
        out += state * tl.load(axes + axis + OUT_STRIDE)
    return left, right, out


@triton.jit
def _divided(index, axis):
    """The quotient and the remainder by an axis's extent."""
    high = tl.umulhi((2 * index).to(tl.uint32), tl.load(axis + MULTIPLIER).to(tl.uint32))
    quotient = high.to(tl.int32) >> tl.load(axis + SHIFT)
    return quotient, index - quotient * tl.load(axis + EXTENT)


@triton.jit
def _reduced_axes(record):
    return record + HEADER + AXIS * tl.load(record + KEPT_AXES)


@triton.jit
def _reduce(operands, record, LOGS: tl.constexpr, MAXIMISE: tl.constexpr):
    """The sum or the largest of each entry's terms. In logarithms, less the two peaks."""
    lefts, rights, left_peak, right_peak = operands
    terms, lanes = tl.load(record + TERMS), tl.arange(0, WARP)
    total, largest = tl.zeros(lefts.shape, tl.float64), tl.full(lefts.shape, -INF, tl.float64)
    for start in range(0, terms, WARP):
        to_left, to_right, _ = _offsets(
            start + lanes, _reduced_axes(record), tl.load(record + REDUCED_AXES)
        )
        for term in range(tl.minimum(WARP, terms - start)):
            left = tl.load(lefts + tl.sum(tl.where(lanes == term, to_left, 0)))
            right = tl.load(rights + tl.sum(tl.where(lanes == term, to_right, 0)))
            if LOGS:
                product = (left - left_peak) + (right - right_peak)
                if not MAXIMISE:  # `total` is the sum so far, over exp(`largest`).
                    ratio = tl.where(product > -INF, tl.exp(-tl.abs(product - largest)), 0.0)
                    total = tl.where(product > largest, total * ratio + 1, total + ratio)
                largest = _larger(product, largest)
            else:
                total = _larger(left * right, total) if MAXIMISE else total + left * right
    if LOGS:
        total = largest if MAXIMISE else largest + tl.log(total)
    return total


@triton.jit
def _larger(first, second):
    """`tl.maximum` takes twice the instructions, to care for NaN."""
    return tl.where(first > second, first, second)


@triton.jit(
    do_not_specialize=[
        "table_count", "field_count", "first", "stop", "draw_count", "variables", "choices",
    ]
)  # fmt: skip
def choose(
    memory,
    addresses,
    records,
    positions,  # int32 (choices,): of the records
    draws,  # float64 (draw_count, choices)
    states,  # int32 (rows, draw_count, variables): zero, where nothing is chosen
    gaps,  # float64 (rows, draw_count, choices)
    table_count,
    field_count,
    first,
    stop,
    draw_count,
    variables,
    choices,
    margin,
    LOGS: tl.constexpr,
):
    """Make some choices in turn. One warp takes each draw of each row, and a thread an option."""
    line = tl.program_id(0).to(tl.int64)
    row, lanes, own = line // draw_count, tl.arange(0, WARP), states + line * variables
    for choice in range(first, stop):
        record = records + row * field_count + tl.load(positions + choice)
        # A table has under 2^31 entries, and so fewer variables than a warp has threads.
        given, is_axis = record + HEADER + AXIS * lanes, lanes < tl.load(record + KEPT_AXES)
        known = tl.load(own + tl.load(given + VARIABLE, is_axis, 0), is_axis, 0)
        lefts = memory + tl.load(addresses + row * table_count + tl.load(record + LEFT))
        rights = memory + tl.load(addresses + row * table_count + tl.load(record + RIGHT))
        lefts += tl.sum(known * tl.load(given + LEFT_STRIDE, is_axis, 0))
        rights += tl.sum(known * tl.load(given + RIGHT_STRIDE, is_axis, 0))
        number = tl.load(draws + line % draw_count * choices + choice)
        if tl.load(record + OP) == DRAW:
            option = _drawn(lefts, rights, record, number, LOGS)
        else:
            option, gap = _ranked(lefts, rights, record, number.to(tl.int32), margin, LOGS)
            tl.store(gaps + line * choices + choice, gap)
        axes = _reduced_axes(record)
        for axis in range(0, tl.load(record + REDUCED_AXES) * AXIS, AXIS):
            option, state = _divided(option, axes + axis)
            tl.store(own + tl.load(axes + axis + VARIABLE), state)
        tl.debug_barrier()


@triton.jit
def _products(lefts, rights, record, start, LOGS: tl.constexpr):
    """The numbers of a warp's worth of options, and their weights; none past the last."""
    options, count = start + tl.arange(0, WARP), tl.load(record + TERMS)
    at_left, at_right, _ = _offsets(
        tl.minimum(options, count - 1), _reduced_axes(record), tl.load(record + REDUCED_AXES)
    )
    left, right = tl.load(lefts + at_left), tl.load(rights + at_right)
    return options, tl.where(
        options < count, left + right if LOGS else left * right, -INF if LOGS else 0.0
    )


@triton.jit
def _options(lefts, rights, record, start, LOGS: tl.constexpr):
    """As `_products`, but always in logarithms."""
    options, products = _products(lefts, rights, record, start, LOGS)
    return options, products if LOGS else tl.log(products)


@triton.jit
def _largest_below(lefts, rights, record, bound, LOGS: tl.constexpr):
    largest = tl.full([], -INF, tl.float64)
    for start in range(0, tl.load(record + TERMS), WARP):
        logs = _options(lefts, rights, record, start, LOGS)[1]
        largest = tl.maximum(largest, tl.max(tl.where(logs < bound, logs, -INF)))
    return largest


@triton.jit
def _next_between(lefts, rights, record, floor, bound, previous, LOGS: tl.constexpr):
    """The next option from `floor` to below `bound`; the number of options, if there is none."""
    count = tl.load(record + TERMS)
    found = count
    for start in range(0, count, WARP):
        options, logs = _options(lefts, rights, record, start, LOGS)
        is_between = (logs > -INF) & (logs >= floor) & (logs < bound) & (options > previous)
        found = tl.minimum(found, tl.min(tl.where(is_between, options, count)))
    return found


@triton.jit
def _ranked(lefts, rights, record, rank, margin, LOGS: tl.constexpr):
    """The option of this rank, and its lead over the next. Tied ones rank in their own order."""
    count, bound = tl.load(record + TERMS), tl.full([], INF, tl.float64)
    # Triton carries a variable through a loop only if it starts apart from what it is then given.
    top, floor = tl.full([], INF, tl.float64), tl.full([], INF, tl.float64)
    gap, chosen, option = tl.zeros([], tl.float64), 0, count
    for place in range(rank + 2):
        chosen, gap = option, tl.zeros([], tl.float64)
        if place > 0:
            option = _next_between(lefts, rights, record, floor, bound, option, LOGS)
        if option == count:
            following = _largest_below(lefts, rights, record, floor, LOGS)
            gap = tl.where(following > -INF, top - following, INF)
            top, bound, floor = following, floor, following - margin - SHARE * tl.abs(following)
            option = _next_between(lefts, rights, record, floor, bound, -1, LOGS)
    return chosen % count, gap


@triton.jit
def _drawn(lefts, rights, record, uniform, LOGS: tl.constexpr):
    """The last option of some weight that starts at or below the uniform number's share."""
    count, total = tl.load(record + TERMS), tl.zeros([], tl.float64)
    peak = _largest_below(lefts, rights, record, INF, LOGS) if LOGS else 0.0
    for start in range(0, count, WARP):
        products = _products(lefts, rights, record, start, LOGS)[1]
        total += tl.sum(tl.exp(products - peak) if LOGS else products)
    rest, found = uniform * total, 0
    for start in range(0, count, WARP):
        options, products = _products(lefts, rights, record, start, LOGS)
        weights = tl.exp(products - peak) if LOGS else products
        is_reached = (weights > 0) & (tl.cumsum(weights, 0) - weights <= rest)
        found = tl.maximum(found, tl.max(tl.where(is_reached, options, 0)))
        rest -= tl.sum(weights)
    return found
