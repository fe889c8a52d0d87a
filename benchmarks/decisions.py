"""Influence diagrams, from a built model to its strategy, beside pyAgrum's LIMID inference.

pyAgrum's strategy is not always the best, so jtree's is only required to be no worse. It is told
to forget nothing, except where the state is seen: there that would only slow it.
"""

from __future__ import annotations

import tracemalloc
from functools import partial
from typing import Any

import numpy as np

import jtree
from benchmarks import common

WORTH_COMPARING = 0.01
"""Seconds that the peer must take for a diagram to count."""


def maintenance(stages: int, states: int, seen: bool = True) -> jtree.InfluenceDiagram:
    """A machine wears, and may be repaired. Unless its state is `seen`, only a sensor is."""
    generator, diagram = np.random.default_rng(0), jtree.InfluenceDiagram()
    wear, sensor = (
        generator.dirichlet([1] * states, (states, 2)),
        generator.dirichlet([1, 1], states),
    )
    reward, before = generator.normal(size=(states, 2)), []
    for stage in range(stages):
        state, reading, action = f"state{stage}", f"reading{stage}", f"action{stage}"
        diagram.add_variable(state, states)
        diagram.add_cpt(state, wear if before else None, before)
        if not seen:
            diagram.add_variable(reading, 2)
            diagram.add_cpt(reading, sensor, [state])
        diagram.add_decision(action, 2, [state if seen else reading])
        diagram.add_utility(f"reward{stage}", reward, before := [state, action])
    return diagram


def layered(variables: int, seed: int) -> jtree.InfluenceDiagram:
    """Each node has three parents among the eight before it. Four nodes are decisions."""
    generator, diagram, last = np.random.default_rng(seed), jtree.InfluenceDiagram(), []
    for number in range(variables):
        name, near = f"v{number}", [f"v{n}" for n in range(max(0, number - 8), number)]
        parents = generator.permutation(near)[:3].tolist()
        if number % (variables // 4) == 3:
            diagram.add_decision(name, 3, list(dict.fromkeys(parents[:1] + last)))
            last = [name]
        else:
            diagram.add_variable(name, 3)
            diagram.add_cpt(name, generator.dirichlet([1] * 3, [3] * len(parents)), parents)
        if number % 5 == 4:
            diagram.add_utility(f"u{number}", generator.normal(size=(3, 3)), [name, near[-2]])
    return diagram


def peer(diagram: jtree.InfluenceDiagram, recall: bool) -> tuple[float, float]:
    """pyAgrum's seconds and expected utility."""
    import pyagrum

    theirs = pyagrum.InfluenceDiagram()
    for name, states in diagram.variables.items():
        add = theirs.addDecisionNode if name in diagram.decisions else theirs.addChanceNode
        add(pyagrum.RangeVariable(name, "", 0, len(states) - 1))
    for name in diagram.utilities:
        theirs.addUtilityNode(pyagrum.LabelizedVariable(name, "", 1))
    for name in [*diagram.variables, *diagram.utilities]:
        for parent in reversed(diagram.parents(name)):
            theirs.addArc(parent, name)
        if name in diagram.utilities:
            theirs.utility(name).fillWith(diagram.utility(name).values.ravel().tolist())
        elif name not in diagram.decisions:
            theirs.cpt(name).fillWith(diagram.cpt(name).values.ravel().tolist())
    values = []

    def solve() -> None:
        inference = pyagrum.ShaferShenoyLIMIDInference(theirs)
        if recall:
            inference.addNoForgettingAssumption(list(diagram.decisions))
        inference.makeInference()
        values.append(inference.MEU()["mean"])

    return float(np.median(common.each_seconds(lambda _: solve(), range(9), 1, 1))), values[0]


def compare(
    name: str, diagram: jtree.InfluenceDiagram, recall: bool, timeout: float
) -> dict[str, Any]:
    ours = common.median_seconds(partial(jtree.solve, diagram))
    theirs, value = common.isolated(partial(peer, diagram, recall), timeout) or (None, -np.inf)
    assert jtree.solve(diagram).expected_utility >= value - 1e-6
    times = {"jtree_seconds": ours, "pyAgrum_seconds": theirs}
    return {"diagram": name, **times, "ratio": common.ratio(theirs, ours)}


def growth(stages: int) -> dict[str, Any]:
    solve = partial(jtree.solve, maintenance(stages, 5))
    seconds = common.median_seconds(solve)
    tracemalloc.start()
    solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"stages": stages, "jtree_seconds": seconds, "peak MB": peak / 1e6}


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--timeout", type=float, default=15, help="for the peer, in seconds")
    arguments = options.parse_args()
    diagrams = {
        **{
            f"{n} stages of {k} seen states": maintenance(n, k)
            for n, k in [(60, 5), (60, 100), (300, 5), (1000, 5)]
        },
        **{f"{n} stages of 4 hidden states": maintenance(n, 4, seen=False) for n in (6, 8, 10)},
        **{f"{n} layered variables": layered(n, seed) for seed, n in enumerate([20, 40, 80, 160])},
    }
    rows = [
        compare(name, diagram, "seen" not in name, arguments.timeout)
        for name, diagram in diagrams.items()
    ]
    common.report(rows, arguments.json)
    counted = [r["ratio"] for r in rows if (r["pyAgrum_seconds"] or 0) >= WORTH_COMPARING]
    print(f"\nwhere pyAgrum takes 10 ms: geometric mean {common.geometric_mean(counted):.3g}\n")
    common.report([growth(stages) for stages in (100, 1000)])


if __name__ == "__main__":
    main()
