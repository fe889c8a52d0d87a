"""Structure learning: against k-MAX at width 5, against pyAgrum's hill climbing, and on many rows.

Every BIC is counted again here from the arcs. Both tools start from the same DataFrame. jtree's
time includes fitting the tables; pyAgrum's is that of its `BNLearner` and `learnDAG`.
"""

from __future__ import annotations

import resource
from collections.abc import Iterable
from functools import partial
from math import log, prod
from typing import Any

import numpy as np
import pandas as pd

import jtree
from benchmarks import common

K_MAX = {"plants": -247_957, "baudio": -626_521, "jester": -498_142}
"""Published by Scanagatta, Corani, Zaffalon, Yoo and Kang (2018), for width 5."""

WIDTH, ROWS, MAX_VARIABLES, COLUMNS = 5, 20_000, 250, 100


def bic(df: pd.DataFrame, arcs: Iterable[tuple[Any, Any]]) -> float:
    arcs, total = list(arcs), 0.0
    for child in df:
        parents = [parent for parent, other in arcs if other == child]
        counts = df.groupby([*parents, child], observed=True).size()
        rows = counts.groupby(parents, observed=True).transform("sum") if parents else len(df)
        free = (df[child].nunique() - 1) * prod(df[parent].nunique() for parent in parents)
        total += (counts * np.log(counts / rows)).sum() - log(len(df)) / 2 * free
    return float(total)


def bounded(name: str, effort: float) -> dict[str, Any]:
    df = pd.read_csv(common.data("binary-tables", f"{name}.train.data.gz"), header=None)
    df = df.add_prefix("v")  # pandas would take a numbered column for a level of an index.
    found: list[Any] = []
    seconds = common.seconds(lambda: found.append(jtree.learn_structure(df, WIDTH, effort).model))
    score = round(bic(df, found[0].to_networkx().edges))
    return {
        "table": name,
        "width": jtree.compile(found[0]).info.width,
        "jtree_seconds": seconds,
        "BIC": score,
        "k-MAX": K_MAX[name],
        "lead": score - K_MAX[name],
    }


def hill_climbing(df: pd.DataFrame) -> tuple[float, float, list[tuple[str, str]]]:
    """The time in all and that of the search alone, and the arcs."""
    import pyagrum

    learners, graphs, times = [], [], []
    while len(times) < 5 and sum(total for total, _ in times) < 2:
        reading = common.seconds(lambda: learners.append(pyagrum.BNLearner(df, ["?"], False)))
        learners[-1].useGreedyHillClimbing().useScoreBIC().useNoPrior()
        search = common.seconds(lambda: graphs.append(learners[-1].learnDAG()))
        times.append((reading + search, search))
    name = learners[-1].nameFromId
    return *sorted(times)[len(times) // 2], [(name(a), name(b)) for a, b in graphs[-1].arcs()]


def unbounded(name: str, net: jtree.BayesNet, timeout: float) -> dict[str, Any]:
    df = jtree.compile(net).sample(ROWS, seed=0).astype(str)
    seconds = common.median_seconds(lambda: jtree.learn_structure(df), least=1)
    score = bic(df, jtree.learn_structure(df).model.to_networkx().edges)
    row = {"network": name, "jtree_seconds": seconds, "pyAgrum_seconds": None}
    if answer := common.isolated(partial(hill_climbing, df), timeout):
        total, search, arcs = answer
        row |= {"pyAgrum_seconds": total, "its_search_seconds": search, "ratio": total / seconds}
        row["BIC_lead"] = round(score - bic(df, arcs))
    return row


def many_rows(rows: int, empty: float) -> dict[str, Any]:
    """Columns of four states, each of which mostly follows two earlier ones."""
    generator = np.random.default_rng(0)
    columns = generator.integers(4, size=(COLUMNS, rows), dtype=np.int8)
    for child in range(2, COLUMNS):
        first, second = generator.choice(child, 2, replace=False)
        follows = generator.integers(4, size=(4, 4), dtype=np.int8)[columns[first], columns[second]]
        np.copyto(columns[child], follows, where=generator.random(rows) < 0.6)
    df = pd.DataFrame(columns.T, copy=False)
    df = df.mask(generator.random(df.shape) < empty) if empty else df
    jtree.learn_structure(df.head(5000 if empty else 100))  # It loads the kernels.
    seconds = common.seconds(lambda: jtree.learn_structure(df))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
    times = {"jtree_seconds": seconds, "row_seconds": seconds / rows}
    return {"rows": rows, "empty": empty, **times, "peak_MB": peak}


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--only", choices=["width", "pyagrum", "rows"])
    options.add_argument("--effort", type=float, default=60, help="for each table at width 5")
    options.add_argument("--timeout", type=float, default=120, help="for pyAgrum on each network")
    options.add_argument("names", nargs="*", help="tables or networks, for the part in --only")
    arguments = options.parse_args()

    def report(part: str, rows: list[dict[str, Any]]) -> None:
        common.report(rows, arguments.json and arguments.json.with_suffix(f".{part}.json"))

    if arguments.only in (None, "rows"):
        sizes = (10**4, 0), (10**5, 0), (10**6, 0), (50_000, 0.05)
        report("rows", [common.isolated(partial(many_rows, *size), 600) for size in sizes])
    if arguments.only in (None, "width"):
        report("width", [bounded(name, arguments.effort) for name in arguments.names or K_MAX])
    if arguments.only in (None, "pyagrum"):
        nets = ((name, jtree.load(path)) for name, path in common.networks(arguments.names).items())
        small = ((name, net) for name, net in nets if len(net.variables) <= MAX_VARIABLES)
        report("pyagrum", [unbounded(name, net, arguments.timeout) for name, net in small])


if __name__ == "__main__":
    main()
