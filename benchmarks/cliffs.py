"""Inputs that lie one step aside from those that jtree was first tuned on.

    python -m benchmarks.cliffs ROW [CASE ...]

Each row sets a job beside its mild neighbour, or beside a peer, on one thread.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import jtree
from benchmarks import common, evidence
from benchmarks.uai import reference

Row = dict[str, Any]

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
}
"""numba's settings for a processor without AVX-512."""

timed = partial(common.median_seconds, budget=0.3)


def network(name: str) -> tuple[jtree.CompiledModel, dict[Any, Any]]:
    """A compiled Bayes net, with findings on half its leaves."""
    compiled = jtree.compile(jtree.load(common.networks([name])[name]), threads=1)
    return compiled, evidence.findings(compiled, "leaves", 1)[0]


def instance(name: str) -> tuple[jtree.FactorGraph, dict[Any, Any]]:
    """A UAI instance with its evidence."""
    model = jtree.load(reference(name))
    return model, jtree.load_evidence(reference(name, ".evid"), model)


def versus(case: str, mild: Callable[[], object], other: Callable[[], object]) -> Row:
    usual, seconds = timed(mild), timed(other)
    return {"case": case, "mild_seconds": usual, "job_seconds": seconds, "times": seconds / usual}


def likelihoods(name: str) -> Row:
    """All marginals, with likelihoods of 1e-200, not 0.1, on eight variables and their parents."""
    compiled, findings = network(name)
    free = [variable for variable in compiled.variables if variable not in findings]
    chosen = free[:: max(1, len(free) // 8)]
    weighed = {*chosen, *(p for v in chosen for p in compiled.model.parents(v))} - set(findings)

    def query(small: float) -> Callable[[], object]:
        weights = {v: [1] + [small] * (len(compiled.variables[v]) - 1) for v in weighed}
        return lambda: compiled.marginals(evidence=findings, likelihood=weights)

    return versus(name, query(0.1), query(1e-200))


def cold(name: str) -> Row:
    """All marginals of a UAI instance at a temperature of 0.005, and not of 10."""
    model, findings = instance(name)
    compiled = jtree.compile(model, threads=1)
    mild, frozen = (compiled.anneal(temperature).marginals for temperature in (10, 0.005))
    return versus(name, partial(mild, evidence=findings), partial(frozen, evidence=findings))


def many_states(name: str) -> Row:
    """log Z beside cotengra with numpy. Neither side's search for an order is timed."""
    import cotengra

    model, _ = instance(name)
    compiled = jtree.compile(model, threads=1)
    scopes = [tuple(map(cotengra.get_symbol, factor.variables)) for factor in model.factors]
    tables = [factor.weights() for factor in model.factors]
    search = cotengra.HyperOptimizer(minimize="combo", max_time=5, parallel=False)
    tree = cotengra.array_contract_tree(
        scopes, (), shapes=[t.shape for t in tables], optimize=search
    )
    with threadpool_limits(1):
        np.testing.assert_allclose(np.log(tree.contract(tables)), compiled.log_partition())
        peer = timed(lambda: tree.contract(tables))
    total, marginals = timed(compiled.log_partition), timed(compiled.marginals)
    return {"case": name, "jtree_seconds": total, "cotengra_seconds": peer, "ratio": peer / total,
            "marginals_in_log_Z": marginals / total}  # fmt: skip


def boltzmann(name: str) -> Row:
    """log Z of a Boltzmann machine with a treewidth of about 30, from the model to the answer."""
    model = jtree.load(common.data("uai2022", f"{name}.uai.gz"))
    findings = jtree.load_evidence(common.data("uai2022", f"{name}.uai.evid"), model)
    lines = common.data("uai2022", "log10Z.tsv").read_text().splitlines()
    published = float(dict(line.split("\t") for line in lines)[name])
    start = time.perf_counter()
    log10 = jtree.compile(model, threads=1).log_partition(findings) / np.log(10)
    np.testing.assert_allclose(log10, published, atol=0.006)
    return {"case": name, "jtree_seconds": time.perf_counter() - start, "log10_Z": log10}


def new_tables(name: str) -> Row:
    """`with_tables` for one CPT and then all marginals, beside the marginals alone."""
    compiled, findings = network(name)
    child = list(compiled.variables)[len(compiled.variables) // 2]
    table = compiled.model.cpt(child).values
    tables = {child: (table + 1 / table.shape[-1]) / 2}
    return versus(
        name,
        lambda: compiled.marginals(evidence=findings),
        lambda: compiled.with_tables(tables).marginals(evidence=findings),
    )


def causes(name: str) -> Row:
    """`predict` of 20 root causes from the leaves of ten rows, and not of every variable."""
    compiled, _ = network(name)
    net = compiled.model
    roots = [variable for variable in net.variables if not net.parents(variable)][:20]
    rows = compiled.sample(10, seed=0)[[v for v in net.variables if not net.children(v)]]
    return versus(name, partial(compiled.predict, rows), partial(compiled.predict, rows, roots))


def dynamic_gaps(count: str) -> Row:
    """The log likelihood of 1,000 steps of coupled variables, with 5% gaps and not with none."""
    random, net, names = (
        np.random.default_rng(0),
        jtree.DynamicBayesNet(threads=1),
        range(int(count)),
    )
    for name in names:
        net.add_variable(name, 2)
    for name in names:
        net.add_initial_cpt(name)
        net.add_cpt(name, random.dirichlet([1, 1], (2, 2)), previous=[name, names[name - 1]])
    whole = pd.DataFrame(random.integers(2, size=(1000, len(names))))
    gapped = whole.mask(random.random(whole.shape) < 0.05)
    return versus(count, partial(net.log_likelihood, whole), partial(net.log_likelihood, gapped))


def marginals_seconds(name: str) -> float:
    jtree.warm_up()
    compiled, findings = network(name)
    return timed(lambda: compiled.marginals(evidence=findings))


def avx2(name: str) -> Row:
    """All marginals with kernels compiled for AVX2, beside those for this processor."""
    script = f"from benchmarks.cliffs import marginals_seconds as f; print(f({name!r}))"
    own, narrow = (
        float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings))
        for settings in ({}, AVX2)
    )
    return {"case": name, "own_seconds": own, "AVX2_seconds": narrow, "times": narrow / own}


NETWORKS = ["alarm", "hailfinder", "pathfinder", "pigs", "munin2", "diabetes", "barley", "link"]

ROWS: dict[str, tuple[Callable[[str], Row], list[str]]] = {
    "likelihoods": (likelihoods, NETWORKS),
    "cold": (cold, ["Grids_12", "Grids_14", "Pedigree_11", "Segmentation_11", "DBN_11"]),
    "many-states": (many_states, [f"ObjectDetection_{number}" for number in (11, 15, 32, 53)]),
    "boltzmann": (boltzmann, ["rus2_20_40_0_1"]),
    "new-tables": (new_tables, NETWORKS),
    "causes": (causes, ["pigs", "munin1", "munin2"]),
    "dynamic-gaps": (dynamic_gaps, ["4", "8", "12", "16", "40"]),
    "avx2": (avx2, ["barley", "diabetes", "munin2", "link"]),
}


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("row", choices=ROWS)
    options.add_argument("cases", nargs="*")
    arguments = options.parse_args()
    measure, cases = ROWS[arguments.row]
    print(measure.__doc__, end="\n\n")
    common.report(list(map(measure, arguments.cases or cases)), arguments.json)


if __name__ == "__main__":
    main()
