"""Netica's DNET text format. Constants, which are captions or terms of equations, are skipped."""

from __future__ import annotations

import re
from itertools import pairwise
from math import prod

import numpy as np

from jtree.formats.builder import NetBuilder, unsupported
from jtree.formats.tokens import C_COMMENT, ESCAPED_STRING, Syntax, Tokens, unescaped
from jtree.models import BayesNet

SYNTAX = Syntax("{}();=", ",", f"{C_COMMENT}|{ESCAPED_STRING}", '/"')

_CONTINUATION = re.compile(r"\\\n[ \t]*")

_MEANINGFUL = {"kind", "discrete", "states", "levels", "parents", "probs", "functable"}
_DESCRIPTIVE = {"kind", "discrete", "chance", "states", "statetitles", "levels", "measure"}
_DESCRIPTIVE |= {"parents", "title", "comment", "whenchanged", "evidence", "belief"}
"""Fields that say nothing about a node's table. Any other might stand in its place."""


class _Node:
    """The fields of one node: where the value of each starts."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.name = tokens.name("a node's name")
        self.start = tokens.at
        self.fields: dict[str, int] = {}
        tokens.expect("{")
        while not tokens.accept("}"):
            if field := _statement(tokens):
                if field[0] in self.fields and field[0] in _MEANINGFUL:
                    raise tokens.error(f"node {self.name!r} gives {field[0]!r} twice", field[1])
                self.fields[field[0]] = field[1]
        tokens.accept(";")

    def words(self, field: str) -> list[str]:
        """The value of a field as a flat list, empty if it is absent. Errors then point there."""
        self.tokens.at = self.start
        return self.tokens.list_at(self.fields[field]) if field in self.fields else []

    def names(self, field: str) -> list[str]:
        return [unescaped(_CONTINUATION.sub("", word)) for word in self.words(field)]

    def keyword(self, field: str) -> str:
        return "".join(self.words(field)).lower()


def read(text: str) -> BayesNet:
    with Tokens(text, SYNTAX) as tokens:
        if not tokens.accept("bnet"):
            raise tokens.unexpected("the DNE word 'bnet'")
        builder = NetBuilder(tokens.name("the network's name"))
        tokens.expect("{")
        nodes = []
        while not tokens.accept("}"):
            if tokens.accept("node"):
                nodes.append(_Node(tokens))
            else:
                _statement(tokens)
        tokens.accept(";")
        if tokens.peek():
            raise tokens.unexpected("the end of the file after its one network")
        nodes = [node for node in nodes if node.keyword("kind") != "constant"]
        for node in nodes:
            builder.add_variable(node.name, _states(node))
        for node in nodes:
            _add_table(node, builder)
    return builder.finish()


def _statement(tokens: Tokens) -> tuple[str, int] | None:
    """Skip `name = value;` or `name ... { ... };`. The first gives the name and value's place."""
    name = tokens.name("a field or '}'")
    is_field = tokens.accept("=")
    start = tokens.at
    if not is_field or "{" in tokens.until(";"):
        tokens.at = start
        tokens.skip_block()
        if tables := {"probs", "functable"}.intersection(tokens.words[start : tokens.at]):
            raise tokens.error(f"only a 'node' block may hold {min(tables)}, not {name!r}", start)
        tokens.accept(";")
        return None
    if "=" in tokens.words[start : tokens.at] or "}" in tokens.words[start : tokens.at]:
        raise tokens.error(f"no ';' ends the field {name!r}", start)
    return name.lower(), start


def _states(node: _Node) -> list[str]:
    if (kind := node.keyword("kind")) not in ("", "nature"):
        raise unsupported(node.name, kind)
    if any(delay != "0" for delay in node.words("delays")):
        raise unsupported(node.name, "time-delayed")
    levels = node.words("levels")
    if node.keyword("discrete") == "false":
        if len(levels) < 2:
            raise unsupported(node.name, "continuous")
        levels = [" to ".join(bounds) for bounds in pairwise(levels)]
    return node.names("states") or node.names("statetitles") or levels


def _add_table(node: _Node, builder: NetBuilder) -> None:
    parents = node.names("parents")
    shape = builder.start_cpt(node.name, parents)
    if "probs" in node.fields:
        values = node.tokens.as_numbers(node.words("probs"), node.fields["probs"])
        if values.size and values.size == prod(shape[:-1]) * (shape[-1] - 1):
            values = _with_last_column(values.reshape(-1, shape[-1] - 1))
        builder.add_cpt(node.name, parents, shape, values)
    elif "functable" in node.fields:
        states = builder.states[node.name]
        numbered = {f"#{number}": str(state) for number, state in enumerate(states)}
        outcomes = [numbered.get(word, word) for word in node.names("functable")]
        builder.add_outcomes(node.name, parents, shape, outcomes)
    elif parents or not _DESCRIPTIVE.issuperset(node.fields):
        raise node.tokens.error(
            f"node {node.name!r} has no table; in Netica, fill it or convert its equation",
            node.start,
        )
    else:
        builder.add_uniform(node.name, parents, shape)  # Netica's prior until one is entered.


def _with_last_column(rows: np.ndarray) -> np.ndarray:
    """Older files leave out the last probability of each row."""
    with np.errstate(over="ignore", invalid="ignore"):
        rest = 1 - rows.astype(np.float64).sum(axis=1)
    rest[rest < 1e-15] = 0  # What is left of 1 - 0.7 - 0.3 is rounding, not probability.
    return np.column_stack([rows, rest])
