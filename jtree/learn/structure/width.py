"""A quick test of whether a net will compile within a width.

It follows the weighted min-fill order that `jtree.structure` starts from, on rows of bits, and
stops at the first clique that is too large.
"""

from __future__ import annotations

import numpy as np

from jtree.jit import kernel

_SLACK = 2
"""A variable with more neighbours than this above the width is not expected to come next."""

_EDGE = 2**20
"""A fill counts so much for each unit of missing edges; the rest of it breaks ties."""

_NEVER = 2**62
_ONE = np.uint64(1)


@kernel(steps=lambda families, *_: 100 * len(families))
def is_narrow(families: np.ndarray, sizes: np.ndarray, width: int, entries: float) -> bool:
    """Whether no clique has more than `width` + 1 variables, or a table of more than `entries`.

    Each row of `families` has a count, and then so many variables.
    """
    count = len(sizes)
    graph = np.zeros((count, (count + 63) // 64), np.uint64)
    degrees, fills = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for child in range(count):
        for i in range(1, families[child, 0] + 1):
            for j in range(1, i):
                _join(graph, degrees, families[child, i], families[child, j])

    # The variables whose fill is out of date, as a stack. They have a fill of -1.
    # One that needs no new edge goes at once; otherwise the least fill goes when none is stale.
    stale, clique = np.zeros(count, np.int64), np.zeros(2 * count, np.int64)
    for variable in range(count):
        stale[variable], fills[variable] = variable, -1
    waiting = left = count
    while left:
        if waiting:
            waiting -= 1
            variable = stale[waiting]
            fills[variable] = _NEVER
            if degrees[variable] > width + _SLACK:
                continue
            members = _common(graph, variable, variable, clique, 0)
            fills[variable] = _fill(graph, sizes, clique, members)
            if fills[variable] >= _EDGE:
                continue
        else:
            variable = 0
            for other in range(count):
                if fills[other] < fills[variable]:
                    variable = other
            if fills[variable] == _NEVER:
                return False
            members = _common(graph, variable, variable, clique, 0)

        table = float(sizes[variable])
        for i in range(members):
            table *= sizes[clique[i]]
        if members > width or table > entries:
            return False
        needs_edges = fills[variable] >= _EDGE
        fills[variable] = _NEVER
        left -= 1
        for i in range(members):
            member = clique[i]
            graph[member, variable >> 6] ^= _ONE << np.uint64(variable & 63)
            degrees[member] -= 1
            waiting = _push(stale, waiting, fills, member)
            for j in range(i if needs_edges else 0):
                if _join(graph, degrees, member, clique[j]):
                    for k in range(members, _common(graph, member, clique[j], clique, members)):
                        waiting = _push(stale, waiting, fills, clique[k])
    return True


@kernel(inline="always")
def _push(stale: np.ndarray, waiting: int, fills: np.ndarray, variable: int) -> int:
    if fills[variable] >= 0:
        stale[waiting], fills[variable] = variable, -1
        waiting += 1
    return waiting


@kernel(inline="always")
def _are_joined(graph: np.ndarray, a: int, b: int) -> int:
    return 1 if graph[a, b >> 6] >> np.uint64(b & 63) & _ONE else 0


@kernel(inline="always")
def _join(graph: np.ndarray, degrees: np.ndarray, a: int, b: int) -> int:
    """Add an edge, and return 1 if it is new."""
    is_new = 1 - _are_joined(graph, a, b)
    graph[a, b >> 6] |= _ONE << np.uint64(b & 63)
    graph[b, a >> 6] |= _ONE << np.uint64(a & 63)
    degrees[a] += is_new
    degrees[b] += is_new
    return is_new


@kernel(inline="always")
def _common(graph: np.ndarray, a: int, b: int, out: np.ndarray, end: int) -> int:
    """Write the common neighbours of two variables from out[end] on, and return the new end."""
    for word in range(graph.shape[1]):
        bits = graph[a, word] & graph[b, word]
        while bits:
            out[end] = 64 * word + _ones(~bits & (bits - _ONE))
            bits &= bits - _ONE
            end += 1
    return end


@kernel
def _ones(bits: np.uint64) -> int:
    """LLVM turns this loop into one instruction."""
    count = 0
    while bits:
        bits &= bits - _ONE
        count += 1
    return count


@kernel(inline="always")
def _fill(graph: np.ndarray, sizes: np.ndarray, clique: np.ndarray, members: int) -> int:
    """The weight of the edges missing in a clique, and then that of its members."""
    fill = weight = 0
    for i in range(members):
        weight += sizes[clique[i]]
        for j in range(i):
            missing = 1 - _are_joined(graph, clique[i], clique[j])
            fill += missing * sizes[clique[i]] * sizes[clique[j]]
    return fill * _EDGE + weight
