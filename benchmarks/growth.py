"""Time and peak memory from building a model to answering, at 10,000 and 100,000 variables.

Ten times the variables may cost at most 15 times as much. Times are processor times.
"""

from __future__ import annotations

import ctypes
import math
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jtree
from benchmarks import common
from benchmarks.generators import Case, chain, evidence, ladder, star

ALLOWED_RATIO = 15

SHAPES: dict[str, Callable[[int], Case]] = {
    "chain": lambda variables: Case(chain, variables, 1, 2),
    "ladder": lambda variables: Case(ladder, variables // 2, 1, 2),
    "star": lambda variables: Case(star, variables, 1, 2),
}


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure(case: Case) -> dict[str, float]:
    """The cost of each stage. Call it in a new process, whose peak is still its size."""
    figures: dict[str, float] = {}

    def timed(stage: str, call: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = call()
        figures[f"{stage}_seconds"] = time.process_time() - start
        return result

    before = peak_megabytes()
    model = timed("build", case.model)
    findings = evidence(model)
    compiled = timed("compile", lambda: jtree.compile(model))
    marginals = timed("first_marginals", lambda: compiled.marginals(evidence=findings))
    figures["first_answer_MB"] = peak_megabytes() - before
    timed("next_marginals", lambda: compiled.marginals(evidence=findings))
    timed("first_mpe", lambda: compiled.mpe(evidence=findings))
    posteriors = timed("to_dict", marginals.to_dict)
    total = sum(figure for name, figure in figures.items() if name.endswith("_seconds"))
    figures |= {"total_seconds": total, "peak_MB": peak_megabytes() - before}

    # Bayes' rule ties a posterior to two totals, which come from a different program.
    name = next(name for name in reversed(posteriors) if name not in findings)
    joint = compiled.log_partition({**findings, name: 0}) - compiled.log_partition(findings)
    np.testing.assert_allclose(posteriors[name][0], math.exp(joint), rtol=1e-7)
    return figures


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--variables", type=int, default=10_000, help="the smaller size")
    options.add_argument("--shape", action="append", choices=SHAPES, help="by default, all")
    arguments = options.parse_args()
    jtree.warm_up()  # The fixed costs would flatter the smaller size.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # Memory that is free, and still resident, would hide the first megabytes.
    rows, ratios = [], []
    for shape in arguments.shape or SHAPES:
        sizes = arguments.variables, 10 * arguments.variables
        runs = [common.isolated(partial(measure, SHAPES[shape](n)), timeout=300) for n in sizes]
        if None in runs:
            sys.exit(f"no answer for the {shape}")
        rows += [{"shape": shape, "variables": n, **r} for n, r in zip(sizes, runs, strict=True)]
        small, large = runs
        growth = {
            key.removesuffix("_seconds"): common.ratio(large[key], small[key]) for key in small
        }
        ratios.append({"ratio": shape, **growth})
    common.report(rows, arguments.json)
    print()
    common.report(ratios)
    if over := [r["ratio"] for r in ratios if max(r["total"], r["peak_MB"]) > ALLOWED_RATIO]:
        sys.exit(f"more than {ALLOWED_RATIO} times the time or memory: {', '.join(over)}")


if __name__ == "__main__":
    main()
