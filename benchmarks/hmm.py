"""HMMs beside hmmlearn, a filter's step beside numpy, and a dynamic net beside its unrolled form.

`queries`: posteriors and Viterbi, per step of one long sequence. `range`: posteriors of sequences
that leave float64's range, beside a mild one. `short`: 5,000 short sequences. `avx2`: the queries,
on code without AVX-512. `gaussian`: a fit of ten EM iterations from the same start, per iteration.
`vocabulary`: the same for 30,000 symbols, most of them unseen. `filter`: one update. `windows`: the
posteriors of 300 sliding windows in which sensors come and go, first on a new net and then again.
Each call includes the checking of its input, and hmmlearn runs with `implementation="scaling"`, its
faster form.
"""

from __future__ import annotations

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

import jtree
from benchmarks import common
from benchmarks.cliffs import AVX2
from jtree.runtime.starting import without_stand_ins

STATES = (4, 5, 8, 12, 16, 17, 32, 64, 128, 256)
SYMBOLS = 32
ITERATIONS = 10
RANGE_CASES = ("left to right", "full triangle", "one -800")
GAUSSIANS = [
    (3, 1, "diag", 3),
    (4, 3, "diag", 3),
    (4, 3, "full", 3),
    (8, 12, "full", 1),
    (3, 1, "diag", 60),
]
"""States, dimensions, the form of the covariances, and the spread of the means."""


timed = partial(common.median_seconds, budget=0.15)


