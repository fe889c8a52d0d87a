"""Building a net from a file, with the checks that the readers share."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise, repeat
from math import isfinite, prod
from typing import Any, Self

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.domain.scales import Scale
from jtree.errors import ModelError, TooLargeError
from jtree.factors.factor import Factor, new_factor
from jtree.formats.content import FileContent
from jtree.formats.numbers import (
    amount,
    as_weights,
    optional_numbers,
    probabilities,
    to_shape,
    without_nan_rows,
)
from jtree.formats.source import ENCODING_HINT
from jtree.limits import MAX_AXES, MAX_IMPLIED_ENTRIES, MAX_STATES, MAX_TOTAL_STATES
from jtree.models import BayesNet, InfluenceDiagram

_UNDECODED = re.compile(r"[\udc80-\udcff\ufffd]")

_WAITING_WORDS = 2**14
"""CPTs wait until they have this many numbers together, which still fit in the cache."""

_ADVICE = {
    "continuous": "give it intervals in the tool that made the file, and save it with its table",
    "equation": "in GeNIe, discretize it and change it to a chance node",
    "noisyadder": "in GeNIe, change it to a general chance node",
    "instance": "in Hugin, save the network unfolded, as one flat .net file",
    "time-delayed": "in Netica, expand the net in time and save that",
}


class NetBuilder:
    """A Bayes net under construction. A decision or a utility makes it an influence diagram.

    Tables are added within a `with` block, at whose end those that still wait are checked.
    """

    def __init__(self, name: str = "") -> None:
        self.net: Any = BayesNet(name)
        self.states: Mapping[Label, tuple[Any, ...]] = self.net.variables
        self.details: dict[str, Any] = {"tables": []}
        self.unfinished = False
        """Whether the file says that rows are yet to be filled in, so that they may occur."""
        self.kinds: dict[Label, str] = {}
        """Of the nodes that are a "decision" or a "utility"."""
        self.given: dict[str, None] = {}
        """The nodes whose parents have been given, in that order."""
        self._metadata: dict[str | None, dict[str, Any]] = {}
        self._implied = 0
        self._waiting: list[tuple[tuple[str, ...], tuple[int, ...], int, Callable[[], None]]] = []
        self._words: dict[int, list[str]] = {}
        """The numbers of the CPTs that wait, end to end, by the length of their rows."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._add_waiting()  # If the block failed, a fault in one of these came earlier.

    def add_node(
        self,
        name: str,
        states: Sequence[str],
        kind: str = "chance",
        scale: Scale | None = None,
    ) -> None:
        """Declare a chance, decision or utility node. A utility's states are ignored."""
        if not (text := " ".join([name, *states])).isascii() and _UNDECODED.search(text):
            raise ModelError(
                f"the names in {text[:80]!r} are not UTF-8; {ENCODING_HINT} 'cp1252' or 'gbk'"
            )
        if name in self.kinds or (kind == "utility" and name in self.states):
            raise ModelError(f"node {name!r} is declared twice")
        if kind != "chance":
            if not self.kinds:
                self.net = InfluenceDiagram.over(self.net)
                self.states = self.net.variables
            self.kinds[name] = kind
        if kind != "utility":
            bins, values = (scale.bins, scale.values) if scale else (None, None)
            self.net.add_variable(name, states, bins=bins, values=values)

    def describe(self, name: str | None, **entries: Any) -> None:
        """Keep what is not empty of a node's metadata, or with None of the network's.

        A position and experience are given as lists of numbers.
        """
        if entries := {key: value for key, value in entries.items() if value}:
            self._metadata.setdefault(name, {}).update(entries)
            if "experience" in entries:
                self.details.setdefault("experienced", []).append(name)

    def start_table(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of the table of `name`, which a file must give only once."""
        if name in self.given:
            raise ModelError(f"the CPT of {name!r} is given twice")
        self.given[name] = None
        if self.kinds.get(name) == "utility":
            return self.net.shape(tuple(parents), f"the utility {name!r}")
        return self.net.shape((*parents, name), f"the CPT of {name!r}")

    def blank(self, name: Label, shape: Sequence[int]) -> np.ndarray:
        """Rows of zeros for a table whose entries the file implies without listing them all."""
        self._implied += prod(shape)
        check_implied(self._implied, f"with the CPT of {name!r}, ")
        return np.zeros((prod(shape[:-1]), shape[-1]))

    def add_table(
        self,
        name: str,
        parents: Sequence[str],
        shape: Sequence[int],
        values: np.ndarray,
        log: bool = False,
    ) -> None:
        """Add utilities, or a CPT with the child changing fastest. A row of zeros is undefined."""
        if name in self.kinds:
            table = to_shape(values.astype(np.float64), shape, f"the utility {name!r}")
            self.net.add_utility(name, table, parents)
            return
        owner = f"the CPT of {name!r}"
        table = to_shape(values, shape, owner)
        if not log:
            table, log = as_weights(table, owner)
        try:
            self.net.add_cpt(name, table, parents, log)
        except ModelError:  # Looking for rows of zeros in every table would slow every file.
            table = table if log else without_nan_rows(table)
            self.net.add_cpt(name, table, parents, log, allow_undefined=True)

    def add_words(
        self,
        scope: tuple[str, ...],
        shape: tuple[int, ...],
        words: list[str],
        add: Callable[[], None],
    ) -> None:
        """Add a table from the words for its numbers. `scope` has the parents and then the child.

        It waits for others, since converting and checking many CPTs takes little longer than one.
        If they are not all plain probabilities, `add` is called to add it alone, or word the error.
        """
        if len(words) != prod(shape) or len(shape) > MAX_AXES or scope[-1] in self.kinds:
            return add()
        batch = self._words.setdefault(shape[-1], [])
        self._waiting.append((scope, shape, len(batch), add))
        batch += words
        return self._add_waiting() if len(batch) > _WAITING_WORDS else None

    def _add_waiting(self) -> None:
        batches = {width: probabilities(words, width) for width, words in self._words.items()}
        waiting, self._waiting, self._words = self._waiting, [], {}
        for scope, shape, start, add in waiting:
            if (numbers := batches[shape[-1]]) is None:
                add()
            else:
                values = numbers[start : start + prod(shape)].reshape(shape)
                self.net.set_family(new_factor(Factor, (scope, values, False, scope[-1])))

    def add_no_table(
        self, name: str, parents: Sequence[str], shape: Sequence[int], uniform: bool = False
    ) -> None:
        """Add a decision, a utility of zero, or a CPT that is `uniform` or yet to be filled in."""
        if self.kinds.get(name) == "decision":
            self.net.add_decision(name, None, parents)
            return
        rows = self.blank(name, shape or [1])
        if name not in self.kinds:
            rows[:] = uniform / shape[-1]
            self.unfinished |= not uniform
        self.add_table(name, parents, shape, rows)

    def add_missing_tables(self, uniform: bool = False) -> None:
        """As `add_no_table`, for each node that the file has given no parents."""
        for name in map(str, [*self.states, *self.kinds]):
            if name not in self.given:
                self.add_no_table(name, [], self.start_table(name, []), uniform)

    def add_outcomes(
        self, name: str, parents: Sequence[str], shape: Sequence[int], outcomes: Sequence[Any]
    ) -> None:
        """Add a deterministic CPT from the state in each row, or None where it is undefined."""
        if len(outcomes) != prod(shape[:-1]):
            raise ModelError(
                f"{name!r} lists {len(outcomes):,} outcomes, but needs {amount(shape[:-1])}"
            )
        column = {state: index for index, state in enumerate(self.states[name])}
        for outcome in dict.fromkeys(outcomes):
            if outcome not in column and outcome is not None:
                raise ModelError(f"{name!r} has no state {outcome!r}; {nearest(outcome, column)}")
        columns = np.fromiter(map(column.get, outcomes, repeat(-1)), int, len(outcomes))
        rows = self.blank(name, shape)
        rows[np.arange(len(rows)), columns] = columns >= 0
        self.add_table(name, parents, shape, rows)
        self.describe(name, deterministic=True)

    def finish(self) -> FileContent:
        if not self.states:
            raise ModelError("the file declares no variables")
        for name in filterfalse(self.given.__contains__, [*self.states, *self.kinds]):
            if self.kinds.get(name) != "decision":
                raise ModelError(f"variable {name!r} has no CPT; is the file cut off?")
            self.net.add_decision(name)
        self.net.check_arcs()
        self.details["unfinished"] = self.unfinished
        if self._metadata:
            self._add_metadata()
        return FileContent(self.net, None, self.details)

    def _add_metadata(self) -> None:
        """Leave out whatever does not fit its node: no probability depends on it."""
        metadata, undecoded = self.net.metadata, False
        for name, entry in self._metadata.items():
            if name is not None and name not in self.given and name not in self.kinds:
                continue
            if position := entry.pop("position", None):
                with suppress(ValueError, OverflowError):
                    x, y = [int(number) if number == int(number) else number for number in position]
                    entry["position"] = x, y
            if (counts := entry.pop("experience", None)) and name in self.states:
                shape = self.net.shape(self.net.parents(name), "the experience")
                if len(counts) in (1, prod(shape)) and isfinite(sum(counts)):
                    table = np.maximum(counts, 0.0)
                    entry["experience"] = (
                        to_shape(table, shape, "") if table[1:].size else table.item()
                    )
            titles = entry.get("state_titles", [])
            if not any(titles) or len(titles) != len(self.states.get(name, ())):  # type: ignore[arg-type]
                entry.pop("state_titles", None)
            texts = "".join([entry.get("title", ""), entry.get("comment", ""), *titles])
            if not texts.isascii() and _UNDECODED.search(texts):
                entry, undecoded = {key: _decoded(value) for key, value in entry.items()}, True
            (metadata.model if name is None else metadata[name]).update(entry)
        if undecoded:
            notice = "Some titles or comments are not UTF-8; %s 'cp1252'."
            logging.getLogger("jtree").info(notice, ENCODING_HINT)


def unsupported(name: str, kind: str) -> ModelError:
    """The refusal of a node that has no discrete table, with what to do about it."""
    advice = _ADVICE.get(kind, "change it to a discrete node with a table in the tool that made it")
    return ModelError(f"node {name!r} is of the kind {kind!r}, which jtree cannot read; {advice}")


def scale_of(words: Iterable[str], states: int) -> Scale | None:
    """Bins or values for so many states, whichever the count of numbers makes them, if valid."""
    if not (numbers := optional_numbers(words)):
        return None
    try:
        if len(numbers) == states + 1:
            return Scale.checked("", numbers, None)
        return Scale.checked("", None, numbers) if len(numbers) == states else None
    except ModelError:
        return None


def default_states(
    numbers: Sequence[str], scale: Scale | None, count: int, between: str = " to "
) -> list[str]:
    """Labels for `count` states that have none, from the words for their values or bins' edges."""
    labels = list(numbers) if len(numbers) == count else [*map(between.join, pairwise(numbers))]
    if len(set(labels)) == count:
        return labels
    return scale.labels() if scale else [f"state{number}" for number in range(count)]


def check_implied(entries: int, place: str = "") -> None:
    if entries > MAX_IMPLIED_ENTRIES:
        raise TooLargeError(
            f"{place}the file passes the limit of {MAX_IMPLIED_ENTRIES:,} table entries "
            "that are implied but not listed"
        )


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


def _decoded(value: Any) -> Any:
    """Text, or a list of texts, with a replacement character for each byte that did not decode."""
    if isinstance(value, list):
        return list(map(_decoded, value))
    return _UNDECODED.sub("\ufffd", value) if isinstance(value, str) else value
