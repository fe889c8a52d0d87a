"""A network as the writers see it: nodes with text for names, which compare equal if unchanged."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.arcs import parents_first
from jtree.domain.labels import Label
from jtree.domain.legend import state_titles
from jtree.domain.scales import Scale
from jtree.errors import FormatError, ModelError
from jtree.formats.content import FileContent
from jtree.formats.output.rows import NameRule, TableRows
from jtree.models import BayesNet, InfluenceDiagram

_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Notes(NamedTuple):
    """The metadata that model files hold."""

    title: str = ""
    comment: str = ""
    position: tuple[float, ...] = ()
    state_titles: tuple[str, ...] = ()
    experience: tuple[float, ...] = ()
    """One number, or one for each row."""
    deterministic: bool = False


_NO_NOTES, _KEYS = Notes(), frozenset(Notes._fields)


class Node(NamedTuple):
    key: str
    """Its name in the file that is being revised."""
    name: str
    kind: str
    """One of "chance", "decision" and "utility"."""
    states: tuple[str, ...]
    scale: Scale | None
    parents: tuple[str, ...]
    parent_states: tuple[tuple[str, ...], ...]
    rows: TableRows
    """A decision has none."""
    notes: Notes

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.parent_states))

    def resembles(self, other: Node) -> bool:
        """Whether nothing differs but the numbers in the table and of its experience."""
        mine, theirs = self.notes, other.notes
        return (
            self[:-2] == other[:-2]
            and mine[:4] == theirs[:4]
            and len(mine.experience) == len(theirs.experience)
            and mine.deterministic == theirs.deterministic
        )


class Draft:
    """A network that is about to be written.

    `arranged` gives the network in the form that the format needs, and `lost` gathers what the
    format cannot hold. `original` is the draft of the file that is revised.
    """

    def __init__(
        self,
        network: FileContent,
        format: str,
        arranged: Callable[[FileContent], FileContent],
        lost: dict[str, None],
        original: Draft | None = None,
    ) -> None:
        self.model, self.format, self.lost = network.model, format, lost
        self.original, self.is_original = original, False
        self.origins = self.model.source.origins if original else {}
        """The names in the file of the nodes that were renamed."""
        if original:
            original.is_original = True
        if not isinstance(self.model, BayesNet | InfluenceDiagram):
            raise FormatError(
                f"{format.upper()} holds only Bayes nets, not a {type(self.model).__name__}; "
                "save as .uai or .jtree"
            )
        if not self.model.variables:
            raise FormatError(f"{format.upper()} needs at least one variable")
        self.model.check_arcs()
        self.model, self.plate, self.details = arranged(network)

    @cached_property
    def nodes(self) -> list[Node]:
        """The variables in declared order, and then the utilities."""
        return self.nodes_of(self.model, [*self.model.variables, *_utilities(self.model)])

    def nodes_downward(self) -> list[Node]:
        """The nodes in their order, but each after its parents."""
        named = {node.name: node for node in self.nodes}
        return [named[name] for name in parents_first(named, lambda name: named[name].parents)]

    @cached_property
    def notes(self) -> Notes:
        return self._notes(self.model.metadata.model, "the model", (), 0)

    @cached_property
    def arcs(self) -> list[tuple[str, tuple[str, ...]]]:
        return [(node.name, node.parents) for node in self.nodes]

    @cached_property
    def labels(self) -> dict[str, Label]:
        """The model's own label for each node's name."""
        return {str(name): name for name in [*self.model.variables, *_utilities(self.model)]}

    @cached_property
    def keys(self) -> dict[str, str]:
        return {node.name: node.key for node in self.nodes}

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """The states of each node, by its key."""
        return {node.key: node.states for node in self.nodes}

    @cached_property
    def renames(self) -> dict[str, str | None]:
        """The new name of each node of the file that has one, or None if it was removed."""
        names = {node.key: node.name for node in self.nodes}
        before = [node.name for node in self.original.nodes] if self.original else []
        return {name: names.get(name) for name in before if names.get(name) != name}

    @cached_property
    def is_finished(self) -> bool:
        """Whether no undefined row can occur."""
        with suppress(ModelError):
            self.model.validate()
            return True
        return False

    def has_the_outline_of(self, other: Draft) -> bool:
        """Whether nothing differs but the numbers in the tables and of their experience."""
        mine, theirs = ((d.model.name, d.notes, d.details, len(d.nodes)) for d in (self, other))
        is_alike = not self.plate and mine == theirs
        return is_alike and all(map(Node.resembles, self.nodes, other.nodes))

    def nodes_of(self, model: Any, names: Sequence[Label]) -> list[Node]:
        states = {name: tuple(map(str, labels)) for name, labels in model.variables.items()}
        decisions, utilities = getattr(model, "decisions", ()), _utilities(model)
        metadata, scales, undefined = model.metadata.filled(), model.scales, model.undefined_rows
        taken, nodes = set(self.origins.values()), []
        for name in names:
            parents, own = model.parents(name), states.get(name, ())
            given = tuple(map(states.__getitem__, parents))
            if name in utilities:
                kind, rows = "utility", TableRows(utilities[name].values, 1)
            elif name in decisions:
                kind, rows = "decision", TableRows(np.empty(0), 1)
            else:
                may_occur = name in undefined and not self.is_finished
                kind = "chance"
                rows = TableRows(model.family(name), len(own), undefined.get(name), may_occur)
            notes = _NO_NOTES
            if name in metadata:
                labels = model.variables.get(name, ())
                notes = self._notes(metadata[name], repr(name), labels, prod(map(len, given)))
            key = str(self.origins.get(name, f"new {name}" if name in taken else name))
            texts = tuple(map(str, parents))
            nodes.append(
                Node(key, str(name), kind, own, scales.get(name), texts, given, rows, notes)
            )
        return nodes

    def check_names(self, names: NameRule, states: NameRule, numeric: bool = True) -> None:
        """Refuse a name that the format cannot hold, unless the file has it already.

        Without `numeric`, the states of variables with bins or values may have any label.
        """
        if self.is_original:
            return
        known = self.original.states if self.original else {}
        names.check_all([node.name for node in self.nodes], known)
        checked = set(known.values())
        for node in self.nodes:
            if node.states not in checked and (numeric or not node.scale):
                states.check_all(node.states, known.get(node.key, ()), f" in {node.name!r}")
                checked.add(node.states)

    def lose(self, what: str) -> None:
        self.lost[what] = None

    def filler(self, node: Node, mark: str | None = None) -> str:
        """The word for an entry of an undefined row: `mark`, or else a uniform probability."""
        if node.rows.undefined is not None and not self.is_finished:
            self.lose("undefined rows that can occur, so they are written as uniform")
            mark = None
        return mark or repr(1 / max(len(node.states), 1))

    def followed(self, text: str) -> str:
        """`text` with each word that names a renamed node replaced by the new name."""
        return re.sub(r"\w+", lambda word: self.renames.get(word[0]) or word[0], text)

    def relisted(self, text: str, old: object) -> str:
        """`text`, whose lists in brackets name nodes, with those renamed or removed since."""

        def current(found: re.Match[str]) -> str:
            names = [self.renames.get(name, name) for name in re.findall(r"[^\s,]+", found[1])]
            return f"({(', ' if ',' in found[1] else ' ').join(filter(None, names))})"

        return re.sub(r"\(([^()]*)\)", current, text) if self.renames else text

    def _notes(
        self, entry: Mapping[str, Any], owner: str, states: Sequence[Label], rows: int
    ) -> Notes:
        for key in () if _KEYS.issuperset(entry) else entry.keys() - _KEYS:
            self.lose(f"metadata {key!r}")
        title, comment, position, titles, experience, deterministic = map(entry.get, Notes._fields)
        titles = () if titles is None else state_titles(entry, states)
        return Notes(
            "" if title is None else _text(title),
            "" if comment is None else _text(comment),
            () if position is None else _numbers(position, "position", owner, 2),
            tuple(map(_text, titles)) if any(titles) else (),
            () if experience is None else _numbers(experience, "experience", owner, 1, rows),
            bool(deterministic),
        )


def _utilities(model: Any) -> Mapping[Label, Any]:
    return getattr(model, "utilities", {})


def _text(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else _NOT_TEXT.sub("\ufffd", re.sub(r"\r\n?", "\n", text))


def _numbers(value: Any, key: str, owner: str, *counts: int) -> tuple[float, ...]:
    try:
        listed = value if type(value) is tuple else np.asarray(value).ravel().tolist()
        numbers = tuple(map(float, listed))
        if len(numbers) in counts and isfinite(sum(numbers)):
            return numbers
    except (TypeError, ValueError):
        pass
    raise FormatError(f"the {key} of {owner} must be {counts[-1]} finite numbers")
