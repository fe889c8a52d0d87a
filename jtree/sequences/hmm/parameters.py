"""The tables of an HMM: checking them, running them in a loop, and keeping them in a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.arrays import dense
from jtree.domain.labels import Label
from jtree.errors import FormatError, ModelError
from jtree.factors.checks import ROW_TOLERANCE, as_coo, checked_distributions, checked_table
from jtree.floats import log_of, standard_arithmetic
from jtree.models import Factor, Model
from jtree.sequences.emissions.base import Emission
from jtree.sequences.emissions.gaussian import Gaussian
from jtree.sequences.emissions.poisson import Poisson

_FAMILIES: dict[str, Any] = {"gaussian": Gaussian, "poisson": Poisson}
_ARGUMENTS = {Gaussian: ("means", "covariances", "min_variance"), Poisson: ("rates",)}
"""The emissions that a file can name, and the attributes that make each again."""


class Opening(NamedTuple):
    """How a sequence starts. Inference uses the `tables`, since their product can underflow."""

    joint: np.ndarray
    tables: tuple[np.ndarray, ...]
    """The distribution of each of the first states, given those before it."""

    @classmethod
    def of(cls, *tables: np.ndarray) -> Opening:
        with standard_arithmetic():
            joint = tables[0] if len(tables) == 1 else tables[0][:, None] * tables[1]
        for table in (joint, *tables):
            table.setflags(write=False)
        return cls(joint, tables)


class HMMTables(NamedTuple):
    """The numbers of an HMM."""

    opening: Opening
    transition: Any
    emission: np.ndarray | Emission | None
    end: np.ndarray | None

    @classmethod
    def checked(cls, start: Any, transition: Any, emission: Any, end: Any) -> HMMTables:
        transition = as_coo(transition)
        shape = _shape(transition, "transition")
        if len(shape) not in (2, 3) or len(set(shape)) != 1 or not shape[0]:
            raise ModelError(
                f"transition has shape {shape}, not (states, states) or (states, states, states)"
            )
        if end is not None:
            end = checked_table(end, shape[:1], "end")
            if end.max() > 1 or not end.any():
                raise ModelError("end must hold probabilities from 0 to 1, and not all of them 0")
            transition = _given_no_end(checked_table(transition, shape, "transition"), end)
        transition = checked_distributions(transition, shape, "transition")
        opening = start if isinstance(start, Opening) else _opening(start, shape[0], len(shape) - 1)
        return cls(opening, transition, _emission(emission, shape[0]), end)

    @property
    def states(self) -> int:
        return len(self.opening.joint)

    @property
    def order(self) -> int:
        return len(self.opening.tables)

    @property
    def steps(self) -> list[Any]:
        """The CPT of the state at each step. The last one repeats."""
        return [*self.opening.tables, self.transition]

    @property
    def stopping(self) -> np.ndarray | None:
        """The CPT (going on, ending) given the state, if there is an `end`."""
        return None if self.end is None else np.column_stack([1 - self.end, self.end])

    @standard_arithmetic()
    def factors(self) -> list[Factor]:
        factors = [Factor((), table) for table in self.steps]
        return factors if self.end is None else going_on(factors, log_of(1 - self.end))

    def to_arrays(self) -> tuple[dict[str, np.ndarray], str | None]:
        """The arrays of a file, and the name of the emission's family."""
        arrays, family = {"start": self.opening.joint, "transition": self.transition}, None
        if self.order == 2:
            arrays["first"], arrays["second"] = self.opening.tables
        if not isinstance(table := self.transition, np.ndarray):
            arrays |= {"transition": table.data, "coordinates": table.coords.astype(np.int64)}
        if self.end is not None:
            arrays["end"] = self.end
        emission: Any = self.emission
        if isinstance(emission, Emission):
            family = type(emission).__name__.lower()
            if type(emission) not in _ARGUMENTS:
                raise FormatError(
                    f"a file holds no code, so it cannot hold a {type(emission).__name__}; "
                    "pickle this HMM instead"
                )
            own = {name: getattr(emission, name) for name in _ARGUMENTS[type(emission)]}
            arrays |= {f"emission/{n}": np.asarray(v) for n, v in own.items() if v is not None}
        elif emission is not None:
            arrays["emission"] = emission
        return arrays, family

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], family: str | None) -> HMMTables:
        """The tables in a file, which pass the same checks as new ones."""
        emission = arrays.get("emission")
        if family is not None:
            own = {name[9:]: array[()] for name, array in arrays.items() if name[:9] == "emission/"}
            emission = _FAMILIES[family](**own)
        tables = cls.checked(arrays["start"], _unpacked(arrays), emission, arrays.get("end"))
        if "second" not in arrays:
            return tables
        first, second = (
            checked_distributions(arrays[name], table.shape, "start")
            for name, table in zip(("first", "second"), tables.opening.tables, strict=True)
        )
        return tables._replace(opening=tables.opening._replace(tables=(first, second)))