def models(states: int, case: str = "") -> tuple[jtree.HMM, CategoricalHMM]:
    generator = np.random.default_rng(states)
    start, *transition = generator.dirichlet(np.ones(states), states + 1)
    emission = generator.dirichlet(np.ones(SYMBOLS), states)
    if case == "full triangle":
        weights = np.triu(generator.random((states, states))) + 10 * states * np.eye(states)
        start, transition = np.eye(states)[0], list(weights / weights.sum(axis=1, keepdims=True))
    if case == "left to right":
        start, stays = np.eye(states)[0], np.append(np.full(states - 1, 0.99), 1)
        transition = list(np.diag(stays) + np.diag(1 - stays[:-1], 1))
    peer = CategoricalHMM(states, n_features=SYMBOLS, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start, np.array(transition), emission
    return jtree.HMM(start, transition, emission), peer


def compare(states: int) -> dict[str, Any]:
    ours, peer = models(states)
    length = min(200_000, 10**8 // states**2)
    _, symbols = ours.sample(length, seed=0)
    column = symbols[:, None]

    np.testing.assert_allclose(ours.posteriors(symbols), peer.predict_proba(column), atol=1e-9)
    np.testing.assert_allclose(ours.viterbi(symbols).log_weight, peer.decode(column)[0], rtol=1e-9)

    row: dict[str, Any] = {"states": states, "steps": length}

    def time(name: str, mine: Callable[[], object], theirs: Callable[[], object]) -> None:
        seconds, peer_seconds = (common.median_seconds(call) / length for call in (mine, theirs))
        row[f"{name}_seconds"], row[f"hmmlearn_{name}_seconds"] = seconds, peer_seconds
        row[f"{name}_ratio"] = peer_seconds / seconds

    time("posteriors", lambda: ours.posteriors(symbols), lambda: peer.predict_proba(column))
    time("viterbi", lambda: ours.viterbi(symbols), lambda: peer.decode(column))
    return row


def out_of_range(states: int, case: str) -> dict[str, Any]:
    """hmmlearn has no call for log likelihoods, so it is timed on the symbols that they are for."""
    (mild, _), (ours, peer) = models(states), models(states, case)
    length = min(20_000, 10**8 // states**2)
    _, symbols = ours.sample(length, seed=0)
    given = usual = {"observations": symbols}
    if case != "one -800":
        expected = peer.predict_proba(symbols[:, None])
        np.testing.assert_allclose(ours.posteriors(symbols), expected, atol=1e-9)
    else:
        logs = np.log(ours.emission.T[symbols])
        given, usual = {"log_likelihoods": logs}, {"log_likelihoods": logs.copy()}
        logs[length // 2, 0] = -800
    seconds, mild_seconds, peer_seconds = (
        timed(call) / length
        for call in (
            lambda: ours.posteriors(**given),
            lambda: mild.posteriors(**usual),
            lambda: peer.predict_proba(symbols[:, None]),
        )
    )
    times = {"jtree_seconds": seconds, "times_mild": seconds / mild_seconds}
    beside = {"hmmlearn_seconds": peer_seconds, "ratio": peer_seconds / seconds}
    return {"case": case, "states": states, **times, **beside}


def short(query: str, peer_query: str, count: int = 5000) -> dict[str, Any]:
    (ours, peer), generator = models(8), np.random.default_rng(0)
    lengths = generator.integers(3, 15, count)
    symbols = generator.integers(SYMBOLS, size=lengths.sum())
    seconds = timed(lambda: getattr(ours, query)(symbols, lengths)) / count
    peer_seconds = timed(lambda: getattr(peer, peer_query)(symbols[:, None], lengths)) / count
    times = {"jtree_seconds": seconds, "hmmlearn_seconds": peer_seconds}
    return {"query": query, **times, "ratio": peer_seconds / seconds}


def query_seconds(sizes: list[int]) -> list[list[float]]:
    """For each number of states, the times of posteriors and of Viterbi."""
    without_stand_ins()
    times = []
    for states in sizes:
        hmm = models(states)[0]
        _, symbols = hmm.sample(min(20_000, 10**8 // states**2), seed=0)
        times.append([timed(partial(query, symbols)) for query in (hmm.posteriors, hmm.viterbi)])
    return times


def avx2(sizes: list[int]) -> list[dict[str, Any]]:
    script = f"from benchmarks.hmm import query_seconds; print(query_seconds({list(sizes)}))"
    own, narrow = (
        json.loads(subprocess.check_output([sys.executable, "-c", script], env=os.environ | more))
        for more in ({}, AVX2)
    )
    return [
        {"states": states, "posteriors_times": posteriors, "viterbi_times": viterbi}
        for states, (posteriors, viterbi) in zip(
            sizes, np.divide(narrow, own).tolist(), strict=True
        )
    ]


def gaussian(steps: int, states: int, size: int, form: str, spread: float) -> dict[str, Any]:
    generator = np.random.default_rng(states)
    start, transition = np.ones(states) / states, 0.9 * np.eye(states) + 0.1 / states
    means = spread * generator.normal(size=(states, size))
    variances = np.tile(np.eye(size), (states, 1, 1)) if form == "full" else np.ones_like(means)
    _, values = jtree.HMM(start, transition, jtree.Gaussian(means, variances)).sample(steps, seed=0)
    means = means + generator.normal(size=means.shape) / 2

    def ours() -> Any:
        guess = jtree.HMM(start, transition, jtree.Gaussian(means, 2 * variances))
        return guess.fit(values, max_iter=ITERATIONS, tol=0).model

    def theirs() -> Any:
        peer = GaussianHMM(states, form, covars_prior=0, init_params="", n_iter=ITERATIONS)
        peer.set_params(implementation="scaling")
        peer.monitor_.tol = -np.inf
        peer.startprob_, peer.transmat_ = start, transition
        peer.means_, peer.covars_ = means, 2 * variances
        return peer.fit(values)

    np.testing.assert_allclose(ours().emission.means, theirs().means_, atol=1e-6)
    seconds, peer_seconds = (common.median_seconds(call) / ITERATIONS for call in (ours, theirs))
    row = {"steps": steps, "states": states, "dimensions": size, "form": form, "spread": spread}
    return row | {
        "jtree_seconds": seconds,
        "hmmlearn_seconds": peer_seconds,
        "ratio": peer_seconds / seconds,
    }


def vocabulary(symbols: int = 30_000, steps: int = 5000, states: int = 8) -> dict[str, Any]:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # It warns of so many parameters.
    generator = np.random.default_rng(0)
    start, *transition = generator.dirichlet(np.ones(states), states + 1)
    emission = generator.dirichlet(np.ones(symbols), states)
    seen = generator.integers(symbols, size=(steps, 1))

    def ours() -> Any:
        return jtree.HMM(start, transition, emission).fit(seen, max_iter=ITERATIONS, tol=0).model

    def theirs() -> Any:
        peer = CategoricalHMM(states, n_features=symbols, init_params="", n_iter=ITERATIONS)
        peer.set_params(implementation="scaling")
        peer.monitor_.tol = -np.inf
        peer.startprob_, peer.transmat_, peer.emissionprob_ = start, np.array(transition), emission
        return peer.fit(seen)

    np.testing.assert_allclose(ours().emission, theirs().emissionprob_, atol=1e-9)
    seconds, peer_seconds = (common.median_seconds(call) / ITERATIONS for call in (ours, theirs))
    times = {"jtree_seconds": seconds, "hmmlearn_seconds": peer_seconds}
    return {"symbols": symbols, "steps": steps, **times, "ratio": peer_seconds / seconds}


def filter_step(states: int) -> dict[str, Any]:
    generator = np.random.default_rng(states)
    start, *rows = generator.dirichlet(np.ones(states), states + 1)
    hmm = jtree.HMM(start, rows, generator.dirichlet(np.ones(SYMBOLS), states))
    symbols = generator.integers(SYMBOLS, size=2000).tolist()
    transition, by_symbol = hmm.transition, np.ascontiguousarray(hmm.emission.T)

    def ours() -> Any:
        live = hmm.filter()
        for symbol in symbols:
            belief = live.update(symbol)
        return belief

    def theirs() -> Any:
        belief = start
        for symbol in symbols:
            belief = (belief @ transition) * by_symbol[symbol]
            belief /= belief.sum()
        return belief

    np.testing.assert_allclose(ours(), theirs())
    seconds, peer_seconds = (common.median_seconds(call) / len(symbols) for call in (ours, theirs))
    times = {"jtree_seconds": seconds, "numpy_seconds": peer_seconds}
    return {"states": states, **times, "times_numpy": seconds / peer_seconds}


def windows(sensors: int = 8, width: int = 10, count: int = 300) -> dict[str, Any]:
    generator, net = np.random.default_rng(0), jtree.DynamicBayesNet()
    net.add_variable("state", 4)
    net.add_initial_cpt("state")
    net.add_cpt("state", generator.dirichlet(np.ones(4), 4), previous="state")
    columns = {}
    for name in map("sensor {}".format, range(sensors)):
        net.add_variable(name, 3)
        net.add_cpt(name, generator.dirichlet(np.ones(3), 4), parents="state")
        columns[name] = generator.choice(
            [0, 1, 2, None], count + width, p=[0.3] * 3 + [0.1]
        ).tolist()
    parts = [{n: c[first : first + width] for n, c in columns.items()} for first in range(count)]
    unrolled, asked = jtree.compile(net.unroll(width)), [f"state[{t}]" for t in range(width)]

    def ours() -> Any:
        return [net.posteriors(part, "state")["state"] for part in parts]

    def theirs() -> Any:
        each = ({f"{n}[{t}]": s for n, c in p.items() for t, s in enumerate(c)} for p in parts)
        return [unrolled.marginals(asked, evidence).to_numpy() for evidence in each]

    peer_seconds, first = common.median_seconds(theirs), common.seconds(ours)
    np.testing.assert_allclose(np.ravel(ours()), np.ravel(theirs()))
    times = {"first_seconds": first, "again_seconds": common.median_seconds(ours)}
    return {"sensors": sensors, "windows": count, **times, "unrolled_seconds": peer_seconds}


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("states", type=int, nargs="*", default=STATES)
    parts = {
        "queries": lambda: [compare(states) for states in arguments.states],
        "range": lambda: [out_of_range(n, case) for case in RANGE_CASES for n in arguments.states],
        "short": lambda: [short("posteriors", "predict_proba"), short("viterbi", "decode")],
        "avx2": lambda: avx2(arguments.states),
        "gaussian": lambda: [gaussian(n, *case) for n in (500, 50_000) for case in GAUSSIANS],
        "vocabulary": lambda: [vocabulary()],
        "filter": lambda: [filter_step(states) for states in (2, 8, 64)],
        "windows": lambda: [windows(), windows(sensors=40)],
    }
    options.add_argument("--only", choices=parts)
    arguments = options.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        path = arguments.json
        common.report(parts[name](), path and (path if name == "queries" else path.with_stem(name)))
        print()


if __name__ == "__main__":
    main()
