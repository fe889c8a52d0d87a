"""The time and the real memory of queries under a memory limit, beside the same without one."""

from __future__ import annotations

import resource
from collections.abc import Callable
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import psutil

import jtree
from benchmarks import common

MB = 10**6

QUERIES: dict[str, Callable[..., Any]] = {
    "marginals": lambda compiled, **given: compiled.marginals(**given).to_numpy(),
    "log_partition": lambda compiled, **given: compiled.log_partition(**given),
    "mpe": lambda compiled, **given: compiled.mpe(**given).log_weight,
}


def ising(count: int, edges: list[tuple[int, int]]) -> jtree.MarkovNet:
    """Random couplings and fields."""
    generator, model = np.random.default_rng(0), jtree.MarkovNet()
    for spin in range(count):
        model.add_variable(spin, 2)
        model.add_factor([spin], generator.normal(0, 0.5) * np.array([-1, 1]), log=True)
    for edge in edges:
        model.add_factor(edge, generator.normal(0, 0.5) * np.array([[1, -1], [-1, 1]]), log=True)
    return model


def grid(side: int) -> jtree.MarkovNet:
    cells = np.arange(side**2).reshape(side, side)
    lines = [*cells.tolist(), *cells.T.tolist()]
    return ising(side**2, [edge for line in lines for edge in pairwise(line)])


def complete(count: int) -> jtree.MarkovNet:
    return ising(count, list(combinations(range(count), 2)))


def measure(model: jtree.MarkovNet, order: Any, query: str, limit: int | None) -> dict[str, Any]:
    """Run in a process of its own. Growth is counted from after the kernels are loaded."""
    jtree.warm_up()
    QUERIES[query](jtree.compile(grid(12), "native"))
    before = psutil.Process().memory_info().rss
    compiled = jtree.compile(model, order=order, max_memory=limit)
    ask = partial(QUERIES[query], compiled)
    answer = ask()
    # Each run has evidence of its own, so that none can use the work of the last.
    seconds = min(common.seconds(partial(ask, likelihood={0: [1, odds]})) for odds in (2, 3))
    growth = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {"answer": answer, "seconds": seconds, "growth": growth, "info": compiled.info}


def main() -> None:
    arguments = common.parser(__doc__).parse_args()
    rows = []
    for name, model, limits in [
        ("20 x 20 grid", grid(20), [512 * MB, 128 * MB, 64 * MB]),
        ("complete graph on 27", complete(27), [128 * MB, 16 * MB]),
    ]:
        order = common.isolated(lambda model=model: jtree.triangulate(model).order, 120)
        for query in QUERIES:
            runs = {
                limit: common.isolated(partial(measure, model, order, query, limit), 120)
                for limit in [None, *limits]
            }
            for limit, run in runs.items():
                np.testing.assert_allclose(run["answer"], runs[None]["answer"], rtol=1e-9)
                predicted = run["info"].peak_bytes / MB if query == "marginals" else None
                rows.append(
                    {
                        "model": name,
                        "query": query,
                        "limit_MB": limit and limit // MB,
                        "predicted_MB": predicted,
                        "growth_MB": run["growth"] / MB,
                        "time_seconds": run["seconds"],
                        "against_no_limit": run["seconds"] / runs[None]["seconds"],
                    }
                )
    common.report(rows, arguments.json)


if __name__ == "__main__":
    main()
