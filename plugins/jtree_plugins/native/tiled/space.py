"""The memory in which one case is planned and run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_plugins.native.support import Support

VIEW = np.dtype([("start", np.int64), ("entries", np.int64)])
"""Where a table lies in this case. At `ONE` it is the scalar one, and multiplying by it is free."""

ONE = 0

TALLY = np.dtype(
    [(name, np.int64) for name in ("jobs", "loops", "tasks", "last_tasks", "belief", "cuts")]
    + [(name, np.float64) for name in ("nanoseconds", "shareable")]
)
"""How much the plan holds, how long it should take, and how much of that is in large jobs.

`last_tasks` counts those of the last job that had any. `cuts` is how many variables the latest
group of fused steps is cut along. `belief` is the wanted output whose sum is the total, or -1 if
the total is computed for itself.
"""

CONTRACT, RESCALE, CHOOSE, STRIPS, FUSED = range(5)
"""The kinds of job. One of STRIPS runs the FUSED ones that follow it, strip by strip."""

NEXT_TASK, TASKS_DONE, STOP = 0, 8, 16
"""Places in `TiledSpace.counters`, a cache line apart."""


class TiledSpace(NamedTuple):
    """Everything that changes from case to case. The threads on one case share it."""

    memory: np.ndarray
    plane: int
    """The distance from an entry to its exponent, or 0 if the algebra is not wide."""
    extents: np.ndarray
    """(variables,): how many states are left: one if it is observed, and none if it is barren."""
    firsts: np.ndarray
    """(variables,): the first of them. They are consecutive, and include all that are possible."""
    possible: np.ndarray
    unions: np.ndarray
    """Room for `rule_out`."""
    pending: np.ndarray
    """(variables,): a stack for the search of ancestors."""
    strides: np.ndarray
    """(slots + 1,): 0 where a table does not vary along the axis, and for slot -1."""
    holders: np.ndarray
    """(variables,): how many needed sources, and wanted outputs, are over each."""
    held: np.ndarray
    """(slots + 1,): how many of the axis's holders the table has absorbed."""
    views: np.ndarray
    """(tables,) of VIEW"""
    needed: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray
    """(tables,)"""
    nest: np.ndarray
    """Loops in the making."""
    loops: np.ndarray
    jobs: np.ndarray
    tally: np.ndarray
    """(1,) of TALLY"""
    counters: np.ndarray
    taken: np.ndarray
    """(jobs, 2): how many parts threads have taken from a job's start, and from its end."""
    options: np.ndarray
    """Room for the options of one choice."""
    exponents: np.ndarray
    """In a wide algebra, room for the exponents of the options or of an output."""
    support: Support
    constant_scales: np.ndarray
    algebra: int
    flags: int
    tie_margin: float
