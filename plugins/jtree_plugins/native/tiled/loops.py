"""Loop nests over three tables at once. A nest lists its innermost loop first."""

from __future__ import annotations

import numpy as np

from jtree_plugins.native.compiling import Record, inlined, routine

LOOP = np.dtype([(name, np.int64) for name in ("extent", "left", "right", "out")])
"""How often a loop turns, and how far each table's position moves at a turn."""

MAX_LOOPS = 72
"""More loops of two turns or more would not fit in any memory."""


@inlined
def set_loop(loop: Record, extent: int, left: int, right: int, out: int) -> None:
    loop.extent, loop.left, loop.right, loop.out = extent, left, right, out


@inlined
def turns(loops: np.ndarray) -> int:
    count = 1
    for index in range(len(loops)):
        count *= loops[index].extent
    return count


@inlined
def seek(loops: np.ndarray, indices: np.ndarray, turn: int) -> tuple[int, int, int]:
    """Set the indices to a turn of the nest, and return its (left, right, out) positions."""
    left = right = out = 0
    for index in range(len(loops)):
        loop = loops[index]
        turn, indices[index] = divmod(turn, loop.extent) if turn else (0, 0)
        left += indices[index] * loop.left
        right += indices[index] * loop.right
        out += indices[index] * loop.out
    return left, right, out


@inlined
def advance(
    loops: np.ndarray, indices: np.ndarray, left: int, right: int, out: int
) -> tuple[int, int, int]:
    """Move the indices on by one turn, carrying as in counting, and return the new positions."""
    for index in range(len(loops)):
        loop = loops[index]
        if indices[index] + 1 < loop.extent:
            indices[index] += 1
            return left + loop.left, right + loop.right, out + loop.out
        back, indices[index] = indices[index], 0
        left, right, out = left - back * loop.left, right - back * loop.right, out - back * loop.out
    return left, right, out


@routine
def copy(source: np.ndarray, target: np.ndarray, loops: np.ndarray, indices: np.ndarray) -> None:
    """Copy through a nest: the source moves as `left`, and the target as `out`."""
    if len(loops) == 0:
        target[0] = source[0]
        return
    inner, outer = loops[0], loops[1:]
    left, right, out = seek(outer, indices, 0)
    for _ in range(turns(outer)):
        for turn in range(inner.extent):
            target[np.uint64(out + turn * inner.out)] = source[np.uint64(left + turn * inner.left)]
        left, right, out = advance(outer, indices, left, right, out)
