"""Netica's DNE. A constant is a caption or a term of equations, and is skipped unless a parent."""

from __future__ import annotations

import re
from math import prod

import numpy as np

from jtree.errors import TooLargeError
from jtree.formats.builder import NetBuilder, default_states, scale_of, unsupported
from jtree.formats.content import FileContent
from jtree.formats.dne.blocks import SYNTAX, Block, marking_empty_titles, read_blocks
from jtree.formats.numbers import is_number, optional_numbers
from jtree.formats.tokens import Tokens
from jtree.limits import MAX_STATES

_KINDS = {"decision": "decision", "utility": "utility"}
_KINDS |= dict.fromkeys(["", "nature", "constant", "disconnected"], "chance")
_IMPOSSIBLE = "@imposs"
_UNDEFINED = ("@undef", "*")


def read(text: str) -> FileContent:
    with Tokens(marking_empty_titles(text), SYNTAX) as tokens:
        net, nodes = read_blocks(tokens)
        builder = NetBuilder(net.name)
        builder.describe(None, title=net.text("title"), comment=net.text("comment"))
        builder.details.update(visual=net.visual, undiscretised=set())
        builder.details["beliefs"] = any("belief" in node.fields for node in nodes)
        parents = {parent for node in nodes for parent in node.words("parents")}
        nodes = [n for n in nodes if n.keyword("kind") != "constant" or n.name in parents]
        builder.details["constants"] = {n.name for n in nodes if n.keyword("kind") == "constant"}
        if (unnamed := sum(node.count("numstates") for node in nodes)) > MAX_STATES:
            raise TooLargeError(f"the file counts {unnamed:,} states; the limit is {MAX_STATES:,}")
        for node in nodes:
            _add_node(node, builder)
        with builder, tokens:
            for node in nodes:
                _add_table(node, builder)
    return builder.finish()


def _add_node(node: Block, builder: NetBuilder) -> None:
    if (kind := _KINDS.get(node.keyword("kind"))) is None:
        raise unsupported(node.name, node.keyword("kind"))
    if any(delay != "0" for delay in node.words("delays")):
        raise unsupported(node.name, "time-delayed")
    states, titles, levels = node.texts("states"), node.texts("statetitles"), node.words("levels")
    continuous = node.keyword("discrete") == "false"
    scale = None
    if kind != "utility":
        if continuous and len(levels) < 2:
            levels, continuous = _function_values(node), False
            builder.details["undiscretised"].add(node.name)
        count = len(states) or max(len(levels) - continuous, 0) or node.count("numstates")
        count = count or len(titles)
        titles = (titles + [""] * count)[:count]
        scale = scale_of(levels, count)
        if not states:
            states = default_states(levels, scale, count)
            named = [title or state for title, state in zip(titles, states, strict=True)]
            if len(set(named)) == count:
                states, titles = named, []
    builder.add_node(node.name, states, kind, scale)
    builder.describe(
        node.name,
        title=node.text("title"),
        comment=node.text("comment"),
        position=optional_numbers(node.words("center")),
        state_titles=any(titles) and titles,
        experience=optional_numbers(map(_zero_if_undefined, node.words("numcases"))),
    )


def _function_values(node: Block) -> list[str]:
    """A continuous node with no intervals can only take the values in its function table."""
    values = {float(word): word for word in node.words("functable") if is_number(word)}
    if not values:
        raise unsupported(node.name, "continuous")
    return [values[value] for value in sorted(values)]


def _add_table(node: Block, builder: NetBuilder) -> None:
    name, parents = node.name, node.texts("parents")
    shape, kind = builder.start_table(name, parents), builder.kinds.get(name)
    if kind == "decision":
        builder.add_no_table(name, parents, shape)
    elif kind == "utility" and "functable" in node.fields:
        words = ["0" if word == _IMPOSSIBLE else word for word in node.words("functable")]
        builder.add_table(name, parents, shape, node.numbers("functable", words))
    elif "probs" in node.fields and not kind:

        def add() -> None:
            with node.tokens:
                builder.add_table(name, parents, shape, _probabilities(node, shape, builder))

        builder.add_words((*parents, name), shape, node.words("probs"), add)
    elif "functable" in node.fields:
        builder.add_outcomes(name, parents, shape, _outcomes(node, "functable", builder))
    elif node.keyword("kind") == "constant" and "evidence" in node.fields:
        builder.add_outcomes(name, parents, shape, _outcomes(node, "evidence", builder))
    elif "equation" in node.fields:
        raise node.error("has no table; in Netica, choose Table > Equation to Table, and save")
    elif kind or node.keyword("kind") == "constant" or node.has_unknown_numbers():
        raise node.error("has no table; fill it in Netica")
    else:  # Netica's prior is uniform until one is entered.
        builder.add_no_table(name, parents, shape, uniform=not parents)


def _probabilities(node: Block, shape: tuple[int, ...], builder: NetBuilder) -> np.ndarray:
    words, states = node.words("probs"), shape[-1]
    if not re.search("[@*#]", "".join(words)):
        values = node.numbers("probs", words)
        if values.size and values.size == prod(shape[:-1]) * (states - 1):
            return _with_last_column(values.reshape(-1, states - 1))
        return values
    builder.unfinished |= any(word in _UNDEFINED for word in words)
    certain = {f"#{state}": state for state in range(states)}
    builder.blank(node.name, [sum(word in certain for word in words), states])
    entries: list[str] = []
    for word in words:
        if word in certain:
            entries += ["0"] * certain[word] + ["1"] + ["0"] * (states - certain[word] - 1)
        else:
            entries.append(_zero_if_undefined(word))
    return node.numbers("probs", entries)


def _zero_if_undefined(word: str) -> str:
    return "0" if word == _IMPOSSIBLE or word in _UNDEFINED else word


def _with_last_column(rows: np.ndarray) -> np.ndarray:
    """Older files leave out the last probability of each row."""
    with np.errstate(over="ignore", invalid="ignore"):
        rest = 1 - rows.astype(np.float64).sum(axis=1)
    rest[rest < 1e-15] = 0  # What is left of 1 - 0.7 - 0.3 is rounding, not probability.
    return np.column_stack([rows, rest])


def _outcomes(node: Block, field: str, builder: NetBuilder) -> list[str | None]:
    """Each word is a state's name, its number after "#", or a value that it holds.

    A value that no state holds leaves its row undefined.
    """
    states, scale = builder.states[node.name], builder.net.scales.get(node.name)
    words = node.texts(field)
    builder.unfinished |= any(word in _UNDEFINED for word in words)
    meanings: dict[str, str | None] = dict.fromkeys([_IMPOSSIBLE, *_UNDEFINED])
    for number, state in enumerate(states):
        meanings[f"#{number}"] = state
        if not scale:
            meanings[str(number)] = state
    if "states" in node.fields or not scale:
        meanings |= {state: state for state in states}
    if scale and (
        numbers := list(filter(is_number, dict.fromkeys(words).keys() - meanings.keys()))
    ):
        places = scale.find(np.array(list(map(float, numbers)))).tolist()
        meanings |= dict(zip(numbers, map((*states, None).__getitem__, places), strict=True))
    return [meanings.get(word, word) for word in words]
