"""Assembling a Bayes net from the parts that a file lists."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.errors import ModelError, TooLargeError
from jtree.formats.numbers import as_weights
from jtree.formats.source import ENCODING_HINT
from jtree.limits import MAX_AXES, MAX_IMPLIED_ENTRIES, MAX_STATES, MAX_TOTAL_STATES
from jtree.models import BayesNet


def unsupported(name: str, kind: str) -> ModelError:
    """The refusal of a node that is not a discrete chance node."""
    return ModelError(
        f"node {name!r} is of the kind {kind!r}; jtree reads discrete chance nodes only"
    )


class NetBuilder:
    """A `BayesNet` under construction, with the checks that all its readers share."""

    def __init__(self, name: str = "") -> None:
        self.net = BayesNet(name)
        self.states = self.net.variables
        self._given: set[str] = set()
        self._implied = 0

    def add_variable(self, name: str, states: Sequence[str]) -> None:
        if re.search(r"[\udc80-\udcff]", text := " ".join([name, *states])):
            raise ModelError(
                f"the names in {text[:80]!r} are not UTF-8; {ENCODING_HINT} 'cp1252' or 'gbk'"
            )
        self.net.add_variable(name, states)

    def start_cpt(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of the CPT of `name`, which a file must give only once."""
        if name in self._given:
            raise ModelError(f"the CPT of {name!r} is given twice")
        self._given.add(name)
        return self.net._shape((*parents, name), f"the CPT of {name!r}")

    def blank(self, name: Label, shape: Sequence[int]) -> np.ndarray:
        """Rows of zeros for a CPT whose entries the file implies without listing them all."""
        self._implied += prod(shape)
        if self._implied > MAX_IMPLIED_ENTRIES:
            raise TooLargeError(
                f"with the CPT of {name!r}, the file passes the limit of "
                f"{MAX_IMPLIED_ENTRIES:,} table entries that are implied but not listed"
            )
        return np.zeros((prod(shape[:-1]), shape[-1]))

    def add_cpt(
        self, name: str, parents: Sequence[str], shape: Sequence[int], values: np.ndarray
    ) -> None:
        """Add a CPT from its entries in row order: the child changes fastest."""
        owner = f"the CPT of {name!r}"
        table, log = as_weights(shaped(values, shape, owner), owner)
        self.net.add_cpt(name, table, parents, log)

    def add_uniform(self, name: str, parents: Sequence[str], shape: Sequence[int]) -> None:
        rows = self.blank(name, shape)
        rows[:] = 1 / shape[-1]
        self.add_cpt(name, parents, shape, rows)

    def add_outcomes(
        self, name: str, parents: Sequence[str], shape: Sequence[int], outcomes: Sequence[str]
    ) -> None:
        """Add the CPT of a deterministic node from its state in each row."""
        if len(outcomes) != prod(shape[:-1]):
            raise ModelError(
                f"{name!r} lists {len(outcomes):,} outcomes, but needs {amount(shape[:-1])}"
            )
        column = {state: index for index, state in enumerate(self.states[name])}
        for outcome in outcomes:
            if outcome not in column:
                raise ModelError(f"{name!r} has no state {outcome!r}; {nearest(outcome, column)}")
        rows = self.blank(name, shape)
        rows[np.arange(len(rows)), [column[outcome] for outcome in outcomes]] = 1
        self.add_cpt(name, parents, shape, rows)

    def finish(self) -> BayesNet:
        if not self.states:
            raise ModelError("the file declares no variables")
        for name in self.states:
            if name not in self._given:
                raise ModelError(f"variable {name!r} has no CPT; is the file cut off?")
        self.net.validate()
        return self.net


def check_states(counts: Iterable[int]) -> None:
    """Refuse a short file whose state counts alone would fill the memory with labels."""
    counts = list(counts)
    total = sum(set(counts))
    if total > 2 * MAX_STATES:
        raise TooLargeError(
            f"the file declares {total:,} states; the limit is {MAX_STATES:,} for one variable, "
            "and twice that for variables of different sizes together"
        )
    if sum(counts) > MAX_TOTAL_STATES:
        raise TooLargeError(
            f"the file declares {sum(counts):,} states; the limit is {MAX_TOTAL_STATES:,} "
            "for all the variables together"
        )


def amount(shape: Sequence[int]) -> str:
    """The number of entries in a table of this shape, for a message."""
    return f"{prod(shape):,}" if prod(shape) < 10**18 else "more than 1e18"


def shaped(values: np.ndarray, shape: Sequence[int], owner: str) -> np.ndarray:
    """`values` in this shape, less its one-state axes if numpy cannot hold them all."""
    if values.size != prod(shape):
        raise ModelError(f"{owner} lists {values.size:,} numbers, but needs {amount(shape)}")
    return values.reshape(shape if len(shape) <= MAX_AXES else [n for n in shape if n > 1])
