"""How tables and results print, and how they look in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest
import sparse

import jtree
from jtree.display.tables import MAX_ROWS

NAME, STATE = '<script>alert("$x$")</script>', "</td>&amp; 温"


@pytest.fixture(scope="module")
def compiled():
    net = jtree.BayesNet()
    net.add_variable("rain", ["no", "yes"])
    net.add_variable(NAME, [STATE, "b"])
    net.add_cpt("rain", [0.75, 0.25])
    net.add_cpt(NAME, [[0.9, 0.1], [0.2, 0.8]], parents=["rain"])
    return jtree.compile(net, backend="dense")


def cells(result):
    page = ElementTree.fromstring(result._repr_html_())
    return [[cell.text or "" for cell in row] for row in page.iter("tr")]


def test_marginals(compiled):
    marginals = compiled.marginals("rain")
    assert str(marginals).splitlines() == [
        "variable  state  probability",
        "rain      no          0.7500  ██████████████████",
        "          yes         0.2500  ██████",
    ]
    assert cells(marginals)[1:] == [["rain", "no", "0.7500", ""], ["", "yes", "0.2500", ""]]
    assert "width:25.0%" in marginals._repr_html_()
    assert cells(marginals["rain"])[2] == ["yes", "0.2500", ""]


def test_log_weights_get_no_bars(compiled):
    rows = cells(compiled.max_marginals("rain", evidence={"rain": "yes"}))
    assert rows[0] == ["variable", "state", "value"]
    assert [row[2] for row in rows[1:]] == ["-inf", f"{np.log(0.2):.6g}"]


def test_the_last_variable_of_a_table_runs_across():
    table = jtree.Table("abc", [(0, 1), "xy", "pq"], np.arange(8.0).reshape(2, 2, 2).T)
    rows = cells(table)
    assert rows[:2] == [["", "", "c", ""], ["a", "b", "p", "q"]]
    for a, b, *numbers in rows[2:]:
        assert list(map(float, numbers)) == [table[a, b, "p"], table[a, b, "q"]]
    assert len(rows) == 6
    assert str(jtree.Table([], [], np.array(2.5))).split() == ["value", "2.5"]


def test_explanations_and_sizes(compiled):
    assert cells(compiled.mpe()) == [["variable", "state"], ["rain", "no"], [NAME, STATE]]
    assert "probability 0.6750" in str(compiled.mpe())
    assert ["table entries", "4"] in cells(compiled.info)
    assert "table entries  4" in str(compiled.info).splitlines()
    assert cells(compiled.clique_tree)[1] == ["0", "", "4", f"rain, {NAME}"]


def test_names_stay_text(compiled):
    joint = compiled.joint(["rain", NAME])
    for result in (compiled.marginals(), compiled.factor_marginals(), compiled.mpe(), joint):
        shown = [cell for row in cells(result) for cell in row]
        assert {NAME, STATE} <= set(shown)
        assert "<script" not in result._repr_html_()
        assert NAME in str(result)


def test_a_huge_table_shows_a_corner_and_says_so():
    values = np.broadcast_to(0.5, (10**5, 10**5, 10**5))
    table = jtree.Table("abc", [range(10**5)] * 3, values)
    assert len(cells(table)) == MAX_ROWS + 2
    assert "the first 200 of 10,000,000,000 rows" in str(table)
    assert "the first 16 of 100,000 states of c" in str(table)
    assert len(repr(jtree.Table(range(30), [(0, 1)] * 30, np.broadcast_to(0.5, [2] * 30)))) < 200


def test_huge_results_are_cut_short():
    net = jtree.MarkovNet()
    for variable in range(1100):
        net.add_variable(variable, 2 if variable else 5000)
        net.add_factor([variable], np.ones(len(net.variables[variable])))
    compiled = jtree.compile(net, backend="dense")
    for result in (compiled.marginals(), compiled.factor_marginals(), compiled.mpe()):
        assert len(cells(result)) < 2 * MAX_ROWS
        assert "of 1,100" in str(result)
        assert len(repr(result)) < 100
    assert "the likeliest 40 of 5,000 states of 0" in str(compiled.marginals())


def test_a_sparse_table_lists_what_is_stored():
    values = sparse.COO([[3], [99_999]], [0.25], shape=(10**5, 10**5))
    table = jtree.Table("abc", [range(10**5), ("only",), range(10**5)], values)
    assert cells(table) == [["a", "b", "c", "value"], ["3", "only", "99999", "0.25"]]
    for convert in (table.to_dict, table.to_pandas, table.plot):
        with pytest.raises(jtree.TooLargeError, match="10,000,000,000 entries"):
            convert()


def test_titles_come_with_the_labels_that_they_hide(compiled):
    net = compiled.model
    net.metadata["rain"].update(title=NAME, state_titles=["NO!", STATE])
    for result in net.cpt("rain"), jtree.compile(net, backend="dense").joint(["rain", NAME]):
        shown = {cell for row in cells(result) for cell in row}
        assert {f"{NAME} (rain)", "NO!", f"{STATE} (yes)"} <= shown


def test_a_long_posterior_starts_at_its_likeliest_state():
    values = np.ones(1000)
    values[[700, 3]] = 600, 402
    table = jtree.Table(["x"], [range(1000)], values / 2000)
    assert [row[0] for row in cells(table)[1:6]] == ["700", "3", "0", "1", "2"]
    assert "the likeliest 200 of 1,000 states" in str(table)
    assert jtree.display.bars({"x": table}).split()[:3] == ["x", "700", "0.3000"]
