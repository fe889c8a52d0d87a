"""Hugin's NET language, and its classes without instances. Rows are weights, to be normalised."""

from __future__ import annotations

from functools import partial

import numpy as np

from jtree.errors import ModelError
from jtree.factors.factor import LOG_RANGE
from jtree.formats.builder import (
    NetBuilder,
    default_states,
    scale_of,
    unsupported,
)
from jtree.formats.content import FileContent
from jtree.formats.numbers import as_weights, optional_numbers, to_shape, without_nan_rows
from jtree.formats.tokens import ESCAPED_STRING, Syntax, Tokens, unescaped

COMMENT = r"%[^\n]*"
SYNTAX = Syntax("{}();|=", ",", f"{COMMENT}|{ESCAPED_STRING}", '%"')
KINDS = {"node": "chance", "decision": "decision", "utility": "utility"}
OTHER_NODES = ("continuous", "function", "instance", "temporal")

_TABLE_FIELDS = {"experience", "fading", "model_nodes", "model_data", "samples_per_interval"}


class _Fields(dict[str, int]):
    """Where the value of each attribute of a block starts."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    def read_one(self) -> None:
        """Read `name = value;`."""
        tokens = self.tokens
        name = tokens.name("an attribute or '}'")
        tokens.expect("=")
        start = tokens.at
        value = tokens.until(";")
        # Only expressions may hold "=".
        if "}" in value or ("=" in value and name != "model_data"):
            raise tokens.error(f"no ';' ends the attribute {name!r}", start)
        if name in self and name in ("data", "states", "state_values"):
            raise tokens.error(f"the attribute {name!r} is given twice", start)
        self.setdefault(name, start)

    def read_block(self) -> _Fields:
        self.tokens.expect("{")
        while not self.tokens.accept("}"):
            self.read_one()
        return self

    def words(self, name: str) -> list[str]:
        return self.tokens.list_at(self[name]) if name in self else []

    def text(self, name: str, newlines: bool = False) -> str:
        return "".join([unescaped(word, newlines) for word in self.words(name)])


def read(text: str) -> FileContent:
    builder = NetBuilder()
    with builder, Tokens(text, SYNTAX) as tokens:
        own, potentials = _Fields(tokens), []
        builder.details["class"] = is_class = tokens.accept("class")
        if is_class:
            builder.net.name = tokens.name("the name of the class")
            tokens.expect("{")
        while tokens.peek() != ("}" if is_class else ""):
            tokens.accept("discrete")
            if (keyword := tokens.peek()) in KINDS:
                _read_node(tokens, builder)
            elif keyword in OTHER_NODES:
                tokens.at += 1
                tokens.accept("node")
                raise unsupported(tokens.name(), keyword)
            elif tokens.accept("potential"):
                potentials.append(tokens.at)
                tokens.at = tokens.find("}") + 1
            elif tokens.accept("net"):
                own.read_block()
            elif is_class:
                own.read_one()
            else:
                raise tokens.unexpected("the NET word 'net', 'node' or 'potential'")
        if is_class and tokens.accept("}") and tokens.peek():
            raise tokens.error(
                "only a file of one class can be read; unfold its instances in Hugin"
            )
        builder.net.name = builder.net.name or own.text("name")
        builder.describe(None, title=own.text("label"), comment=own.text("HR_Desc", newlines=True))
        for tokens.at in potentials:
            _read_potential(tokens, builder)
        if is_class:  # Only a class shows that it is not cut off, so that it may lack potentials.
            builder.add_missing_tables(uniform=True)
    return builder.finish()


def _read_node(tokens: Tokens, builder: NetBuilder) -> None:
    kind, name = KINDS[tokens.take()], tokens.name("a node's name")
    fields = _Fields(tokens).read_block()
    end = tokens.at
    values = fields.words("state_values") or fields.text("jtree_scale").split()
    states = [unescaped(word) for word in fields.words("states")]
    if not states and kind != "utility":
        raise tokens.error(f"node {name!r} has no states")
    scale = scale_of(values, len(states))
    if not all(states):  # Numbered, interval and Boolean nodes may leave their labels blank.
        labels = default_states(values, scale, len(states), " - ")
        if labels == ["state0", "state1"] and fields.words("subtype") == ["boolean"]:
            labels = ["false", "true"]
        states = [state or label for state, label in zip(states, labels, strict=True)]
    builder.add_node(name, states, kind, scale)
    if len(fields) > 1 or kind == "utility":
        titles = [fields.text(f"HR_State_{number}") for number in range(len(states))]
        builder.describe(
            name,
            title=fields.text("label"),
            comment=fields.text("HR_Desc", newlines=True),
            position=optional_numbers(fields.words("position")),
            state_titles=any(titles) and titles,
        )
    tokens.at = end


def _read_potential(tokens: Tokens, builder: NetBuilder) -> None:
    tokens.expect("(")
    name = tokens.name("a node's name")
    if tokens.peek() != ")":
        tokens.expect("|")
    parents = [unescaped(word) for word in tokens.until(")")]
    shape = builder.start_table(name, parents)
    fields, kind = _Fields(tokens).read_block(), builder.kinds.get(name)
    if "data" in fields:  # Expressions would have to go with the numbers that they made.
        builder.details["tables"].append(None if "model_data" in fields else name)
    if "experience" in fields:
        builder.describe(name, experience=optional_numbers(fields.words("experience")))
    if "data" in fields and kind != "decision":
        words, add = fields.words("data"), partial(_add_data, fields, builder, name, parents, shape)
        if kind or _broken_row(tokens, shape[-1]) is None:
            builder.add_words((*parents, name), shape, words, add)
        else:
            add()
    elif kind != "decision" and fields.words("model_data"):
        raise tokens.error(f"{name!r} has expressions but no data; generate its table in Hugin")
    elif kind != "decision" and fields.keys() - _TABLE_FIELDS:
        raise tokens.error(f"the potential of {name!r} has no 'data'")
    else:
        builder.add_no_table(name, parents, shape, uniform=True)


def _add_data(
    fields: _Fields, builder: NetBuilder, name: str, parents: list[str], shape: tuple[int, ...]
) -> None:
    with fields.tokens as tokens:
        values, log = tokens.as_numbers(fields.words("data"), fields["data"]), False
        if name not in builder.kinds:
            rows = to_shape(values, shape, f"the potential of {name!r}").reshape(-1, shape[-1])
            if parents and (at := _broken_row(tokens, shape[-1])):
                cause = f"each row of {name!r} needs {shape[-1]} numbers, one a state"
                raise tokens.error(cause, at)
            values, log = _normalised(rows, name, tokens.wide)
        builder.add_table(name, parents, shape, values, log)


def _broken_row(tokens: Tokens, states: int) -> int | None:
    """The position of a bracket that closes within a row. Normalising would hide such a fault."""
    numbers = 0
    for at, word in enumerate(tokens.words[tokens.at : tokens.find(";")], tokens.at):
        if word != ")":
            numbers += word != "("
        elif numbers % states:
            return at
    return None


def _normalised(rows: np.ndarray, name: str, wide: bool) -> tuple[np.ndarray, bool]:
    """The rows as probabilities or zeros, and whether only their logarithms can hold them."""
    rows, log = as_weights(rows, f"the potential of {name!r}")
    if not (log or rows.min() >= 0):
        rows = without_nan_rows(rows)
    if not (rows.min() >= (-np.inf if log else 0) and rows.max() < np.inf):
        raise ModelError(f"each row of {name!r} needs finite weights >= 0")
    with np.errstate(all="ignore"):
        if not log:
            sums = rows.sum(axis=1, keepdims=True)
            # Rows that already sum to one are left to the model, which keeps their bits.
            sums[(np.abs(sums - 1) < 1e-9) | (sums == 0)] = 1
            shares = rows / sums
            if not (wide and ((shares < np.exp(-LOG_RANGE)) & (rows > 0) & (sums != 1)).any()):
                return shares, False
            rows = np.log(rows)
        shifted = rows - rows.max(axis=1, keepdims=True)
        logs = shifted - np.logaddexp.reduce(shifted, axis=1, keepdims=True)
    return np.where(rows > -np.inf, logs, -np.inf), True
