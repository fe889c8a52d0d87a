"""Every backend on generated loopy models of low treewidth, with the answers checked.

The first table gives the time of all marginals. The second gives the exponent of each cost in
the model's length: 1 is linear.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import jtree
from benchmarks import common
from benchmarks.buckets import log_total
from benchmarks.generators import STANDARD, Case, evidence, lengths, variations

Row = dict[str, Any]


class Problem:
    """A case with some sets of findings, and the answers for the first set."""

    def __init__(self, case: Case) -> None:
        self.case, self.model = case, case.model()
        self.findings = [evidence(self.model, seed) for seed in range(3)]
        first = self.findings[0]
        hidden = [name for name in self.model.variables if name not in first]
        total = self.log_partition = log_total(self.model, first)
        self.best = log_total(self.model, first, np.maximum)
        self.probed = hidden[len(hidden) // 2]
        self.posterior = math.exp(log_total(self.model, {**first, self.probed: 0}) - total)
        self.marginals: np.ndarray | None = None

    def check(self, compiled: jtree.CompiledModel) -> None:
        """Compare with bucket elimination, and all the marginals with the first backend's."""
        close = {"rtol": 1e-9, "err_msg": f"{compiled.info.backend} on {self.case.name}"}
        findings = self.findings[0]
        marginals, best = compiled.marginals(evidence=findings), compiled.mpe(findings)
        assert_allclose(compiled.log_partition(findings), self.log_partition, **close)
        assert_allclose(marginals[self.probed][0], self.posterior, **close)
        assert_allclose(best.log_weight, self.best, **close)
        assert_allclose(log_total(self.model, best.assignment | findings), self.best, **close)
        if self.marginals is None:
            self.marginals = marginals.to_numpy()
        assert_allclose(marginals.to_numpy(), self.marginals, **close)

    def first_answer_seconds(self) -> float:
        """The best time to compile and then give all marginals."""
        times = common.each_seconds(
            lambda findings: jtree.compile(self.model).marginals(evidence=findings), self.findings
        )
        return min(times)

    def query_seconds(self, compiled: jtree.CompiledModel) -> float:
        """The best time of all marginals, with the findings changing from call to call."""
        times = common.each_seconds(
            lambda findings: compiled.marginals(evidence=findings), cycle(self.findings), 0.05, 2
        )
        return min(times)


def measure(case: Case, backends: Sequence[str]) -> Row:
    problem = Problem(case)
    compiled = jtree.compile(problem.model)
    problem.check(compiled)
    row: Row = {
        "family": case.family,
        "length": case.length,
        "width": case.width,
        "states": case.states,
        "variables": compiled.info.variables,
        "tree_width": compiled.info.width,
        "operations": compiled.info.operations,
        "first_answer_seconds": problem.first_answer_seconds(),
        "auto_seconds": problem.query_seconds(compiled),
    }
    for backend in backends:
        forced = jtree.compile(problem.model, backend, order=compiled.clique_tree.order)
        problem.check(forced)
        row[f"{backend}_seconds"] = problem.query_seconds(forced)
    return row


def gives_marginals(backend: str) -> bool:
    """Whether a backend takes these queries at all: one may only count, or need a GPU."""
    try:
        jtree.compile(lengths(STANDARD[0])[0].model(), backend)
    except jtree.PluginError as reason:
        print(f"left out: {reason}", file=sys.stderr)
        return False
    return True


def by_length(rows: Sequence[Row], standard: Case) -> list[Row]:
    """The rows of a family that differ only in length."""
    wanted = [(case.family, *case[1:]) for case in lengths(standard)]
    return [r for r in rows if (r["family"], r["length"], r["width"], r["states"]) in wanted]


def exponents(series: Sequence[Row]) -> Row:
    """The slope of each cost against length, on logarithmic scales."""
    slopes: Row = {"exponent": series[0]["family"]}
    for cost in series[0]:
        if cost == "operations" or cost.endswith("_seconds"):
            points = np.log([(row["length"], row[cost]) for row in series])
            slopes[cost.removesuffix("_seconds")] = f"{np.polyfit(*points.T, 1)[0]:.2f}"
    return slopes


def plot(rows: Sequence[Row], path: Path) -> None:
    """One panel a family: each backend's time against the number of variables."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((9, 7.5), layout="constrained")
    panels = figure.subplots(3, 3, sharex=True, sharey=True)
    others = ("first_answer_seconds", "auto_seconds")
    costs = [name for name in rows[0] if name.endswith("_seconds") and name not in others]
    for panel, standard in zip(panels.flat, STANDARD, strict=True):
        series = by_length(rows, standard)
        for cost in costs:
            points = np.array([(row["variables"], row[cost]) for row in series])
            panel.loglog(*points.T, marker="o", markersize=4, label=cost.removesuffix("_seconds"))
        sizes = np.array([row["variables"] for row in series])
        linear = series[1]["auto_seconds"] * sizes / sizes[1]
        panel.loglog(sizes, linear, ":", color="grey", label="linear growth")
        panel.set_title(f"{standard.family}, tree width {series[-1]['tree_width']}", size=10)
        panel.set_xticks([50, 200, 800], ["50", "200", "800"])
        panel.yaxis.set_major_formatter(lambda value, _: common.duration(value))
        panel.minorticks_off()
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.supxlabel("variables", size=10)
    figure.supylabel("time for all marginals", size=10)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "jtree"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--backend", action="append", help="by default, all that are installed")
    options.add_argument("--plot", type=Path, help="draw the scaling in this file")
    options.add_argument("--replay", type=Path, help="take the figures from an earlier --json")
    arguments = options.parse_args()
    jtree.warm_up()  # Planning would change to machine code between the lengths.
    if arguments.replay:
        rows = json.loads(arguments.replay.read_text())
    else:
        backends = arguments.backend or list(filter(gives_marginals, jtree.backends()))
        rows = [measure(case, backends) for standard in STANDARD for case in variations(standard)]
    common.report(rows, arguments.json)
    print()
    common.report([exponents(by_length(rows, standard)) for standard in STANDARD])
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
