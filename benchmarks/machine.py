"""How the slowest networks use the machine: two threads against one, and the floor.

The floor is the larger of operations over the peak rate, and bytes over the memory bandwidth. Both
rates are measured here, on one thread: by a matrix product, and by a copy too large for any cache.
The bytes count each table as written once and read at each use. No evidence is given.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import jtree
from benchmarks import common
from jtree.runtime.solvers.solver import MARGINALS

SLOWEST = ["munin1", "link", "barley", "munin4", "diabetes"]


def peak_rates() -> tuple[float, float]:
    """Multiply-adds a second, and bytes read or written a second."""
    square, source, target = np.ones((1500, 1500)), np.ones(2**26), np.ones(2**26)
    with threadpool_limits(1):
        operations = len(square) ** 3 / common.median_seconds(lambda: square @ square)
    return operations, 2 * source.nbytes / common.median_seconds(lambda: np.copyto(target, source))


def measure(name: str, model: jtree.BayesNet, rates: tuple[float, float]) -> dict[str, Any]:
    alone = jtree.compile(model, threads=1)
    shared = jtree.compile(model, order=alone.clique_tree.order, threads=2)
    one, two = (common.median_seconds(each.marginals, budget=1.5) for each in (alone, shared))
    program = alone.solver.engine.plan(MARGINALS).program
    moved = 8 * sum(program.entries[table] for step in program.steps for table in step[:3])
    floor = max(program.operations / rates[0], moved / rates[1])
    return {
        "network": name,
        "tree entries": alone.info.table_entries,
        "one thread_seconds": one,
        "two threads_seconds": two,
        "speed-up": one / two,
        "floor_seconds": floor,
        "one thread over floor": one / floor,
    }


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("networks", nargs="*", default=SLOWEST)
    arguments = options.parse_args()
    rates, paths = peak_rates(), common.networks(arguments.networks)
    common.report(
        [measure(n, jtree.load(path), rates) for n, path in paths.items()], arguments.json
    )
    print(f"\npeak {rates[0] / 1e9:.3g} G multiply-adds/s, bandwidth {rates[1] / 1e9:.3g} GB/s")


if __name__ == "__main__":
    main()
