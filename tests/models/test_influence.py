import numpy as np
import pytest

import jtree
from jtree.models import InfluenceDiagram

GAINS = [[0, 0, 0], [-70, 50, 200]]


@pytest.fixture
def diagram():
    diagram = InfluenceDiagram()
    diagram.add_variable("oil", ["dry", "wet", "soaking"])
    diagram.add_cpt("oil", [0.5, 0.3, 0.2])
    diagram.add_function("result", lambda oil: "bad" if oil == "dry" else "good", "oil")
    diagram.add_decision("drill", ["no", "yes"], parents=["result"])
    diagram.add_utility("gain", GAINS, parents=["drill", "oil"])
    return diagram


@pytest.mark.parametrize(
    "table",
    [
        np.ravel(GAINS),
        {"yes": GAINS[1], "no": {"dry": 0, "wet": 0, "soaking": 0}},
        lambda drill, oil: {"dry": -70, "wet": 50, "soaking": 200}[oil] * (drill == "yes"),
    ],
)
def test_the_forms_of_a_utility(diagram, table):
    diagram.add_utility("gain", table, ["drill", "oil"])
    assert diagram.utility("gain").values.tolist() == GAINS


def test_edits_reach_decisions_and_utilities(diagram):
    diagram.metadata["gain"]["title"] = "Gain"
    original = diagram.copy()
    diagram.rename({"gain": "profit", "result": "test", "drill": "act"})
    diagram.add_arc("oil", "act")
    diagram.add_arc("test", "profit")
    assert diagram.decisions == {"act": ("test", "oil")}
    assert diagram.utility("profit")["yes", "wet", "bad"] == 50
    diagram.remove_variable("oil")
    assert diagram.parents("act") == ("test",)
    np.testing.assert_allclose(diagram.utility("profit").values, [[0, 0], [20, 20]])
    assert diagram.metadata["profit"] == original.metadata["gain"] == {"title": "Gain"}
    diagram.remove_variable("profit")
    diagram.validate()
    assert (list(diagram.metadata), list(original.utilities)) == (["test", "act"], ["gain"])


def test_policies_make_a_bayes_net(diagram):
    policy = jtree.Table(["result", "drill"], [("good", "bad"), ("yes", "no")], np.eye(2))
    joint = jtree.compile(diagram.to_bayes_net({"drill": policy}), "dense").joint(["drill", "oil"])
    assert (joint.values * GAINS).sum() == pytest.approx(55)


def test_a_decision_can_reach_an_undefined_row(diagram):
    diagram.add_variable("spill", 2)
    diagram.add_cpt("spill", {"no": [1, 0]}, "drill", allow_undefined=True)
    with pytest.raises(jtree.ModelError, match=r"\{'drill': 'yes'\}"):
        diagram.validate()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (jtree.compile, "use jtree.solve"),
        (lambda d: d.add_cpt("drill"), "'drill' is a decision"),
        (lambda d: d.cpt("gain"), "'gain' is a utility"),
        (lambda d: d.add_variable("gain", 2), "name of a utility"),
        (lambda d: d.add_utility("oil", 1), "name of a variable"),
        (lambda d: d.add_utility("cost", [0, np.nan], "drill"), "must be finite"),
        (lambda d: d.add_utility("cost", [0, 1, 2], "drill"), "has shape"),
        (lambda d: d.add_decision("test", 2, ["gain"]), "undeclared variable 'gain'"),
        (lambda d: d.add_arc("drill", "oil"), "cycle"),
        (lambda d: d.rename({"oil": "gain"}), "more than one"),
    ],
)
def test_refusals_leave_the_diagram_alone(diagram, call, message):
    with pytest.raises(jtree.ModelError, match=message):
        call(diagram)
    assert repr(diagram) == "<InfluenceDiagram: 2 chance variables, 1 decisions, 1 utilities>"


def test_a_cycle_through_a_decision(diagram):
    diagram.add_cpt("oil", parents="drill")
    with pytest.raises(jtree.ModelError, match="cycle"):
        diagram.validate()


def test_the_usual_shapes(diagram):
    lines = jtree.draw(diagram).to_dot().splitlines()
    shapes = [line.split('shape="')[1].split('"')[0] for line in lines if "shape=" in line]
    assert shapes == ["ellipse", "ellipse", "box", "diamond"]
    assert [line.split()[:3] for line in lines if "dashed" in line] == [["v1", "->", "v2"]]
