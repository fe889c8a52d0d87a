"""Time series as users give them, turned into numbered findings."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import Feed
from jtree.domain.cells import advice, as_list, is_null
from jtree.domain.evidence import Encoder, Evidence
from jtree.domain.sequences import is_series, place, starts_of
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError
from jtree.floats import log_of, standard_arithmetic
from jtree.sequences.findings import FindingReader, Packing, log_feed


class Series(NamedTuple):
    """The steps of all sequences, end to end."""

    packing: Packing
    numbers: np.ndarray
    """(variables, steps): each finding, as its variable's reader numbers it."""
    readers: list[FindingReader]
    likelihoods: dict[int, np.ndarray]
    """For each variable that has any, its log weights (steps, states)."""

    def pattern(self) -> tuple[frozenset[int], frozenset[int]]:
        """The variables whose state is known at every step, and the others with a finding."""
        sizes = np.array([[reader.size] for reader in self.readers])
        known = set(np.flatnonzero((self.numbers < sizes).all(axis=1)).tolist())
        noted = np.flatnonzero((self.numbers != sizes).any(axis=1)).tolist()
        known -= self.likelihoods.keys()
        return frozenset(known), frozenset([*noted, *self.likelihoods]) - known

    def part(self, first: int, stop: int) -> Series:
        """Some steps, as one sequence."""
        likelihoods = {variable: logs[first:stop] for variable, logs in self.likelihoods.items()}
        packing = Packing(starts_of([stop - first]), False)
        return Series(packing, self.numbers[:, first:stop], self.readers, likelihoods)

    def feed(self, variable: int) -> Feed:
        """The weights that the findings give to the states of a variable."""
        feed = self.readers[variable].feed(self.numbers[variable])
        if variable not in self.likelihoods:
            return feed
        logs = feed.log_weights[feed.lines] + self.likelihoods[variable]
        return log_feed(logs, np.arange(len(logs)))


class _Part(NamedTuple):
    """One sequence."""

    length: int
    columns: dict[int, Any]
    """By variable, those that are still to be read."""
    read: Any = None
    """The `Findings` of a table's other columns."""


