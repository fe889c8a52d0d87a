"""Answers do not depend on the engine, or on what else has happened in the process."""

import ctypes
import gc
import platform
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.floats import flushing
from jtree_plugins.native import llvm
from tests.plugins.models import grid, loopy_net, native
from tests.strategies import compile_with

BACKENDS = [native(engine="circuit"), native(engine="tiled"), "dense", "log", "sparse"]
each_backend = pytest.mark.parametrize("backend", BACKENDS, ids=lambda b: getattr(b, "name", b))

FLUSH_TO_ZERO, DENORMALS_ARE_ZERO = 0x8000, 0x40
each_mode = pytest.mark.parametrize(
    "mode", [FLUSH_TO_ZERO, DENORMALS_ARE_ZERO, FLUSH_TO_ZERO | DENORMALS_ARE_ZERO]
)


@contextmanager
def processor_mode(bits):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the test sets an x86 register, through Linux's C library")
    library, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    library.fegetenv(environment)
    environment[7] |= bits
    library.fesetenv(environment)
    try:
        yield
        assert flushing(), "the caller's mode must be put back"
    finally:
        environment[7] &= ~bits
        library.fesetenv(environment)


@each_mode
@each_backend
@pytest.mark.parametrize("tables", [[[1, 1e-310], [0, 1]], [[1, 2.0**-520]] * 2 + [[0, 1]]])
def test_subnormal_weights_and_products_count(backend, mode, tables):
    expected = sum(np.log(table[1]) for table in tables)
    with processor_mode(mode):
        model = jtree.MarkovNet()
        model.add_variable("a", 2)
        for table in tables:
            model.add_factor(["a"], table)
        compiled = jtree.compile(model, backend)
        assert_allclose([compiled.log_partition(), compiled.mpe().log_weight], expected)
        assert_allclose(compiled.marginals().to_numpy(), [0, 1])


@each_mode
def test_subnormal_weights_count_in_a_sequence(mode):
    expected = 2 * np.log(1e-310)
    with processor_mode(mode):
        hmm = jtree.HMM([1, 0], [[1, 1e-310], [0, 1]], [[1, 0, 0], [0, 1, 1e-310]])
        assert_allclose(hmm.log_likelihood([0, 2]), expected)


@each_mode
@pytest.mark.parametrize("count", [3, 14])
def test_subnormal_links_count_in_a_noisy_or(mode, count):
    """Given the child, a setting of the causes is as likely as it has present ones."""
    present = np.bitwise_count(np.arange(1, 2**count)).astype(float)
    shares, log_evidence = present / present.sum(), np.log(1e-310) + np.log(count / 2)
    with processor_mode(mode):
        net = jtree.BayesNet()
        net.add_variable("effect", 2)
        for cause in range(count):
            net.add_variable(cause, 2)
            net.add_cpt(cause, [0.5, 0.5])
        net.add_noisy_or("effect", dict.fromkeys(range(count), 1e-310))
        compiled, seen = jtree.compile(net), {"effect": 1}
        assert_allclose(compiled.log_probability(seen), log_evidence)
        assert_allclose(compiled.marginals([0], seen)[0][1], (count + 1) / (2 * count))
        assert_allclose(compiled.entropy(seen), -shares @ np.log(shares))
        assert compiled.mpe(seen).assignment == dict.fromkeys(net.variables, 1)


@each_mode
def test_an_absent_finding_does_not_rule_out_a_cause_that_it_nearly_does(mode):
    net = jtree.BayesNet()
    for name in "root", "cause", "finding", "proof":
        net.add_variable(name, 2)
    net.add_cpt("root", [0.5, 0.5])
    net.add_noisy_or("cause", {"root": 1})
    net.add_noisy_max("finding", {"cause": [[1, 0], [1e-310, 1]]})
    net.add_cpt("proof", np.eye(2), ["cause"])
    expected = np.log(0.5) + np.log(1e-310)
    with processor_mode(mode):
        compiled = compile_with(net, once=True, simplify=True, chains=True)
        assert_allclose(compiled.log_probability({"finding": 0, "proof": 1}), expected)


@each_backend
def test_numpy_may_be_set_to_raise(backend):
    def answers():
        compiled = jtree.compile(grid(3, 3, strength=500), backend)
        marginals, sample = compiled.marginals().to_numpy(), compiled.sample(3, seed=0)
        return [*marginals, compiled.log_partition(), compiled.mpe().log_weight, *sample.iloc[0]]

    with np.errstate(all="raise"):
        raising = answers()
    assert raising == answers()


@pytest.mark.parametrize("seed", range(4))
def test_a_seed_gives_one_sample_on_every_engine(seed):
    model = loopy_net(seed, 14)
    first, *others = (jtree.compile(model, b).sample(50, seed=1, evidence={3: 0}) for b in BACKENDS)
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize("seed", range(6))
def test_every_engine_breaks_ties_alike(seed):
    """Tenths are inexact, so equal sums of them differ in their last bits."""
    generator, model = np.random.default_rng(seed), jtree.MarkovNet()
    for node in range(40):
        model.add_variable(node, 3)
        for other in {max(node - 1, 0), max(node - 3, 0)} - {node}:
            model.add_factor([node, other], 1.1 * generator.integers(3, size=(3, 3)) - 3, log=True)
    choices = [
        (compiled.mpe().assignment, compiled.marginal_map([0, 1, 2]).assignment)
        for compiled in (jtree.compile(model, backend) for backend in BACKENDS)
    ]
    assert all(choice == choices[0] for choice in choices)


@each_backend
def test_tiny_log_weights_are_not_taken_for_ties(backend):
    model = jtree.MarkovNet()
    model.add_variable("spin", 2)
    model.add_factor(["spin"], [-1e-21, 1e-21], log=True)
    assert jtree.compile(model, backend).mpe().assignment == {"spin": 1}


def test_a_failure_to_compile_shows_as_a_plugin_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "jtree_plugins.native.runner", None)
    with pytest.raises(jtree.PluginError, match="cannot load or compile"):
        jtree.compile(grid(2, 2), native()).marginals()


def test_machine_code_is_freed():
    def grown():
        for _ in range(30):
            llvm.MachineCode(llvm.ir.Module())
        gc.collect()
        return psutil.Process().memory_info().rss

    before = grown()
    assert grown() - before < 30 * 15_000
