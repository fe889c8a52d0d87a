"""libDAI's factor graphs: numbered variables, and tables as pairs of index and value."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from jtree.errors import TooLargeError
from jtree.formats.builder import check_implied, check_states
from jtree.formats.content import FileContent
from jtree.formats.numbers import as_weights, to_shape
from jtree.formats.tokens import Syntax, Tokens
from jtree.limits import MAX_AXES
from jtree.models import FactorGraph

SYNTAX = Syntax("", "", r"#[^\n]*", "#")

_DENSE_ENTRIES = 2**16
"""A larger table stays sparse unless the file lists at least an eighth of it."""


def read(text: str) -> FileContent:
    graph = FactorGraph()
    with Tokens(text, SYNTAX) as tokens:
        sizes: dict[int, int] = {}
        factors = []
        for _ in range(tokens.count("the number of factors in a libDAI file")):
            scope = _read_scope(tokens, sizes)
            listed = tokens.count("the number of entries")
            factors.append((scope, tokens.at, tokens.numbers(2 * listed)[1::2]))
        tokens.expect_end(f"{len(factors)} factors")
        check_states(sizes.values())
        for variable in sorted(sizes):
            graph.add_variable(variable, sizes[variable])
        implied = 0
        for scope, tokens.at, values in factors:
            shape = [sizes[variable] for variable in scope]
            indices = _read_indices(tokens, len(values), prod(shape))
            values, log = as_weights(values, "the table")
            nothing = -np.inf if log else 0.0
            if prod(shape) > max(_DENSE_ENTRIES, 8 * len(values)):
                graph.add_factor(scope, _sparse(indices, values, shape, nothing), log)
                continue
            check_implied(implied := implied + prod(shape) - len(values))
            table = np.full(prod(shape), nothing)
            table[indices] = values
            graph.add_factor(scope, to_shape(table, shape[::-1], "the table").T, log)
    return FileContent(graph)


def _read_scope(tokens: Tokens, sizes: dict[int, int]) -> list[int]:
    scope = tokens.counted("a factor's variables", "a variable's number")
    for variable in scope:
        size = tokens.count("a number of states")
        if sizes.setdefault(variable, size) != size:
            raise tokens.error(
                f"variable {variable} has {size} states here and {sizes[variable]} earlier"
            )
    return scope


def _read_indices(tokens: Tokens, count: int, entries: int) -> list[int]:
    """The first of each pair. The first variable changes fastest along them."""
    indices: dict[int, None] = {}
    for _ in range(count):
        index = tokens.count("an entry's index")
        if index >= entries:
            raise tokens.error(f"there is no entry {index} in a table of {entries}")
        if index in indices:
            raise tokens.error(f"entry {index} is listed twice")
        indices[index] = None
        tokens.at += 1
    return list(indices)


def _sparse(indices: list[int], values: np.ndarray, shape: list[int], nothing: float) -> Any:
    if prod(shape) >= 2**63 or len(shape) >= MAX_AXES:
        raise TooLargeError(f"a table over {len(shape)} variables has too many entries to index")
    import sparse

    coordinates = np.unravel_index(np.array(indices, np.int64), shape, order="F")
    return sparse.COO(np.array(coordinates), values, tuple(shape), fill_value=nothing)
