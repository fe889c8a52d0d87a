"""Choosing which variables lie innermost in memory.

A step runs across vector lanes for as long as its innermost variables play the same part in it:
in the same operands, and all kept or all reduced. With few states to a variable, a poor ranking
leaves most lanes idle. So a local search lengthens the runs of the steps that cost most.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree.plugin import Program
from jtree_plugins.native import costs
from jtree_plugins.native.compiling import Record, entry, inlined, routine
from jtree_plugins.native.costs import VECTORS_PER_LANE_SUM, VECTORS_PER_STORE
from jtree_plugins.native.llvm import LANES

_LONG_RUN = 4 * LANES

_IN_LEFT, _IN_RIGHT, _KEPT = 1, 2, 4
_AXIS = np.dtype([("variable", np.int64), ("part", np.int64), ("size", np.int64)])
_STEP = np.dtype(
    [(name, np.int64) for name in ("first", "last", "visit")]
    + [(name, np.float64) for name in ("products", "results", "cost", "trial")]
)


class _Search(NamedTuple):
    keys: np.ndarray
    """(variables,): the lower, the further in."""
    steps: np.ndarray
    axes: np.ndarray
    user_starts: np.ndarray
    users: np.ndarray
    """The steps over each variable."""
    moved: np.ndarray
    old_keys: np.ndarray
    touched: np.ndarray
    """The variables and steps that the move on trial affects."""


def rank_variables(program: Program) -> np.ndarray:
    """Each variable's rank, 0 being innermost."""
    sizes = np.array(program.sizes, np.int64)
    # Ties are scattered, since neighbours in the model tend to be reduced together.
    keys = np.arange(len(sizes)) * 0.6180339887 % 1 - sizes
    products = np.array(program.products, np.float64)
    heavy = np.argsort(-products, kind="stable")[: costs.RANKED_STEPS]
    heavy = heavy[products[heavy] >= costs.RANKED_PRODUCTS].tolist()
    if heavy:
        evaluations = min(program.operations // costs.PRODUCTS_PER_TRIAL, costs.MAX_TRIALS)
        _improve(_search(program, heavy, keys), evaluations)
    return keys.argsort(kind="stable").argsort()


def _search(program: Program, heavy: list[int], keys: np.ndarray) -> _Search:
    steps, axes = [], list[tuple[int, int, int]]()
    for index in heavy:
        step, parts = program.steps[index], dict[int, int]()
        for table, part in ((step.left, _IN_LEFT), (step.right, _IN_RIGHT), (step.out, _KEPT)):
            for variable in program.scopes[table]:
                parts[variable] = parts.get(variable, 0) | part
        first = len(axes)
        axes += [(v, part, program.sizes[v]) for v, part in parts.items() if v not in program.fixed]
        work = program.products[index], program.entries[step.out]
        steps.append((first, len(axes), 0, *work, 0, 0))
    step_array, axis_array = np.array(steps, _STEP), np.array(axes, _AXIS)
    by_variable = axis_array["variable"].argsort(kind="stable")
    return _Search(
        keys,
        step_array,
        axis_array,
        user_starts=axis_array["variable"][by_variable].searchsorted(np.arange(len(keys) + 1)),
        users=np.arange(len(steps)).repeat(step_array["last"] - step_array["first"])[by_variable],
        moved=np.empty(_LONG_RUN, np.int64),
        old_keys=np.empty(_LONG_RUN),
        touched=np.empty(len(steps), np.int64),
    )


@entry
def _improve(search: _Search, evaluations: int) -> None:
    """For each step, heaviest first, try each part as the innermost; keep what lowers the total."""
    for step in search.steps:
        step.cost = _cost(search.keys, search.axes, step)
    trial, improved = 0, True
    while improved:
        improved = False
        for step in search.steps:
            for part in range(1, 2 * _KEPT):
                moved = _bring_in(search, step, part)
                trial += 1
                touched, gain = _try(search, moved, trial)
                if gain > 1:
                    improved = True
                    for index in search.touched[:touched]:
                        search.steps[index].cost = search.steps[index].trial
                else:
                    for index in range(moved):
                        search.keys[search.moved[index]] = search.old_keys[index]
                evaluations -= touched
                if evaluations < 0:
                    return


@inlined
def _bring_in(search: _Search, step: Record, part: int) -> int:
    """Put enough variables of one part just inside the step's innermost. Returns how many."""
    keys, axes = search.keys, search.axes[step.first : step.last]
    innermost = keys[axes[_next_axis(keys, axes, -np.inf, 0)].variable]
    moved, run, after = 0, 1, -np.inf
    while run < _LONG_RUN // 2:
        index = _next_axis(keys, axes, after, part)
        if index < 0:
            break
        after, run = keys[axes[index].variable], run * axes[index].size
        search.moved[moved], search.old_keys[moved] = axes[index].variable, after
        moved += 1
    for index in range(moved):
        keys[search.moved[index]] = innermost - 1e-6 * (moved - index) - 1e-9 * search.moved[index]
    return moved


@inlined
def _try(search: _Search, moved: int, trial: int) -> tuple[int, float]:
    """Cost the steps over the moved variables. Returns how many, and what the move saves."""
    touched, gain = 0, 0.0
    for variable in search.moved[:moved]:
        for index in search.users[search.user_starts[variable] : search.user_starts[variable + 1]]:
            step = search.steps[index]
            if step.visit != trial:
                step.visit, step.trial = trial, _cost(search.keys, search.axes, step)
                search.touched[touched] = index
                touched, gain = touched + 1, gain + step.cost - step.trial
    return touched, gain


@inlined
def _next_axis(keys: np.ndarray, axes: np.ndarray, after: float, part: int) -> int:
    """The axis with the least key above `after`, of one part or (for 0) of any; -1 if none."""
    found, least = -1, np.inf
    for index in range(len(axes)):
        key = keys[axes[index].variable]
        if after < key < least and (part == 0 or part == axes[index].part):
            found, least = index, key
    return found


@routine
def _cost(keys: np.ndarray, all_axes: np.ndarray, step: Record) -> float:
    """The step's time, in vector multiplications."""
    axes = all_axes[step.first : step.last]
    index = _next_axis(keys, axes, -np.inf, 0)
    part, run = axes[index].part, 1
    while index >= 0 and axes[index].part == part and run < _LONG_RUN:
        run *= axes[index].size
        index = _next_axis(keys, axes, keys[axes[index].variable], 0)
    vectors_per_entry = -(-run // LANES) / run
    writing = VECTORS_PER_STORE * vectors_per_entry if part & _KEPT else VECTORS_PER_LANE_SUM
    return step.products * vectors_per_entry + step.results * writing
