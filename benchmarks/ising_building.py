"""From the fields and couplings of an Ising or QUBO strip to its answer, beside dwave-samplers.

Both sides build their model from the same dictionaries, and find their own elimination order.
jtree is timed with `from_ising` or `from_qubo`, and with a loop of `add_factor`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import TreeDecompositionSampler, TreeDecompositionSolver

import jtree
from benchmarks import common

SHAPES = [(2, 200), (4, 100), (8, 100), (12, 50), (16, 30)]

Terms = dict[Any, float]


def strip(width: int, length: int) -> tuple[Terms, Terms]:
    generator = np.random.default_rng(width)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(length, width))
    fields = {node: generator.normal() for node in grid}
    return fields, {edge: generator.normal() for edge in grid.edges}


def one_by_one(values: list[int], fields: Terms, couplings: Terms) -> jtree.MarkovNet:
    model, linear, quadratic = jtree.MarkovNet(), np.array(values, float), np.outer(values, values)
    for node, field in fields.items():
        model.add_variable(node, values)
        model.add_factor([node], -field * linear, log=True)
    for edge, coupling in couplings.items():
        model.add_factor(edge, -coupling * quadratic, log=True)
    return model


def ours(job: str, build: Callable[[], jtree.MarkovNet]) -> float:
    compiled = jtree.compile(build())
    return compiled.marginals()[0][1] if job == "marginals" else -compiled.mpe().log_weight


def theirs(job: str, build: Callable[[], dimod.BinaryQuadraticModel]) -> float:
    if job == "marginals":
        return TreeDecompositionSampler().sample(build()).info["variable_marginals"][0]
    return TreeDecompositionSolver().sample(build()).first.energy


def compare(form: str, width: int, length: int, job: str, timeout: float) -> dict[str, Any]:
    fields, couplings = strip(width, length)
    matrix = {(node, node): field for node, field in fields.items()} | couplings
    terms, values = ((fields, couplings), [-1, 1]) if form == "ising" else ((matrix,), [0, 1])
    their_build, our_build = (
        partial(getattr(owner, f"from_{form}"), *terms)
        for owner in (dimod.BinaryQuadraticModel, jtree.MarkovNet)
    )

    def time_theirs() -> tuple[float, float]:
        answers: list[float] = []
        times = common.each_seconds(
            lambda _: answers.append(theirs(job, their_build)), range(99), 0.3, 1
        )
        return float(np.median(times)), answers[0]

    peer, answer = common.isolated(time_theirs, timeout) or (None, None)
    row = {"form": form, "strip": f"{width} x {length}", "job": job, "dwave_seconds": peer}
    builds = {"at once": our_build, "loop": partial(one_by_one, values, fields, couplings)}
    for name, build in builds.items():
        if answer is not None:
            np.testing.assert_allclose(ours(job, build), answer)
        seconds = common.median_seconds(partial(ours, job, build), 0.3)
        row |= {f"{name}_seconds": seconds, f"{name} ratio": common.ratio(peer, seconds)}
    return row


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--timeout", type=float, default=10, help="for the peer, in seconds")
    options.add_argument("--widest", type=int, default=16, help="the widest strip")
    arguments = options.parse_args()
    jtree.warm_up()
    shapes = [shape for shape in SHAPES if shape[0] <= arguments.widest]
    jobs = product(("ising", "qubo"), shapes, ("marginals", "MPE"))
    rows = [compare(form, *shape, job, arguments.timeout) for form, shape, job in jobs]
    common.report(rows, arguments.json)


if __name__ == "__main__":
    main()
