"""Repeated queries go through a bound case, and must answer exactly as first queries do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jtree
from jtree.plugin import Backend
from jtree.runtime.solvers.solver import MARGINALS, TOTAL
from jtree.testing import garden

WET = {"wet": "yes"}


def repeated(compiled):
    for query in (compiled.marginals, compiled.log_partition):
        for _ in range(20):
            query()
    assert compiled._repeat(MARGINALS, None)
    assert compiled._repeat(TOTAL, None)
    return compiled


@pytest.mark.parametrize("variables", [None, "hose", ["wet"], ["wet", "rain"], []])
@pytest.mark.parametrize(
    "evidence", [None, {}, WET, {"hose": "on", "rain": "no"}, {"wet": None}, {"wet": {"yes"}}]
)
def test_it_answers_as_a_first_query_does(variables, evidence):
    first, again = garden(), repeated(garden())
    again.marginals(evidence={"rain": "yes", "hose": "off"})
    assert again.marginals(variables, evidence) == first.marginals(variables, evidence)
    assert again.log_probability(evidence) == first.log_probability(evidence)


def test_an_answer_is_the_callers_own():
    compiled = repeated(garden())
    kept = compiled.marginals(evidence=WET)
    before = kept.to_dict()
    compiled.marginals().to_numpy()[:] = 7
    assert kept.to_dict() == before
    assert compiled.marginals("rain").to_numpy() == pytest.approx([0.8, 0.2])


def test_errors_leave_no_finding_behind():
    compiled = repeated(garden())
    with pytest.raises(jtree.EvidenceError, match="no state 'soaked'"):
        compiled.marginals(evidence={"rain": "yes", "wet": "soaked"})
    impossible = {"rain": "no", "hose": "off", "wet": "yes"}
    with pytest.raises(jtree.ImpossibleEvidenceError):
        compiled.marginals(evidence=impossible)
    assert compiled.log_probability(impossible) == -np.inf
    assert compiled.marginals() == garden().marginals()


def test_new_tables_and_interventions_have_cases_of_their_own():
    compiled = repeated(garden())
    revised = repeated(compiled.with_tables({"rain": [0.5, 0.5]}))
    repeated(compiled.do({"rain": "yes"}))
    assert revised.marginals("rain").to_numpy() == pytest.approx([0.5, 0.5])
    assert compiled.marginals("rain", do={"rain": "yes"}).to_numpy() == pytest.approx([0, 1])
    assert compiled.marginals("rain").to_numpy() == pytest.approx([0.8, 0.2])


def test_a_case_that_leaves_the_range_is_still_exact():
    net = jtree.BayesNet()
    net.add_variable("cause", 2)
    net.add_cpt("cause", [0.5, 0.5])
    for sign in range(4):
        net.add_variable(sign, 2)
        net.add_cpt(sign, [[1, 1e-100], [1, 2e-100]], ["cause"])
    compiled, signs = repeated(jtree.compile(net)), dict.fromkeys(range(4), 1)
    assert compiled.marginals("cause", signs).to_numpy() == pytest.approx([1 / 17, 16 / 17])
    assert compiled.log_probability(signs) == pytest.approx(np.log(8.5) - 400 * np.log(10))


def test_threads_do_not_see_each_others_findings():
    compiled = repeated(garden())
    cases = [WET, {"rain": "no"}, {"hose": "on"}, {}]
    expected = [garden().marginals(evidence=case).to_numpy().tolist() for case in cases]

    def answers(case):
        return {tuple(compiled.marginals(evidence=case).to_numpy()) for _ in range(3000)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, cases)) == [{tuple(row)} for row in expected]


def test_a_plugins_own_method_named_bind_is_left_alone():
    class Runner:
        def __init__(self, inner):
            self.run = inner.run

        def bind(self, device):
            raise AssertionError("it is no part of the contract")

    class Plugin(Backend):
        name = "binding"

        def prepare(self, *given):
            return Runner(jtree.backends()["dense"].prepare(*given))

    compiled = jtree.compile(garden().model, Plugin())
    found = [compiled.log_probability({"rain": "yes"}) for _ in range(40)]
    assert found == pytest.approx([np.log(0.2)] * 40)
