"""The blocks that BIF and DSC share: a list of states, and a CPT as labelled rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count, product
from math import prod
from typing import Any

import numpy as np

from jtree.domain.labels import Label, nearest
from jtree.formats.builder import NetBuilder, unsupported
from jtree.formats.numbers import is_number, to_shape
from jtree.formats.tokens import Tokens, unquoted


def read_states(tokens: Tokens, name: str) -> list[str]:
    """Read `discrete [ 2 ] { yes, no };`."""
    if (kind := tokens.name("'discrete'").lower()) != "discrete":
        raise unsupported(name, kind)
    tokens.expect("[")
    size = tokens.count("the number of states")
    tokens.expect("]")
    tokens.expect("{")
    states = tokens.names_until("}")
    if len(states) != size:
        raise tokens.error(f"variable {name!r} declares {size} states but lists {len(states)}")
    tokens.accept(";")
    return states


def read_cpt(tokens: Tokens, builder: NetBuilder, labels: Mapping[Label, Sequence[Label]]) -> None:
    """Read `( child | parents ) { rows }`. `labels` gives the word for each parent's states."""
    tokens.expect("(")
    name = tokens.name("a variable's name")
    parents = [unquoted(word) for word in tokens.until(")") if word != "|"]
    shape = builder.start_table(name, parents)
    tokens.expect("{")
    start = tokens.at
    words = _usual_block(tokens, [labels[parent] for parent in parents], shape)

    def add() -> None:
        tokens.at = start
        with tokens:
            if words:
                rows = tokens.as_numbers(words, start)
            else:
                rows = _entries(tokens, builder, name, {p: labels[p] for p in parents}, shape)
            tokens.at = start
            builder.add_table(name, parents, shape, rows)

    builder.add_words((*parents, name), shape, words, add)


def _usual_block(
    tokens: Tokens, parents: list[Sequence[Label]], shape: tuple[int, ...]
) -> list[str]:
    """The numbers, in order, of a block with just one row for each case. Any other has none."""
    words, size = tokens.until("}"), shape[-1]
    label = len(parents) + 2 if parents else 1
    width, height = label + size + 1, prod(shape) // size
    if len(words) != height * width or words[width - 1 :: width].count(";") != height:
        return []
    if not parents:
        return words[1:-1] if words[0] == "table" else []
    for column in range(1, label - 1) if tokens.has_quotes else ():
        words[column::width] = map(unquoted, words[column::width])
    starts: dict[Any, int]
    starts = {tuple(words[at : at + label]): at + label for at in range(0, len(words), width)}
    numbers: list[str] = []
    for case in product("(", *parents, ")"):
        if not (start := starts.get(case)):
            return []
        numbers += words[start : start + size]
    return numbers


def _entries(
    tokens: Tokens,
    builder: NetBuilder,
    name: str,
    parents: dict[str, Sequence[Label]],
    shape: tuple[int, ...],
) -> np.ndarray:
    """Any block. Labelled rows override `table`, which overrides `default`."""
    owner = f"the CPT of {name!r}"
    positions = {parent: dict(zip(states, count())) for parent, states in parents.items()}
    given: dict[int | str, np.ndarray] = {}
    while not tokens.accept("}"):
        key: int | str = tokens.peek().lower()
        if key == "property":
            tokens.until(";")
            continue
        if key in ("(", "table", "default"):
            tokens.at += 1
        elif not parents and is_number(tokens.peek()):
            key = "table"
        else:
            raise tokens.unexpected(f"a row in brackets, 'table' or 'default' in {owner}")
        if key == "(":
            key = _row_number(tokens, positions)
        if key in given:
            raise tokens.error(f"{owner} gives this row twice")
        numbers = tokens.numbers(tokens.find(";") - tokens.at)
        if key == "table":
            given[key] = to_shape(numbers, (shape[-1], prod(shape[:-1])), owner).T
        else:
            given[key] = to_shape(numbers, shape[-1:], f"this row of {owner}")
        tokens.expect(";")
    table, default = given.pop("table", None), given.pop("default", None)
    if table is None:
        if default is None and len(given) < prod(shape[:-1]):
            cases = enumerate(product(*parents.values()))
            case = next(case for row, case in cases if row not in given)
            raise tokens.error(f"{owner} has no row for {case}")
        table = builder.blank(name, shape)
        filling = [] if default is None else [(slice(None), default)]
    else:
        filling = []
    for row, numbers in [*filling, *given.items()]:
        if numbers.dtype == object:
            table = table.astype(object, copy=False)
        table[row] = numbers
    return table


def _row_number(tokens: Tokens, positions: dict[str, dict[Label, int]]) -> int:
    labels = tokens.names_until(")")
    if len(labels) != len(positions):
        raise tokens.error(f"this row needs one state for each of {list(positions)}")
    row = 0
    for (parent, states), label in zip(positions.items(), labels, strict=True):
        if label not in states:
            raise tokens.error(f"{parent!r} has no state {label!r}; {nearest(label, states)}")
        row = row * len(states) + states[label]
    return row
