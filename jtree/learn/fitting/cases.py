"""The rows that a model is fitted to, with their weights."""

from __future__ import annotations

import warnings
from copy import copy
from typing import Any

import narwhals as nw
import numpy as np

from jtree.data.encoding import read_findings, row_name
from jtree.data.matching import count_column, match_columns
from jtree.domain.cells import as_list
from jtree.domain.frames import as_frame
from jtree.domain.labels import nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, ImpossibleEvidenceError
from jtree.limits import MAX_COUNT
from jtree.runtime.solvers.conflict import describe


class TrainingCases:
    """The rows of positive weight. `columns` maps a variable to its states, -1 if unobserved."""

    def __init__(self, domain: Domain, table: Any, weights: Any) -> None:
        frame = as_frame(table, domain)
        self.domain, self._frame = domain, frame
        names = frame.columns
        weights = count_column(domain, names) if weights is None else weights
        if weights is None and "#" in names and "#" not in domain.numbers:
            _warn_of_counts(frame.get_column("#").to_numpy())
        if isinstance(weights, str | int):
            if weights not in names:
                raise EvidenceError(f"no column {weights!r} of weights; {nearest(weights, names)}")
            if weights in domain.numbers:
                raise EvidenceError(f"the column of weights, {weights!r}, is a variable")
            names = [name for name in names if name != weights]
            weights = frame.get_column(weights).to_numpy()
        weights = np.ones(len(frame)) if weights is None else self._checked(weights, len(frame))
        self._rows = np.flatnonzero(weights)
        if not len(self._rows):
            raise EvidenceError("there is no case to fit to: no row has a weight above zero")
        findings = read_findings(domain, frame, match_columns(domain, names, frame))
        self._findings = findings if len(self._rows) == len(frame) else findings[self._rows]
        self.weights: np.ndarray = weights[self._rows]
        self.total = float(self.weights.sum())
        columns = zip(findings.variables, self._findings.codes, strict=True)
        self.columns = {variable: codes for variable, codes in columns if codes.max() >= 0}
        if not self.columns:
            raise EvidenceError(
                "nothing is observed: name the columns after the variables, such as "
                + ", ".join(map(repr, domain.names[:3]))
            )

    def only(self, rows: np.ndarray) -> TrainingCases:
        """Those that a mask marks."""
        some = copy(self)
        some._rows, some._findings = self._rows[rows], self._findings[np.flatnonzero(rows)]
        some.weights, some.total = self.weights[rows], float(self.weights[rows].sum())
        some.columns = {variable: codes[rows] for variable, codes in self.columns.items()}
        return some

    def _checked(self, given: Any, rows: int) -> np.ndarray:
        import pandas as pd

        index = nw.maybe_get_index(self._frame)
        if isinstance(given, pd.Series) and index is not None and not given.index.equals(index):
            raise EvidenceError("the weights have another index than the cases; reindex them")
        cells = np.asarray(as_list(given) if np.ma.isMaskedArray(given) else given)
        if cells.shape != (rows,):
            raise EvidenceError(f"weights must name a column, or hold {rows:,} numbers, one a row")
        weights = np.array(pd.to_numeric(cells, errors="coerce"), np.float64)
        if np.isnan(weights).any():  # Decimal commas, beside which 1.500 is fifteen hundred.
            import pyarrow as pa

            from jtree.data.numerals import numbers_in

            weights, _ = numbers_in(pa.array(list(map(str, cells))), None)
        valid = (weights >= 0) & (weights <= MAX_COUNT)
        if not valid.all():
            row = int(valid.argmin())
            weight = cells[row : row + 1].tolist()[0]
            raise EvidenceError(
                f"{row_name(self._frame, row)} has the weight {weight!r}; "
                f"weights must be numbers from 0 to {MAX_COUNT:g}"
            )
        return weights

    def impossible(self, row: int, reason: str) -> ImpossibleEvidenceError:
        """The error for a row that no fit can give any weight."""
        domain, states = self.domain, self._findings[row : row + 1].states()[0].tolist()
        seen = {domain.names[v]: domain.states[v][s] for v, s in enumerate(states) if s >= 0}
        return ImpossibleEvidenceError(f"{self.place(row)}, under {reason}: {describe(seen)}", seen)

    def place(self, row: int) -> str:
        """A row, as a message names it."""
        return row_name(self._frame, int(self._rows[row]))


def _warn_of_counts(cells: np.ndarray) -> None:
    """A column "#" is Hugin's counts, or else numbers the rows."""
    import pandas as pd

    numbers = np.array(pd.to_numeric(cells, errors="coerce"), np.float64)
    if (np.diff(numbers) <= 0).any() and (numbers != 1).any():
        warnings.warn(
            "the column '#' is ignored; if it counts cases, as in Hugin, "
            "give weights='#' or --weights '#'",
            stacklevel=4,
        )
