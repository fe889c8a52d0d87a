"""Hugin's NET language. The rows of a table are weights, which are normalised."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from math import prod

import numpy as np

from jtree.errors import ModelError
from jtree.formats.builder import NetBuilder, shaped, unsupported
from jtree.formats.numbers import as_weights
from jtree.formats.output import NameRule, bayes_net, cpt_rows, spelled
from jtree.formats.tokens import ESCAPED_STRING, Syntax, Tokens, unescaped
from jtree.models import BayesNet, Model
from jtree.models.factor import LOG_RANGE

SYNTAX = Syntax("{}();|=", ",", rf"%[^\n]*|{ESCAPED_STRING}", '%"')

_OTHER_NODES = ("continuous", "decision", "utility", "function", "instance", "temporal")
_RESERVED = ("class", "net", "node", "potential", "discrete", *_OTHER_NODES)
_NAME = NameRule(
    "NET",
    rf"(?!(?:{'|'.join(_RESERVED)})$)[A-Za-z_][A-Za-z0-9_]*",
    "a node's name is ASCII letters, digits and _, no digit first, and none of the words "
    + ", ".join(_RESERVED),
)
_STRING = NameRule("NET", r".+", "a state cannot be empty")


def read(text: str) -> BayesNet:
    builder = NetBuilder()
    with Tokens(text, SYNTAX) as tokens:
        is_class = tokens.accept("class")
        if is_class:
            builder.net.name = tokens.name("the name of the class")
            tokens.expect("{")
        potentials = []
        while tokens.peek() != ("}" if is_class else ""):
            tokens.accept("discrete")
            if tokens.peek() in _OTHER_NODES:
                kind = tokens.take()
                tokens.accept("node")
                raise unsupported(tokens.name(), kind)
            if tokens.accept("node"):
                _read_node(tokens, builder)
            elif tokens.accept("potential"):
                potentials.append(tokens.at)
                tokens.at = tokens.find("}") + 1
            elif tokens.accept("net"):
                if "name" in (fields := _fields(tokens)):
                    builder.net.name = unescaped(tokens.words[fields["name"]])
            elif is_class:
                _field(tokens)
            else:
                raise tokens.unexpected("the NET word 'net', 'node' or 'potential'")
        if is_class and tokens.accept("}") and tokens.peek():
            raise tokens.unexpected("the end of the file after its one class")
        for tokens.at in potentials:
            _read_potential(tokens, builder)
    return builder.finish()


def write(model: Model) -> Iterator[str]:
    net = bayes_net(model, "NET")
    names, states = spelled(net, _NAME, _STRING)
    yield f"net\n{{\n  name = {_quoted(_STRING.check(net.name or 'unknown'))};\n}}\n"
    for name, text in names.items():
        yield f"node {text}\n{{\n  states = ( {' '.join(map(_quoted, states[name]))} );\n}}\n"
    for name, text in names.items():
        parents = net.parents(name)
        given = " ".join(["", "|", *[names[parent] for parent in parents]]) if parents else ""
        yield f"potential ( {text}{given} )\n{{\n  data ="
        sizes = [len(states[parent]) for parent in parents]
        # The brackets of each parent enclose this many rows.
        spans = [prod(sizes[axis:]) for axis in range(len(sizes))]
        for index, row in enumerate(cpt_rows(net, name)):
            opened = sum(index % span == 0 for span in spans)
            closed = sum((index + 1) % span == 0 for span in spans)
            yield f"\n    {'(' * opened:>{len(spans)}}( {row} ){')' * closed}"
        yield ";\n}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _field(tokens: Tokens) -> tuple[str, int]:
    """Read `name = value;`. Gives the name and the position of the value."""
    name = tokens.name("an attribute or '}'")
    tokens.expect("=")
    start = tokens.at
    value = tokens.until(";")
    # Only expressions may hold "=".
    if "}" in value or ("=" in value and name != "model_data"):
        raise tokens.error(f"no ';' ends the attribute {name!r}", start)
    return name, start


def _fields(tokens: Tokens) -> dict[str, int]:
    tokens.expect("{")
    fields: dict[str, int] = {}
    while not tokens.accept("}"):
        name, start = _field(tokens)
        if name in fields and name in ("data", "states", "state_values"):
            raise tokens.error(f"the attribute {name!r} is given twice", start)
        fields[name] = start
    return fields


def _read_node(tokens: Tokens, builder: NetBuilder) -> None:
    name = tokens.name("a node's name")
    fields = _fields(tokens)
    end = tokens.at
    if "states" not in fields:
        raise tokens.error(f"node {name!r} has no states")
    states = [unescaped(word) for word in tokens.list_at(fields["states"])]
    if not any(states) and "state_values" in fields:
        # Numbered and interval nodes may leave their labels blank.
        values = tokens.list_at(fields["state_values"])
        states = values if len(values) == len(states) else [*map(" - ".join, pairwise(values))]
    builder.add_variable(name, states)
    tokens.at = end


def _read_potential(tokens: Tokens, builder: NetBuilder) -> None:
    tokens.expect("(")
    name = tokens.name("a node's name")
    if tokens.peek() != ")":
        tokens.expect("|")
    parents = [unescaped(word) for word in tokens.until(")")]
    shape = builder.start_cpt(name, parents)
    fields = _fields(tokens)
    if "data" in fields:
        weights = tokens.as_numbers(tokens.list_at(fields["data"]), fields["data"])
        rows = shaped(weights, shape, f"the potential of {name!r}").reshape(-1, shape[-1])
        if parents:
            _check_brackets(tokens, name, shape[-1])
        values, log = _normalised(rows, name, tokens.wide)
        builder.net.add_cpt(name, shaped(values, shape, name), parents, log)
    elif "model_data" in fields:
        raise tokens.error(f"{name!r} has expressions but no data; generate its table in Hugin")
    elif fields:
        raise tokens.error(f"the potential of {name!r} has no 'data'")
    else:
        builder.add_uniform(name, parents, shape)


def _check_brackets(tokens: Tokens, name: str, states: int) -> None:
    """Normalising would hide a table that is transposed, so no bracket may close within a row."""
    numbers = 0
    for at in range(tokens.at, tokens.find(";")):
        word = tokens.words[at]
        if word == ")" and numbers % states:
            raise tokens.error(f"each row of {name!r} needs {states} numbers, one a state", at)
        numbers += word != ")" and word != "("


def _normalised(rows: np.ndarray, name: str, wide: bool) -> tuple[np.ndarray, bool]:
    """The rows as probabilities, and whether only their logarithms can hold them."""
    rows, log = as_weights(rows, f"the potential of {name!r}")
    nothing = -np.inf if log else 0
    if not (rows.min() >= nothing and rows.max(axis=1).min() > nothing and rows.max() < np.inf):
        raise ModelError(f"each row of {name!r} needs finite weights >= 0, not all zero")
    if not log:
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            sums = rows.sum(axis=1, keepdims=True)
            # Rows that already sum to one are left to the model, which keeps their bits.
            sums[np.abs(sums - 1) < 1e-9] = 1
            shares = rows / sums
            if not (wide and ((shares < np.exp(-LOG_RANGE)) & (rows > 0) & (sums != 1)).any()):
                return shares, False
            rows = np.log(rows)
    rows = rows - rows.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        return rows - np.logaddexp.reduce(rows, axis=1, keepdims=True), True
