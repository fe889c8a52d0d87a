import numpy as np
import pytest

import jtree


def alarm():
    net = jtree.BayesNet()
    for name in "power", "motor", "alarm":
        net.add_variable(name, ["off", "on"])
    net.add_cpt("power", [0.4, 0.6])
    net.add_cpt("motor", [[1, 0], [0.5, 0.5]], ["power"])
    rows = [[[1, 0], [0, 0]], [[0.2, 0.8], [0.9, 0.1]]]
    net.add_cpt("alarm", rows, ["power", "motor"], allow_undefined=True)
    return net


def test_an_undefined_row_is_accepted_until_it_can_occur():
    compiled = jtree.compile(alarm(), backend="dense")
    assert compiled.marginals()["alarm"]["on"] == pytest.approx(0.27)
    message = r"'alarm' is undefined in the row \{'power': 'off', 'motor': 'on'\}"
    with pytest.raises(jtree.ModelError, match=message):
        compiled.with_tables({"motor": [[0.9, 0.1], [0.5, 0.5]]})
    with pytest.raises(jtree.ModelError, match=message):
        jtree.compile(alarm().do({"motor": "on"}))
    jtree.compile(alarm().do({"motor": "on", "power": "on"}))
    jtree.compile(alarm().do({"motor": "on", "alarm": "on"}))


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_rows_of_probability_zero_may_be_undefined(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, 8).tolist()
    net, operands = jtree.BayesNet(), []
    for name, size in enumerate(sizes):
        net.add_variable(name, size)
        parents = rng.permutation(name)[:2].tolist()
        table = rng.random([sizes[v] for v in [*parents, name]])
        table *= table >= table.max(axis=-1, keepdims=True) * rng.choice([0, 0.7, 1, 1])
        net.add_cpt(name, table / table.sum(axis=-1, keepdims=True), parents)
        operands += [table, [*parents, name]]
    net.add_variable("last", 2)
    joint = np.einsum(*operands, [7, 5, 6])
    for row in np.ndindex(joint.shape):
        table = np.full((*joint.shape, 2), 0.5)
        table[row] = 0
        net.add_cpt("last", table, [7, 5, 6], allow_undefined=True)
        if joint[row]:
            with pytest.raises(jtree.ModelError, match="can occur"):
                net.validate()
        else:
            net.validate()


def test_the_zero_that_rules_a_row_out_may_be_far_above_it():
    net = jtree.BayesNet()
    net.add_variable(0, 2)
    net.add_cpt(0, [1, 0])
    for name in range(1, 41):
        net.add_variable(name, 2)
        net.add_cpt(name, np.diag([1, name % 20 > 0]), name - 1, allow_undefined=True)
    net.validate()
    with pytest.raises(jtree.ModelError, match=r"of 20 is undefined in the row \{19: 1\}"):
        net.do({0: 1}).validate()
