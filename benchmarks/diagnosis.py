"""Large diagnosis nets, published trees of noisy-ORs, and fault trees, with default settings.

Every case is new to the compiled model, so its time includes its plan. Answers are checked against
a recursion in numpy, the published totals, and conditional probabilities.
"""

from __future__ import annotations

import resource
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import jtree
from benchmarks import common
from benchmarks.diagnosis_models import case, diagnosis_net, fault_tree, recursion

Row = dict[str, Any]

DISEASES = [f"d{index}" for index in range(600)]
NEGATIVE, CASES = 50, 5


def posteriors(compiled: jtree.CompiledModel, positive: int, compare: bool = True) -> Row:
    """All the diseases' posteriors, beside the recursion's time for log P alone."""
    net = compiled.model
    cases = [case(net, positive, NEGATIVE, seed) for seed in range(CASES)]
    ours = common.each_seconds(partial(compiled.marginals, DISEASES), cases)
    row = {"positive": positive, "median_seconds": statistics.median(ours)}
    row["slowest_seconds"] = max(ours)
    if compare:
        totals: list[float] = []
        theirs = common.each_seconds(lambda found: totals.append(recursion(net, found)), cases)
        assert_allclose(list(map(compiled.log_probability, cases)), totals, rtol=1e-12)
        row["recursion_seconds"] = statistics.median(theirs)
    return row | {"process_MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000}


def diagnosis() -> list[Row]:
    net = diagnosis_net()
    print("compile:", common.duration(common.seconds(lambda: jtree.compile(net))))
    compiled = jtree.compile(net)
    compiled.marginals(DISEASES, case(net, 15, NEGATIVE, seed=CASES))
    return [posteriors(compiled, positive, positive < 25) for positive in (10, 15, 20, 25)]


def instance(path: Path, published: float) -> Row:
    """Compiling and answering, as a multiple of the time to read the file."""
    model = jtree.load(path)
    evidence = jtree.load_evidence(f"{str(path).removesuffix('.gz')}.evid", model)
    assert_allclose(jtree.compile(model).log_partition(evidence) / np.log(10), published, atol=6e-3)
    read, total, marginals = (
        common.median_seconds(job, budget=0)
        for job in (
            lambda: jtree.load(path),
            lambda: jtree.compile(model).log_partition(evidence),
            lambda: jtree.compile(model).marginals(evidence=evidence),
        )
    )
    times = {"read_seconds": read, "PR_seconds": total, "MAR_seconds": marginals}
    name = path.name.split(".")[0]
    return {"instance": name, **times, "PR_ratio": total / read, "MAR_ratio": marginals / read}


def instances() -> list[Row]:
    lines = common.data("uai2022", "log10Z.tsv").read_text().splitlines()
    totals = {
        common.data("uai2022", f"{name}.uai.gz"): float(total)
        for name, total in map(str.split, lines)
        if name.startswith("or_chain")
    }
    for path in sorted(common.data("uai2014").glob("Promedus_*.uai")):
        totals[path] = float(Path(f"{path}.PR").read_text().split()[-1])
    return [instance(path, total) for path, total in totals.items()]


def importances(shared: int, common_events: int) -> Row:
    """From the net to the top event's probability and every event's Birnbaum importance."""
    net = fault_tree(2000, shared, common_events)

    def answer() -> tuple[float, Any]:
        compiled = jtree.compile(net)
        return compiled.marginals("top")["top"][1], compiled.sensitivity("top", 1, covary=True)

    compiled, (top, slopes) = jtree.compile(net), answer()
    on, off = (compiled.marginals("top", {"e0": state})["top"][1] for state in (1, 0))
    assert_allclose(slopes["e0"][1], on - off, atol=1e-12 * top)
    seconds = common.median_seconds(answer, budget=0)
    return {"shared_nearby": shared, "shared_anywhere": common_events, "all_seconds": seconds}


def main() -> None:
    parts = {
        "diagnosis": diagnosis,
        "faults": lambda: [importances(*sharing) for sharing in [(200, 6), (1000, 2), (200, 20)]],
        "instances": instances,
    }
    parser = common.parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    arguments = parser.parse_args()
    jtree.warm_up()
    for part in arguments.parts:
        common.report(parts[part](), arguments.json and arguments.json.with_stem(part))
        print()


if __name__ == "__main__":
    main()
