import pandas as pd
import pytest

import jtree


@pytest.mark.parametrize("kind", [jtree.BayesNet, jtree.MarkovNet])
def test_metadata_and_bins_survive_and_copies_are_independent(kind):
    model = kind()
    model.add_variable("x", ["low", "high"], bins=[0, 1, 2])
    (model.add_cpt if kind is jtree.BayesNet else model.add_factor)("x", [0.5, 0.5])
    titles = model.metadata["x"]["state_titles"] = ["Low", ""]
    model.metadata.model["title"] = "Mine"
    fitted = jtree.fit(model, pd.DataFrame({"x": ["low", "high"]})).model
    others = [model.copy(), model.to_factor_graph(), jtree.compile(model).model, fitted]
    if kind is jtree.MarkovNet:
        others.append(model.to_bayes_net())
    titles[0] = model.metadata.model["title"] = "changed"
    for other in others:
        assert other.metadata["x"]["state_titles"] == ["Low", ""]
        assert other.metadata.model == {"title": "Mine"}
        assert other.scales["x"].bins == (0, 1, 2)


def test_metadata_is_a_mapping_over_the_variables():
    net = jtree.BayesNet()
    net.add_variable("rain", 2)
    net.add_variable("wet", 2)
    net.metadata["wet"] = {"title": "Wet"}
    assert dict(net.metadata) == {"rain": {}, "wet": {"title": "Wet"}}
    assert list(net.metadata.filled()) == ["wet"]
    assert net.metadata.get("rian") is None
    with pytest.raises(jtree.ModelError, match=r"^unknown variable 'rian'.*'rain'"):
        net.metadata["rian"] = {}
