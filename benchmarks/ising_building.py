"""From the fields and couplings of an Ising strip to its first answer, beside dwave-samplers.

Both sides build their model from the same dictionaries, and find their own elimination order.
jtree is timed with `from_ising`, and with a loop of `add_factor`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import TreeDecompositionSampler, TreeDecompositionSolver

import jtree
from benchmarks import common

SHAPES = [(2, 200), (4, 100), (8, 100), (12, 50), (16, 30)]
SPINS = np.array([-1.0, 1.0])

Terms = dict[Any, float]


def strip(width: int, length: int) -> tuple[Terms, Terms]:
    generator = np.random.default_rng(width)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(length, width))
    fields = {node: generator.normal() for node in grid}
    return fields, {edge: generator.normal() for edge in grid.edges}


def one_by_one(fields: Terms, couplings: Terms) -> jtree.MarkovNet:
    model, agreement = jtree.MarkovNet(), np.outer(SPINS, SPINS)
    for node, field in fields.items():
        model.add_variable(node, [-1, 1])
        model.add_factor([node], -field * SPINS, log=True)
    for edge, coupling in couplings.items():
        model.add_factor(edge, -coupling * agreement, log=True)
    return model


def ours(job: str, build: Any, terms: tuple[Terms, Terms]) -> float:
    compiled = jtree.compile(build(*terms))
    return compiled.marginals()[0][1] if job == "marginals" else -compiled.mpe().log_weight


def theirs(job: str, terms: tuple[Terms, Terms]) -> float:
    energy = dimod.BinaryQuadraticModel.from_ising(*terms)
    if job == "marginals":
        return TreeDecompositionSampler().sample(energy).info["variable_marginals"][0]
    return TreeDecompositionSolver().sample(energy).first.energy


def compare(width: int, length: int, job: str, timeout: float) -> dict[str, Any]:
    terms = strip(width, length)

    def time_theirs() -> tuple[float, float]:
        answers: list[float] = []
        times = common.each_seconds(lambda _: answers.append(theirs(job, terms)), range(99), 0.3, 1)
        return float(np.median(times)), answers[0]

    peer, answer = common.isolated(time_theirs, timeout) or (None, None)
    row = {"strip": f"{width} x {length}", "job": job, "dwave_seconds": peer}
    for name, build in (("from ising", jtree.MarkovNet.from_ising), ("loop", one_by_one)):
        if answer is not None:
            np.testing.assert_allclose(ours(job, build, terms), answer)
        seconds = common.median_seconds(partial(ours, job, build, terms), 0.3)
        row |= {f"{name}_seconds": seconds, f"{name} ratio": common.ratio(peer, seconds)}
    return row


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--timeout", type=float, default=10, help="for the peer, in seconds")
    arguments = options.parse_args()
    jobs = [(*shape, job) for shape in SHAPES for job in ("marginals", "MPE")]
    common.report([compare(*job, arguments.timeout) for job in jobs], arguments.json)


if __name__ == "__main__":
    main()