class SeriesReader:
    """Reads the sequences of one net."""

    def __init__(self, domain: Domain, static: Collection[int]) -> None:
        self.domain, self._static, self._encoder = domain, static, Encoder(domain)
        self._sizes = np.array(domain.sizes)

    def read_step(self, evidence: Evidence, likelihood: Evidence = None) -> np.ndarray:
        """The log weights of one step: those of each variable's states, end to end."""
        return self._encoder.as_likelihoods(self._encoder.encode(evidence, likelihood))[0]

    @standard_arithmetic()
    def read(self, observations: Any, likelihood: Any) -> Series:
        """A sequence is a table, a mapping of columns, or a list with the findings of each step."""
        many = isinstance(observations, list | tuple) and not all(map(_is_step, observations))
        sequences = observations if many else [observations]
        soft = likelihood if many else [likelihood]
        soft = [None] * len(sequences) if soft is None else soft
        if not isinstance(soft, list | tuple) or len(soft) != len(sequences):
            raise EvidenceError(
                f"likelihood must be a list with an item for each of {len(sequences)} sequences"
            )
        parts, weights = [], []
        for number, (sequence, given) in enumerate(zip(sequences, soft, strict=True)):
            try:
                parts.append(self._part(sequence))
                weights.append({} if given is None else self._read_soft(given, parts[-1].length))
            except EvidenceError as error:
                raise EvidenceError(f"in sequence {number}, " * many + str(error)) from None
        packing = Packing(starts_of(part.length for part in parts), many)
        likelihoods = {v: np.zeros((packing.steps, self._sizes[v])) for own in weights for v in own}
        for first, own in zip(packing.starts, weights, strict=False):
            for variable, logs in own.items():
                likelihoods[variable][first : first + len(logs)] = logs
        readers = list(map(FindingReader, self.domain.state_indexes, self.domain.sizes))
        return Series(packing, self._numbers(parts, packing, readers), readers, likelihoods)

    def _part(self, sequence: Any) -> _Part:
        columns: Mapping[Any, Any]
        if isinstance(sequence, list | tuple):
            length, columns = len(sequence), _as_columns(sequence)
        elif isinstance(sequence, Mapping):
            length, columns = self._full_columns(sequence)
        else:
            return self._table_part(sequence)
        return _Part(length, self._by_variable(columns))

    def _by_variable(self, columns: Mapping[Any, Any]) -> dict[int, Any]:
        return dict(zip(self.domain.variables(list(columns)), columns.values(), strict=True))

    def _full_columns(self, given: Mapping[Any, Any]) -> tuple[int, Mapping[Any, Any]]:
        """Their length, and the columns, with a static variable's one state at every step."""
        lengths = {name: len(c) if is_series(c) else None for name, c in given.items()}
        for name in [name for name, length in lengths.items() if length is None]:
            if self.domain.variable(name) in self._static:
                del lengths[name]
        if None in lengths.values() or len(set(lengths.values())) != bool(given):
            raise EvidenceError(
                f"each variable needs a list with a state for every step; the lengths are {lengths}"
            )
        length = next(iter(lengths.values()), None) or 0
        return length, {name: c if name in lengths else [c] * length for name, c in given.items()}

    def _table_part(self, table: Any) -> _Part:
        from jtree.data.encoding import read_findings
        from jtree.data.matching import match_columns
        from jtree.domain.frames import as_frame

        frame = as_frame(table, self.domain)
        names = match_columns(self.domain, frame.columns, frame)
        columns = {v: frame.get_column(name).to_native() for v, name in names.items()}
        with_sets = {v: column for v, column in columns.items() if _holds_a_set(column)}
        plain = {v: name for v, name in names.items() if v not in with_sets}
        return _Part(len(frame), with_sets, read_findings(self.domain, frame, plain))

    def _numbers(
        self, parts: list[_Part], packing: Packing, readers: list[FindingReader]
    ) -> np.ndarray:
        """Each variable is read once, along all the sequences."""
        numbers = self._sizes[:, None].repeat(packing.steps, axis=1)
        for variable in dict.fromkeys(variable for part in parts for variable in part.columns):
            each = [part.columns.get(variable, [None] * part.length) for part in parts]
            column = each[0] if len(each) == 1 else list(chain.from_iterable(map(as_list, each)))
            refuse = partial(self._no_state, packing, variable)
            numbers[variable] = readers[variable].read(column, refuse)
        for first, (length, _, read) in zip(packing.starts.tolist(), parts, strict=False):
            for variable, states in zip(read.variables, read.codes, strict=True) if read else ():
                np.copyto(numbers[variable, first : first + length], states, where=states >= 0)
        for variable in self._static:
            self._hold_still(variable, numbers[variable], packing)
        return numbers

    def _no_state(self, packing: Packing, variable: int, step: int, item: Any) -> EvidenceError:
        return EvidenceError(
            f"{self.domain.names[variable]!r} has no state {item!r:.100}, found at "
            f"{place(packing.starts, step)}; {advice(self.domain.state_indexes[variable], item)}"
        )

    def _hold_still(self, variable: int, numbers: np.ndarray, packing: Packing) -> None:
        """A static variable's state, wherever it is seen, must be the same in a whole sequence."""
        steps = np.flatnonzero(numbers < self._sizes[variable])
        sequences = packing.starts.searchsorted(steps, side="right")
        changes = (np.diff(numbers[steps]) != 0) & (np.diff(sequences) == 0)
        if changes.any():
            raise EvidenceError(
                f"{self.domain.names[variable]!r} is static, but its state changes at "
                f"{place(packing.starts, steps[changes.argmax() + 1])}"
            )

    def _read_soft(self, given: Any, length: int) -> dict[int, np.ndarray]:
        """Log weights (steps, states) by variable. One row for a static variable counts once."""
        columns = _as_columns(given) if isinstance(given, list | tuple) else given
        if not isinstance(columns, Mapping):
            raise EvidenceError("likelihood must be a mapping {name: weights for each step}")
        logs = {}
        for variable, rows in self._by_variable(columns).items():
            if variable in self._static and _is_one_row(rows):
                rows = [rows][:length]
            elif not is_series(rows) or len(rows) != length:
                raise EvidenceError(
                    f"the likelihood of {self.domain.names[variable]!r} needs weights or None for "
                    f"each of the {length} steps that the observations have"
                )
            logs[variable] = self._log_weights(variable, rows)
        return logs

    def _log_weights(self, variable: int, rows: Any) -> np.ndarray:
        """A row that is None, or wholly NaN or masked, says nothing."""
        domain, size = self.domain, self._sizes[variable]
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "iubf" and rows.shape[1:] == (size,):
            weights = np.ma.filled(rows.astype(float), np.nan)
            weights[np.isnan(weights).all(axis=1)] = 1
            if ((weights >= 0) & (weights < np.inf)).all():
                return log_of(weights)
        rows = rows.to_dict("records") if hasattr(rows, "iloc") and rows.ndim > 1 else as_list(rows)
        logs, own = np.zeros((len(rows), size)), slice(*domain.offsets[variable : variable + 2])
        for step, row in enumerate(rows):
            cells = row.values() if isinstance(row, Mapping) else row if is_series(row) else [row]
            if not all(map(is_null, cells)):
                try:
                    logs[step] = self.read_step(None, {domain.names[variable]: row})[own]
                except EvidenceError as error:
                    raise EvidenceError(f"at position {step}, {error}") from None
        return logs


def _is_step(value: object) -> bool:
    return value is None or (isinstance(value, Mapping) and not any(map(is_series, value.values())))


def _as_columns(steps: Any) -> dict[Any, list[Any]]:
    if not all(step is None or isinstance(step, Mapping) for step in steps):
        raise EvidenceError("each step must be a mapping {name: state}")
    steps = [step or {} for step in steps]
    names = dict.fromkeys(name for step in steps for name in step)
    return {name: [step.get(name) for step in steps] for name in names}


def _holds_a_set(column: Any) -> bool:
    is_objects = str(getattr(column, "dtype", "")).lower() == "object"
    return is_objects and any(issubclass(kind, Set) for kind in set(map(type, as_list(column))))


def _is_one_row(rows: Any) -> bool:
    return not is_series(rows) or not any(
        row is None or is_series(row) or isinstance(row, Mapping) for row in rows
    )
