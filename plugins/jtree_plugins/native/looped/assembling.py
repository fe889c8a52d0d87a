"""The machine code of a loop: the functions of all its time slices, compiled together."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jtree.plugin import Kind, Loop
from jtree_plugins.native.llvm import MachineCode, ir
from jtree_plugins.native.looped.driving import TIME_SLICE
from jtree_plugins.native.looped.passes import Backward, Forward
from jtree_plugins.native.looped.slots import Slot, padded
from jtree_plugins.native.looped.tables import Shared
from jtree_plugins.native.looped.tracing import Trace


class Passes(NamedTuple):
    """The machine code of a loop in one algebra."""

    time_slices: np.ndarray
    """(time slices,) of TIME_SLICE, whose scales are left for the runner to set."""
    slots: tuple[Slot, ...]
    scratch_entries: int
    kept_entries: int
    """What the way forward keeps of each step."""
    code: MachineCode


@lru_cache(maxsize=64)
def compile_passes(
    loop: Loop, algebra: int, listed: frozenset[int], plain: frozenset[int], margin: float
) -> Passes:
    shared = Shared(ir.Module(), loop.slices[-1], algebra, listed, plain, margin, {}, {})
    back = {Kind.TOTAL: [], Kind.BEST: [Trace]}.get(loop.kind, [Backward])
    written = [
        [kind(shared, time_slice) for kind in (Forward, *back)] for time_slice in loop.slices
    ]
    code, time_slices = MachineCode(shared.module), np.zeros(len(written), TIME_SLICE)
    for record, passes in zip(time_slices, written, strict=True):
        record["entries"] = passes[0].template.size(passes[0].template.following)
        record["plane"] = padded(record["entries"]) if passes[0].is_wide else 0
        for field, one in zip(("forward", "backward"), passes, strict=False):
            record[field] = code.address(one.code.function)
    scratch = max(one.scratch_entries for passes in written for one in passes)
    kept = max(forward.kept_entries for forward, *_ in written)
    return Passes(time_slices, tuple(shared.slots), scratch, kept, code)
