"""One round of `benchmarks.compare`: prints the best time of each job as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import cycle
from typing import Any

import jtree
from benchmarks import common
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


if __name__ == "__main__":
    if hasattr(jtree, "warm_up"):  # The commit that is measured may be older than this file.
        jtree.warm_up()
    print(json.dumps({job: t for case in STANDARD + WIDE for job, t in times(case).items()}))
