"""`auto` goes on without a backend that cannot start."""

import numpy as np
import pytest

import jtree
import jtree.testing
from jtree_plugins.dense import DenseBackend


class Unloadable(DenseBackend):
    name = "unloadable"

    def seconds(self, program):
        return 0.0

    loop_seconds = seconds

    def prepare(self, *given):
        raise jtree.PluginError("its library is missing")

    prepare_loop = prepare


@pytest.fixture
def unloadable():
    plugin = jtree.register(Unloadable())
    yield
    jtree.unregister(plugin)


def coin(backend="auto"):
    model = jtree.MarkovNet()
    model.add_variable("coin", 2)
    model.add_factor(["coin"], [1, 3])
    return jtree.compile(model, backend).marginals()["coin"][1]


def sequence(backend="auto"):
    return np.exp(
        jtree.HMM([0.25, 0.75], np.eye(2), np.eye(2), backend=backend).log_likelihood([1])
    )


@pytest.mark.parametrize("query", [coin, sequence])
def test_auto_goes_on_and_says_so_once(unloadable, query):
    with pytest.warns(UserWarning, match="'unloadable': its library is missing") as said:
        assert [query(), query()] == pytest.approx([0.75, 0.75])
    assert len(said) == 1
    with pytest.raises(jtree.PluginError, match="library is missing"):
        query("unloadable")


def test_a_backend_object_serves_without_being_registered():
    class Unlisted(DenseBackend):
        name = "unlisted"

    assert coin(Unlisted()) == pytest.approx(0.75)


@pytest.mark.parametrize("error", [RuntimeError, jtree.PluginError])
def test_the_conformance_suite_runs_loops(error):
    class NoLoops(DenseBackend):
        name = "no-loops"

        def prepare_loop(self, *given):
            raise error("not written yet")

    with pytest.raises(AssertionError, match="'loops' on seed 0: not written yet"):
        jtree.testing.check_backend(NoLoops(), seeds=[0])
