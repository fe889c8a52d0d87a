"""Inference for a CRF: a loop if it is a chain, and a program for each graph if it is not."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jtree.contract import Feed, Resources, Runner, Sequences
from jtree.domain.cases import Cases
from jtree.learn.crf.corpus import Corpus
from jtree.learn.crf.weights import Potentials
from jtree.models import Factor
from jtree.program import Goal, Kind, Skeleton, lower
from jtree.runtime import looped
from jtree.runtime.options import Options
from jtree.runtime.selection import choose_backend
from jtree.structure import build_tree, find_order

KEPT_BYTES = 2**30
"""Graphs stay compiled until they take about this much memory."""

_SPARE_BYTES, _BYTES_PER_STEP = 2**22, 2000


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


class Inference:
    """Answers questions about shards, under one set of weights. Threads may share it."""

    def __init__(self, potentials: Potentials, graphs: Graphs | None, options: Options) -> None:
        self.potentials, self._graphs = potentials, graphs
        labels, weights, pairs = potentials.labels, potentials.weights, potentials.transitions[0]
        tables = [np.zeros(labels), pairs]
        if len(weights.triples):
            tables.append(weights.triples + pairs)
        factors, alone = [Factor((), table, True) for table in tables], replace(options, threads=1)
        self._loops = [
            looped.Looped(looped.chain(labels, len(tables) - 1, scored), factors, alone)
            for scored in (False, True)
        ]

    def run(self, kind: Kind, shard: Corpus, clamped: bool = True) -> Answer:
        """With `clamped`, only over the labels that the shard allows."""
        tokens, edges = self.potentials.of_tokens(shard), self.potentials.of_edge_features(shard)
        if clamped and shard.allowed is not None:
            tokens[~shard.allowed] = -np.inf
        if self._graphs is None:
            return self._run_chains(kind, shard, tokens, edges)
        return self._graphs.run(kind, shard, tokens, self.potentials.of_edges(shard, edges))

    def _run_chains(
        self, kind: Kind, shard: Corpus, tokens: np.ndarray, edges: np.ndarray | None
    ) -> Answer:
        feeds = [Feed(tokens, np.arange(len(tokens)))]
        if edges is not None:
            later, lines = shard.edge_tokens()[:, 1], np.zeros(len(tokens), np.int64)
            lines[later] = np.arange(len(later))
            feeds.append(Feed(edges if len(edges) else np.zeros((1, edges.shape[1])), lines))
        result = self._loops[edges is not None].run(kind, Sequences(shard.starts, feeds))
        if kind is not Kind.FACTOR_BELIEFS:
            return Answer(result.totals, *result.watches[:1])
        labels = self.potentials.labels
        pairs, *higher = (counts.reshape(-1, labels, labels) for counts in result.counts[1:])
        return Answer(
            result.totals,
            result.watches[0],
            np.empty(0) if edges is None else result.watches[1][later],
            pairs + sum(triples.sum(axis=0) for triples in higher),
            *higher,
        )


class Graphs:
    """Programs in which every table is an input, so that one serves a structure at any weights."""

    def __init__(self, labels: int, kinds: int, options: Options) -> None:
        self._labels, self._kinds, self._options = labels, kinds, options
        self._runners: dict[tuple[Kind, int, bytes], tuple[Runner, int]] = {}
        self._held = 0

    def run(self, kind: Kind, shard: Corpus, tokens: np.ndarray, edges: np.ndarray) -> Answer:
        """Sequences of the same structure are the rows of one run."""
        groups: dict[tuple[int, bytes], list[int]] = {}
        spans = zip(np.diff(shard.starts).tolist(), pairwise(shard.edges.starts), strict=True)
        for number, (length, (first, stop)) in enumerate(spans):
            if length:
                groups.setdefault((length, shard.edges.ends[first:stop].tobytes()), []).append(
                    number
                )
        totals = np.zeros(len(shard.starts) - 1)
        found = np.zeros(len(tokens), np.int64) if kind is Kind.BEST else np.zeros_like(tokens)
        beliefs = np.zeros_like(edges if kind is Kind.FACTOR_BELIEFS else edges[:0])
        for (length, ends), members in groups.items():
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
        sizes, pairs = [self._labels] * length, np.frombuffer(ends, int).reshape(-1, 2).tolist()
        scopes = (*((token,) for token in range(length)), *map(tuple, pairs))
        tree = build_tree(sizes, scopes, find_order(sizes, scopes))
        program = lower(Skeleton(tree, scopes, varying=len(scopes)), Goal(kind))
        semiring = looped.semiring_for(kind)
        backend = choose_backend(
            self._options.backend,
            lambda backend: backend.seconds(program),
            lambda backend: backend.supports(program, semiring),
        )
        needed = backend.peak_bytes(program, [])
        what = f"a graph of {length} tokens, with a clique of {tree.width + 1},"
        spare = min(_SPARE_BYTES, looped.spare_bytes(needed, self._options, what))
        known = backend.prepare(program, semiring, [], Resources(1, spare)), program.choices
        if (held := self._held + needed + _BYTES_PER_STEP * len(program.steps)) <= KEPT_BYTES:
            self._runners[kind, length, ends], self._held = known, held
        return known
