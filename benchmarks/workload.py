"""One round of `benchmarks.compare`: prints the best time of each job as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import cycle
from typing import Any

import jtree
from benchmarks import common
from benchmarks.diagnosis_models import case as diagnosis_case
from benchmarks.diagnosis_models import diagnosis_net
from benchmarks.generators import STANDARD, Case, evidence, grid_strip, pedigree

WIDE = [Case(grid_strip, 20, 12, 2), Case(pedigree, 12, 4, 3)]
"""Cases with tables so large that arithmetic outweighs the overhead."""


def times(case: Case) -> dict[str, float]:
    model = case.model()
    findings = [evidence(model, seed) for seed in range(3)]
    compiled = jtree.compile(model)
    jobs: dict[str, Callable[[Any], object]] = {
        "first answer": lambda found: jtree.compile(model).marginals(evidence=found),
        "marginals": lambda found: compiled.marginals(evidence=found),
        "mpe": lambda found: compiled.mpe(evidence=found),
    }
    return {
        f"{case.name}: {name}": min(common.each_seconds(job, cycle(findings), 0.05, 3))
        for name, job in jobs.items()
    }


def diagnosis_times() -> dict[str, float]:
    """The large diagnosis net. Every case is new, so that each is planned."""
    net, diseases = diagnosis_net(), [f"d{index}" for index in range(600)]
    found = {"diagnosis net: compile": common.seconds(lambda: jtree.compile(net))}
    compiled = jtree.compile(net)
    for positive in (10, 20):
        cases = [diagnosis_case(net, positive, 50, seed) for seed in range(3)]
        times = common.each_seconds(lambda case: compiled.marginals(diseases, case), cases)
        found[f"diagnosis net: {positive} positive findings"] = sum(times)
    return found


if __name__ == "__main__":
    if hasattr(jtree, "warm_up"):  # The commit that is measured may be older than this file.
        jtree.warm_up()
    jobs = {job: t for case in STANDARD + WIDE for job, t in times(case).items()}
    if hasattr(jtree.BayesNet, "add_gate"):  # Older commits refuse the net.
        jobs |= diagnosis_times()
    print(json.dumps(jobs))
