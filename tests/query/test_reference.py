"""Published and high-precision answers."""

import json

import numpy as np
import pytest

import jtree
from tests.published import DATA, data_files, needs_data

BACKENDS = ["native", "dense", "log"]


def assert_marginals(marginals, expected, label=str):
    for name, values in expected.items():
        np.testing.assert_allclose(marginals[label(name)].values, values, rtol=0, atol=1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", data_files("answers/*.json"))
def test_networks(path, backend):
    (network,) = path.parent.parent.glob(f"networks/{path.stem}.bif*")
    compiled = jtree.compile(jtree.load(network), backend)
    cases = json.loads(path.read_text())
    if backend != "native" and compiled.info.table_entries > 5e6:
        cases = [max(cases, key=lambda case: len(case["evidence"]))]
    for case in cases:
        given = {"evidence": case["evidence"]}
        assert_marginals(compiled.marginals(**given), case["marginals"])
        one = dict([next(iter(case["marginals"].items()))])
        assert_marginals(compiled.marginals(list(one), **given), one)
        assert compiled.log_probability(**given) == pytest.approx(case["log_probability"], abs=1e-9)
        assert compiled.mpe(**given).log_weight == pytest.approx(case["mpe_log_weight"], abs=1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", data_files("hard/*.json"))
def test_hard_models(path, backend):
    expected = json.loads(path.read_text())
    model = jtree.load(path.with_suffix(".uai"))
    evidence = jtree.load_evidence(path.with_suffix(".uai.evid"), model)
    compiled = jtree.compile(model, backend)
    if expected["log_z"] is None:
        assert compiled.log_partition(evidence) == -np.inf
        for query in (compiled.marginals, compiled.mpe):
            with pytest.raises(jtree.ImpossibleEvidenceError):
                query(evidence=evidence)
        return
    assert compiled.log_partition(evidence) == pytest.approx(expected["log_z"], abs=1e-9)
    assert_marginals(compiled.marginals(evidence=evidence), expected["marginals"], label=int)
    best = compiled.mpe(evidence)
    assert best.log_weight == pytest.approx(expected["map_log_weight"], abs=1e-9)
    assert compiled.log_partition(best.assignment) == pytest.approx(best.log_weight, abs=1e-9)
    assert best.assignment.items() >= evidence.items()


@pytest.mark.parametrize("path", data_files("counting/*.uai"))
def test_counting(path):
    count = jtree.compile(jtree.load(path)).evaluate("count")
    assert type(count) is int
    expected = float(path.with_suffix(".uai.PR").read_text().split()[1])
    assert np.log10(float(count)) == pytest.approx(expected, abs=1e-8)


@needs_data
def test_a_pedigree_that_only_a_search_after_simplifying_brings_within_reach():
    """Its greedy trees have over 1e12 entries, and a few of its tables look like gates."""
    path = DATA / "uai2014" / "linkage_11.uai.MAR"
    model = jtree.load(path.with_name("linkage_11.uai"))
    _, _, size, *published = path.read_text().split()
    first = jtree.compile(model, max_seconds=60).marginals()[0].values
    np.testing.assert_allclose(first, np.array(published[: int(size)], float), atol=1e-5)
