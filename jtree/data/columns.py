"""State numbers and probabilities, as labelled columns for pandas and for Arrow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from jtree.domain.labels import Label, repeated
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

SCORE = "log_probability"
"""The name of the column of log P(row)."""

_TRANSPOSED_ROWS = 256


def by_column(values: np.ndarray) -> np.ndarray:
    """The transpose of a matrix, copied in blocks that stay in the cache."""
    columns = np.empty(values.shape[::-1], values.dtype)
    for start in range(0, len(values), _TRANSPOSED_ROWS):
        rows = slice(start, start + _TRANSPOSED_ROWS)
        columns[:, rows] = values[rows].T
    return columns


def pandas_states(
    domain: Domain, variables: Sequence[int], codes: np.ndarray, index: pd.Index
) -> pd.DataFrame:
    """A column of labels for each variable. `codes` is (variables, rows), with -1 for none."""
    import pandas as pd

    columns = {
        domain.names[variable]: _pandas_labels(states, domain.states[variable])
        for variable, states in zip(variables, codes, strict=True)
    }
    return pd.DataFrame(columns, index=index, copy=False)


def _pandas_labels(codes: np.ndarray, states: tuple[Label, ...]) -> Any:
    """A column of state labels: integers if all are, otherwise a categorical."""
    import pandas as pd

    kind = _pandas_type(states)
    if not isinstance(kind, np.ndarray):
        return pd.Categorical.from_codes(codes, dtype=kind, validate=False)
    if codes.min(initial=0) < 0:
        return pd.arrays.IntegerArray(kind[codes], codes < 0)
    return kind[codes]


@lru_cache(maxsize=2048)
def _pandas_type(states: tuple[Label, ...]) -> Any:
    import pandas as pd

    return np.array(states, np.int64) if _are_integers(states) else pd.CategoricalDtype(states)


def _are_integers(states: tuple[Label, ...]) -> bool:
    return all(isinstance(state, int) and abs(state) < 2**63 for state in states)


def pandas_posteriors(
    domain: Domain, variables: Sequence[int], values: np.ndarray, index: pd.Index
) -> pd.DataFrame:
    """Columns (variable, state). Its levels keep the declared order, so look-ups need no sort."""
    import pandas as pd

    levels: dict[Label, int] = {}
    states = [levels.setdefault(s, len(levels)) for v in variables for s in domain.states[v]]
    columns = pd.MultiIndex(
        levels=[[domain.names[variable] for variable in variables], list(levels)],
        codes=[np.arange(len(variables)).repeat([domain.sizes[v] for v in variables]), states],
        names=["variable", "state"],
    )
    return pd.DataFrame(values, index, columns, copy=False)


def arrow_states(domain: Domain, variables: Sequence[int], codes: np.ndarray) -> pa.Table:
    """As `pandas_states`, with nulls for -1."""
    import pyarrow as pa

    columns = []
    for variable, numbers in zip(variables, codes, strict=True):
        states, positions = domain.states[variable], pa.array(numbers, mask=numbers < 0)
        if _are_integers(states):
            columns.append(pa.array(states, pa.int64()).take(positions))
        else:
            columns.append(pa.DictionaryArray.from_arrays(positions, list(map(str, states))))
    return _arrow_table(columns, [str(domain.names[variable]) for variable in variables])


def arrow_posteriors(domain: Domain, variables: Sequence[int], values: np.ndarray) -> pa.Table:
    """Columns named `variable=state`, with nulls in the rows that hold NaN."""
    import pyarrow as pa

    missing = np.isnan(values[:, :1]).ravel()
    mask = missing if missing.any() else None
    names = [f"{domain.names[v]}={state}" for v in variables for state in domain.states[v]]
    return _arrow_table([pa.array(column, mask=mask) for column in by_column(values)], names)


def _arrow_table(columns: list[Any], names: list[str]) -> pa.Table:
    import pyarrow as pa

    if len(set(names)) < len(names):
        raise EvidenceError(f"two columns of the answer would both be named {repeated(names)!r}")
    return pa.table(columns, names=names)
