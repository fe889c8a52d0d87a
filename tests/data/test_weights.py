"""Numbers that are written as text, in the column of weights and outside tables."""

import warnings

import pandas as pd
import pytest

import jtree


@pytest.fixture
def net():
    net = jtree.BayesNet()
    net.add_variable("depth", bins=[0, 2, 10])
    net.add_variable("frogs", ["no", "yes"])
    net.add_cpt("depth")
    net.add_cpt("frogs", [[0.2, 0.8], [0.7, 0.3]], ["depth"])
    return net


def share(net, cases, **options):
    return jtree.fit(net, cases, prior=0, **options).model.cpt("depth").values[0]


def test_beside_decimal_commas_a_point_in_a_weight_marks_thousands(net):
    cases = pd.DataFrame({"depth": [1, 5, 5], "n": ["1.500", "499,5", "0,5"]})
    assert share(net, cases, weights="n") == pytest.approx(0.75)


def test_a_column_that_may_be_hugins_counts_is_not_ignored_in_silence(net):
    cases = pd.DataFrame({"#": ["90", "10"], "depth": [1, 5]})
    with pytest.warns(UserWarning, match="weights='#'"):
        assert share(net, cases) == pytest.approx(0.5)
    with warnings.catch_warnings(action="error"):
        assert share(net, cases, weights="#") == pytest.approx(0.9)
        assert share(net, cases.assign(**{"#": [1, 2]})) == pytest.approx(0.5)


def test_a_decimal_comma_finds_its_bin_in_every_query(net):
    compiled = jtree.compile(net)
    assert compiled.marginals(do={"depth": "1,5"})["frogs"]["yes"] == pytest.approx(0.8)
    assert net.do({"depth": "7,5"}).cpt("depth").values.tolist() == [0, 1]
    assert compiled.explain("depth", "1,5", {"frogs": "yes"}).posterior == pytest.approx(8 / 11)
    assert compiled.sensitivity("depth", "7,5").posterior == pytest.approx(0.5)


def test_two_likelihoods_in_one_bin_are_refused(net):
    with pytest.raises(jtree.EvidenceError, match="two weights"):
        jtree.compile(net).marginals(likelihood={"depth": {1: 1, 1.5: 0.2, 7: 0.1}})


def test_formulas_that_were_never_calculated_get_a_warning(net, tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ["depth", "frogs"], [1, "no"]:
        book.active.append(row)
    book.save(path := tmp_path / "cases.xlsx")
    with warnings.catch_warnings(action="error"):
        jtree.read_cases(path, net)
    book.active.append(["=A2+5", "yes"])
    book.save(path)
    with pytest.warns(UserWarning, match="not been calculated"):
        jtree.read_cases(path, net)


def test_a_count_with_a_mark_of_thousands(net, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("NumCases;depth\n1.500;1\n500;5\n")
    with pytest.raises(jtree.EvidenceError, match=r"line 2.*'1\.500'.*decimal="):
        jtree.read_cases(path, net)
    assert share(net, jtree.read_cases(path, net, decimal=",")) == pytest.approx(0.75)
    path.write_text("NumCases,depth\n1.500,1\n0.5,5\n")
    assert share(net, jtree.read_cases(path, net)) == pytest.approx(0.75)
    path.write_text('NumCases,depth\n"1,500",1\n500,5\n')
    assert share(net, jtree.read_cases(path, net, decimal=".")) == pytest.approx(0.75)


@pytest.mark.parametrize("name", ["Num Cases", "num_cases"])
def test_the_column_of_counts_in_other_spellings(net, name):
    assert share(net, pd.DataFrame({name: [3, 1], "depth": [1, 5]})) == pytest.approx(0.75)
