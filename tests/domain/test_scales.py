from itertools import pairwise
from math import inf, nan

import numpy as np
import pytest

import jtree
from jtree.domain.scales import Scale


def by_definition(edges, number):
    bins = [sorted(pair) for pair in pairwise(edges)]
    points = [i for i, (low, high) in enumerate(bins) if low == number == high]
    inside = [i for i, (low, high) in enumerate(bins) if low <= number < high]
    top = [i for i, (low, high) in enumerate(bins) if low < number == high == max(edges)]
    return (points or inside or top or [-1])[0]


@pytest.mark.parametrize(
    "edges", [[0, 18, 65], [-inf, 0, inf], [0, 0, 5, 5, 9, 9], [65, 18, 18, 0], [0.1, 0.7, 1.3]]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_number_finds_its_bin(edges, dtype):
    numbers = [*edges, -inf, inf, nan, *np.arange(-2, 70, 0.5)]
    found = Scale.checked("x", edges, None).find(np.array(numbers, dtype))
    assert found.tolist() == [by_definition(edges, number) for number in numbers]
    many = Scale.checked("x", edges, None).find(np.array(numbers * 10, dtype))
    assert many.tolist() == found.tolist() * 10


def net_with(*states, **scale):
    net = jtree.BayesNet()
    net.add_variable("x", *states, **scale)
    net.add_cpt("x")
    return net


def test_numbers_are_evidence_however_they_are_written():
    compiled = jtree.compile(net_with(bins=[0, 18, 65, inf]))
    for number in 30, 18.0, np.float32(64.5), np.int8(18), " 30 ", "30,5", "3e1", "18 to 65":
        assert compiled.marginals(evidence={"x": number})["x"]["18 to 65"] == 1
    for number, advice in (-1, "from 0 to inf"), (True, "choices"):
        with pytest.raises(jtree.EvidenceError, match=advice):
            compiled.domain.state(0, number)


def test_an_equal_label_wins_over_a_bin():
    index = net_with(["7", "high", 1], bins=[0, 5, 10, 15]).domain().state_indexes[0]
    numbers = [7, 7.5, 1, 2, 16]
    assert [index.find(number) for number in numbers] == [0, 1, 2, 0, None]
    assert index.find_numbers(np.array(numbers)).tolist() == [0, 1, 2, 0, -1]


def test_a_value_finds_its_state_if_only_one_has_it():
    index = net_with(["a", "b", "c"], values=[4, 1.5, 4]).domain().state_indexes[0]
    assert index.find_numbers(np.array([1.5, 4, 2])).tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bins": [0, 2, 1]}, "in order"),
        ({"bins": 3}, "2 or more numbers"),
        ({"bins": [0, nan]}, "2 or more numbers"),
        ({"values": [0, inf]}, "finite"),
        ({"bins": [0, 1], "values": [0]}, "not both"),
        ({"states": 3, "bins": [0, 1]}, "3 states, but 1 bins"),
        ({}, "as a list or a count"),
    ],
)
def test_a_bad_scale_declares_nothing(arguments, message):
    net = jtree.BayesNet()
    with pytest.raises(jtree.ModelError, match=message):
        net.add_variable("x", **arguments)
    assert net.variables == net.scales == {}


@pytest.mark.parametrize("bins", [(0, 1, 1, 2.5), (3, 2, 2, 2, 0), (-np.inf, 0, 0, np.inf)])
def test_one_number_finds_the_bin_that_it_would_in_an_array(bins):
    scale, numbers = Scale(bins=bins), [-np.inf, *np.arange(-1, 4, 0.5).tolist(), np.inf]
    assert list(map(scale.find_one, numbers)) == scale.find(np.array(numbers)).tolist()