def going_on(factors: Sequence[Factor], logs: np.ndarray) -> list[Factor]:
    """The factors, each times the chance that the sequence goes on from the state before."""
    weighted = [factors[0]]
    for factor in factors[1:]:
        table = factor.log_values()
        if factor.is_sparse:
            table = with_entries(table, table.data + logs[table.coords[-2]], -np.inf)
        else:
            table = table + logs[:, None]
        weighted.append(Factor((), table, True))
    return weighted


def with_entries(table: Any, entries: np.ndarray, fill: float) -> Any:
    """A sparse table with other numbers in the places of its stored ones."""
    return type(table)(table.coords, entries, table.shape, False, True, fill_value=fill)


def checked_labels(labels: Iterable[Label] | None, count: int, what: str) -> Any:
    """A tuple of `count` distinct labels, or None."""
    if labels is None:
        return None
    holder = Model()
    holder.add_variable(what, list(labels) if isinstance(labels, str) else labels)
    if len(found := holder.variables[what]) != count:
        raise ModelError(f"{len(found)} {what} are named, but the tables have {count}")
    return found


def labelled(numbers: Any, labels: tuple[Label, ...] | np.ndarray | None) -> Any:
    return numbers if labels is None else np.asarray(labels, object)[numbers]


def _given_no_end(table: Any, end: np.ndarray) -> Any:
    """Dense rows that leave room for `end` are scaled to sum to one. Others stay, to be checked."""
    if not isinstance(table, np.ndarray):
        return table
    sums = table.sum(axis=-1, keepdims=True)
    scaled = np.divide(table, sums, out=np.full(table.shape, 1 / len(end)), where=sums > 0)
    leaves_room = (np.abs(sums + end[:, None] - 1) <= ROW_TOLERANCE) & (sums < 1 - 1e-9)
    return np.where(leaves_room, scaled, table)


def _opening(table: Any, states: int, order: int) -> Opening:
    """One axis serves for each of the first states alike."""
    shape = _shape(table, "start")
    if shape not in ((states,), (states,) * order):
        raise ModelError(f"start has shape {shape}, but transition needs {(states,) * order}")
    flat = np.reshape(dense(table), -1)
    start = checked_distributions(flat, flat.shape, "start").reshape(shape)
    if len(shape) == 1:
        return Opening.of(start) if order == 1 else Opening.of(start, np.tile(start, (states, 1)))
    first = start.sum(axis=1, keepdims=True)
    with standard_arithmetic():
        second = np.divide(start, first, out=np.full(shape, 1 / states), where=first > 0)
    return Opening(start, (first[:, 0], second))


def _emission(given: Any, states: int) -> np.ndarray | Emission | None:
    if isinstance(given, Emission) and given.states not in (None, states):
        raise ModelError(f"the emission has {given.states} states, but transition has {states}")
    if given is None or isinstance(given, Emission):
        return given
    if hasattr(given, "log_likelihoods"):
        raise ModelError(f"{type(given).__name__} must be a subclass of jtree.Emission")
    shape = _shape(given, "emission")
    if len(shape) != 2 or shape[0] != states or not shape[1]:
        raise ModelError(f"emission has shape {shape}, but transition needs ({states}, symbols)")
    return checked_distributions(dense(given), shape, "emission")


def _shape(table: Any, name: str) -> tuple[int, ...]:
    try:
        return np.shape(table)
    except ValueError:
        raise ModelError(f"{name} is not a rectangular table of numbers") from None


def _unpacked(arrays: Mapping[str, np.ndarray]) -> Any:
    if "coordinates" not in arrays:
        return arrays["transition"]
    import sparse

    coordinates, states = arrays["coordinates"], len(arrays["start"])
    inside = (coordinates >= 0) & (coordinates < states)
    shape = len(coordinates), len(arrays["transition"])
    if coordinates.dtype != np.int64 or coordinates.shape != shape or not inside.all():
        raise FormatError("the file is damaged: a transition lies outside its table")
    return sparse.COO(coordinates, arrays["transition"].astype(float), (states,) * len(coordinates))
