"""An observed family with at most one unobserved parent is no more than a weight on that parent.

It needs only a few entries of its CPT, and so no chain. Many rows take one pass.
"""

from __future__ import annotations

import numpy as np

from jtree.runtime.graph import Family


def absorb(
    family: Family, states: np.ndarray, rows: np.ndarray, offsets: np.ndarray, logs: np.ndarray
) -> None:
    """Add to some rows of `logs` the log chance of the child's state, as a parent's likelihoods.

    They go to each state of the unobserved parent, or else to the observed state of the first.
    The columns of variable v start at `offsets[v]`.
    """
    scope = np.array(family.scope)
    known = states[rows[:, None], scope]
    places = (known < 0).argmax(axis=1)
    parents, given = scope[places], known[np.arange(len(rows)), places]
    counts = np.where(given < 0, offsets[parents + 1] - offsets[parents], 1)
    each, options = np.nonzero(np.arange(counts.max()) < counts[:, None])
    options += given[each].clip(0)
    filled = known[each]
    filled[np.arange(len(each)), places[each]] = options
    logs[rows[each], offsets[parents[each]] + options] += family.combination.log_entries(filled)
