"""Inference for a CRF whose edges are given: a program for each distinct graph."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jtree.contract import Runner
from jtree.domain.cases import Cases
from jtree.errors import TooLargeError
from jtree.learn import costs
from jtree.learn.crf.corpus import Corpus
from jtree.program import Goal, Kind
from jtree.runtime.engine import MAX, SUM, Engine
from jtree.runtime.graph import NumberedGraph
from jtree.runtime.options import Options


class Answer(NamedTuple):
    """As much as the kind of question asks for."""

    totals: np.ndarray
    tokens: np.ndarray = np.empty(0)
    """The beliefs (tokens, K), or the best labels (tokens,)."""
    edges: np.ndarray = np.empty(0)
    """The beliefs (edges, K * K), if edges have features."""
    transitions: np.ndarray | float = 0.0
    triples: np.ndarray | float = 0.0
    """Expected counts."""


class Graphs:
    """Programs in which every table is an input, so that one serves a structure at any weights."""

    def __init__(self, labels: int, kinds: int, options: Options) -> None:
        self._labels, self._kinds, self._options = labels, kinds, replace(options, threads=1)
        self._room = options.max_memory or costs.KEPT_GRAPH_BYTES
        """For further graphs to stay compiled in."""
        self._runners: dict[tuple[Kind, int, bytes], tuple[Runner, int]] = {}

    def run(self, kind: Kind, shard: Corpus, tokens: np.ndarray, edges: np.ndarray) -> Answer:
        """Sequences of the same structure are the rows of one run."""
        totals = np.zeros(len(shard.starts) - 1)
        found = np.zeros(len(tokens), np.int64) if kind is Kind.BEST else np.zeros_like(tokens)
        beliefs = np.zeros_like(edges if kind is Kind.FACTOR_BELIEFS else edges[:0])
        for (length, ends), members in _by_structure(shard).items():
            runner, choices = self._runner(kind, length, ends)
            rows, count = len(members), np.diff(shard.edges.starts[members[0] :][:2]).item()
            at = shard.starts[members, None] + np.arange(length)
            on = shard.edges.starts[members, None] + np.arange(count)
            own = tokens[at].reshape(rows, -1)
            inputs = np.hstack([own, edges[on].reshape(rows, -1), np.zeros_like(own)])
            ranks = np.zeros((1, choices)) if kind is Kind.BEST else None
            result = runner.run(Cases(np.full((rows, length), -1, np.int32), inputs, None, ranks))
            totals[members] = result.totals
            if result.states is not None:
                found[at] = result.states[:, 0]
            elif kind is not Kind.TOTAL:
                found[at] = result.values[:, : own.shape[1]].reshape(rows, length, -1)
            if len(beliefs):
                beliefs[on] = result.values[:, own.shape[1] :].reshape(rows, count, edges.shape[1])
        if kind is not Kind.FACTOR_BELIEFS:
            return Answer(totals, found)
        counts = [beliefs[shard.edges.kinds == number].sum(axis=0) for number in range(self._kinds)]
        return Answer(totals, found, beliefs, np.reshape(counts, (-1, self._labels, self._labels)))

    def _runner(self, kind: Kind, length: int, ends: bytes) -> tuple[Runner, int]:
        """The runner for a graph, and the number of its choices."""
        if known := self._runners.get((kind, length, ends)):
            return known
        pairs = np.frombuffer(ends, int).reshape(-1, 2).tolist()
        scopes = (*((token,) for token in range(length)), *map(tuple, pairs))
        graph = NumberedGraph((self._labels,) * length, scopes, varying=len(scopes))
        engine, goal = Engine(graph, self._options), Goal(kind)
        semiring = MAX if kind is Kind.BEST else SUM
        try:
            program = engine.plan(goal, semiring).program
        except TooLargeError as error:
            raise TooLargeError(f"in a graph of {length} tokens, {error}") from None
        known = engine.runner(goal, semiring), program.choices
        held = sum(kept.held_bytes for kept in engine.cache.kept.values())
        if (room := self._room - held - costs.BYTES_PER_STEP * len(program.steps)) >= 0:
            self._runners[kind, length, ends], self._room = known, room
        return known


def _by_structure(shard: Corpus) -> dict[tuple[int, bytes], list[int]]:
    """The numbers of the sequences that have each length and list of edges."""
    groups: dict[tuple[int, bytes], list[int]] = {}
    spans = zip(np.diff(shard.starts).tolist(), pairwise(shard.edges.starts), strict=True)
    for number, (length, (first, stop)) in enumerate(spans):
        if length:
            groups.setdefault((length, shard.edges.ends[first:stop].tobytes()), []).append(number)
    return groups
