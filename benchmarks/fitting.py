"""The time of an EM iteration against pyAgrum and on a diagnosis net, and of noisy maxima.

EM runs on 2,000 rows with a fifth of the cells missing. Both tools start from the same tables, and
their tables after one iteration are compared. jtree's time includes encoding the rows and
compiling; pyAgrum's is what a second iteration adds to the first.
"""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyagrum

import jtree
from benchmarks import common
from benchmarks.diagnosis_models import case, diagnosis_net
from benchmarks.pyagrum_queries import to_pyagrum

ROWS, MISSING = 2000, 0.2
ITERATIONS = 20
PEER_TIMEOUT = 90
PARENTS = 200


def peer_em(net: jtree.BayesNet, cases: Any, iterations: int) -> tuple[float, dict[str, Any]]:
    """The time of a fit, without reading the file, and the fitted tables."""
    start = to_pyagrum(net)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.csv")
        cases.to_csv(path, index=False, na_rep="?")
        learner = pyagrum.BNLearner(str(path), start, ["?"])
    learner.useSmoothingPrior(1.0)
    learner.useEMWithDiffCriterion(1e-12, 0.0)
    learner.EMsetMaxIter(iterations)
    fitted: list[Any] = []
    seconds = common.seconds(lambda: fitted.append(learner.learnParameters(start)))
    tables = {}
    for name in net.variables:
        table = fitted[0].cpt(name).reorganize([name, *reversed(net.parents(name))])
        tables[name] = table.toarray().copy()
    assert learner.EMnbrIterations() == iterations
    return seconds, tables


def laplace_step(net: jtree.BayesNet, cases: Any) -> dict[Any, np.ndarray]:
    """One iteration under pyAgrum's prior, which adds one to every expected count."""
    net = net.copy()
    for name in net.variables:
        net.metadata[name]["experience"] = 0
    fitted, tables = jtree.fit(net, cases, max_iter=1).model, {}
    for name in net.variables:
        rows = np.expand_dims(fitted.metadata[name]["experience"], -1)
        counts = 1 + rows * fitted.cpt(name).values
        tables[name] = counts / counts.sum(axis=-1, keepdims=True)
    return tables


def em(name: str, path: Path) -> dict[str, Any]:
    net = jtree.load(path)
    cases = jtree.compile(net).sample(ROWS, seed=0)
    cases = cases.mask(np.random.default_rng(1).random(cases.shape) < MISSING)
    for child in net.variables:  # A fit would keep the net's zeros, and pyAgrum's does not.
        net.add_cpt(child, parents=net.parents(child))
    # pyAgrum stops once the likelihood falls, which smoothing makes it do near the true tables.
    net = jtree.fit(net, cases, max_iter=1, random_start=True).model
    ours = common.median_seconds(lambda: jtree.fit(net, cases, max_iter=ITERATIONS, tol=0))
    row = {"network": name, "jtree_seconds": ours / ITERATIONS, "pyAgrum_seconds": None}
    answers = common.isolated(lambda: [peer_em(net, cases, n) for n in (1, 2)], PEER_TIMEOUT)
    if answers is not None:
        (one, tables), (two, _) = answers
        seconds = two - one
        smoothed = laplace_step(net, cases)
        row |= {"pyAgrum_seconds": seconds, "ratio": seconds * ITERATIONS / ours}
        row["largest_difference"] = max(
            float(np.abs(smoothed[child] - table).max()) for child, table in tables.items()
        )
    return row


def diagnosis() -> list[dict[str, Any]]:
    """500 cases of 100 diseases and 300 noisy-OR findings. The first iteration plans."""
    net, rows = diagnosis_net(100, 300, (5, 20)), []
    whole = jtree.compile(net).sample(500, seed=0)
    tables = {
        "complete": whole,
        "a tenth missing": whole.mask(np.random.default_rng(1).random(whole.shape) < 0.1),
        "8 positive and 50 negative findings": pd.DataFrame(
            [case(net, 8, 50, seed) for seed in range(len(whole))]
        ),
    }
    for name, cases in tables.items():
        one, more = (
            common.median_seconds(partial(jtree.fit, net, cases, max_iter=count, tol=0), least=1)
            for count in (1, 1 + ITERATIONS)
        )
        rows.append(
            {"cases": name, "first_seconds": one, "each_seconds": (more - one) / ITERATIONS}
        )
    return rows


def maxima(
    priors: tuple[float, float], links: tuple[float, float], children: int
) -> dict[str, Any]:
    """Every child is present, and has all the parents."""
    random, net = np.random.default_rng(0), jtree.BayesNet()
    causes = [f"cause {index}" for index in range(PARENTS)]
    for cause, prior in zip(causes, random.uniform(*priors, PARENTS), strict=True):
        net.add_variable(cause, 2)
        net.add_cpt(cause, [1 - prior, prior])
    present = {f"effect {index}": 1 for index in range(children)}
    for effect in present:
        net.add_variable(effect, 2)
        strengths = dict(zip(causes, random.uniform(*links, PARENTS), strict=True))
        net.add_noisy_or(effect, strengths, leak=0.001)
    compiled = jtree.compile(net)
    best = compiled.mpe(present)
    assert abs(best.log_weight - compiled.log_partition(best.assignment)) < 1e-9
    return {
        "network": f"noisy-OR x{children}, priors {priors}, links {links}",
        "marginals_seconds": common.median_seconds(lambda: compiled.marginals(None, present)),
        "mpe_seconds": common.median_seconds(lambda: compiled.mpe(present)),
        "top_10_seconds": common.median_seconds(lambda: compiled.top_k(10, present)),
        "max_marginals_seconds": common.seconds(lambda: compiled.max_marginals(None, present)),
    }


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("networks", nargs="*", default=["alarm"])
    arguments = parser.parse_args()
    fits = [em(name, path) for name, path in common.networks(arguments.networks).items()]
    common.report(fits, arguments.json)
    print()
    common.report(diagnosis(), arguments.json and arguments.json.with_stem("diagnosis"))
    print()
    regimes = [((1e-4, 0.02), (0.3, 0.99)), ((0.4, 0.5), (0.001, 0.02))]
    searches = [maxima(*regime, children) for children in (1, 3) for regime in regimes]
    common.report(searches, arguments.json and arguments.json.with_stem("noisy"))


if __name__ == "__main__":
    main()
