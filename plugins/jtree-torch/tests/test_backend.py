"""Both engines of the backend, on the CPU and on CUDA where there is a device.

With TRITON_INTERPRET=1 the Triton kernels run on the CPU too, slowly.
"""

import os
import subprocess
import sys
from itertools import combinations
from math import inf

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch.overrides import TorchFunctionMode

import jtree
import jtree.testing
from jtree.plugin import Axes
from jtree_torch import TorchBackend
from jtree_torch.contraction import Limits, contract

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
NO_INTERPRETER = pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="not interpreted")


@pytest.fixture(
    params=[
        pytest.param(("cpu", False), id="cpu"),
        pytest.param(("cpu", True), id="interpreted", marks=NO_INTERPRETER),
        pytest.param(("cuda", False), id="cuda-stepwise", marks=NO_CUDA),
        pytest.param(("cuda", True), id="cuda-fused", marks=NO_CUDA),
    ]
)
def backend(request):
    return TorchBackend("tested", *request.param)


def grid(side, states=2, spread=1.0):
    generator, model = np.random.default_rng(0), jtree.MarkovNet()
    for node in range(side * side):
        model.add_variable(node, states)
        for other in [node - 1] * (node % side > 0) + [node - side] * (node >= side):
            table = spread * generator.normal(size=(states, states))
            model.add_factor([other, node], table, log=True)
    return model


@pytest.mark.parametrize("first", range(0, 28, 7))
def test_conformance(backend, first):
    jtree.testing.check_backend(backend, range(first, first + 7))


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("max_memory", [None, 400_000])
def test_large_tables_with_findings_in_every_query(backend, spread, max_memory):
    """Sums in stages, merged axes, and recomputing and slicing, which small models never reach."""
    model, given = grid(7, 3, spread), {"evidence": {3: 1, 24: 2, 30: {0, 2}}}
    ours, theirs = (
        jtree.compile(model, each, max_memory=m)
        for each, m in [(backend, max_memory), ("log", None)]
    )
    assert_allclose(
        ours.marginals(**given).to_numpy(), theirs.marginals(**given).to_numpy(), atol=1e-10
    )
    assert ours.log_partition(**given) == pytest.approx(theirs.log_partition(**given))
    best = [[each.assignment for each in c.top_k(4, **given)] for c in (ours, theirs)]
    assert best[0] == best[1]
    if max_memory is None:
        cases = theirs.sample(20, seed=0, **given)
        assert ours.sample(20, seed=0, **given).equals(cases)
        cases = cases.mask(np.random.default_rng(0).random(cases.shape) < 0.7)
        assert_allclose(ours.predict_proba(cases), theirs.predict_proba(cases), atol=1e-10)


def test_ties_go_as_on_other_backends(backend):
    model = grid(2, 40, spread=0)
    best = [
        [each.assignment for each in jtree.compile(model, b).top_k(50)] for b in (backend, "log")
    ]
    assert best[0] == best[1]


def test_a_state_far_below_the_range_comes_back(backend, flush_to_zero):
    """Each factor fits float64. Half of them sink one state by 1e-3000, and the rest the other."""
    model = jtree.MarkovNet()
    for node in range(60):
        model.add_variable(node, 2)
        model.add_factor([node], [1, 1e-100] if node < 30 else [1e-100, 1])
        if node:
            model.add_factor([node - 1, node], np.eye(2))
    compiled = jtree.compile(model, backend)
    assert compiled.log_partition() == pytest.approx(np.log(2) - 3000 * np.log(10))
    assert_allclose(compiled.marginals().to_numpy(), 0.5)


def test_a_total_far_above_the_range_is_right(backend):
    model = jtree.MarkovNet()
    for node in range(400):
        model.add_variable(node, 9)
    assert jtree.compile(model, backend).log_partition() == pytest.approx(400 * np.log(9))


def test_a_subnormal_weight_counts_when_the_processor_flushes(backend, request):
    model = jtree.MarkovNet()
    model.add_variable("a", 3)
    model.add_factor(["a"], [1, 1e-310, 3e-310])
    request.getfixturevalue("flush_to_zero")
    posterior = jtree.compile(model, backend).marginals(evidence={"a": {1, 2}})
    assert_allclose(posterior.to_numpy(), [0, 0.25, 0.75])


class Transfers(TorchFunctionMode):
    """Counts the calls that would move data between the host and a device, or wait for it."""

    READS = ("cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__")
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        moves = name == "to" and isinstance(args[1], torch.device)
        self.count += moves or name in self.READS or any(isinstance(a, np.ndarray) for a in args)
        return function(*args, **kwargs or {})


GIVEN = {"evidence": {0: 1}, "likelihood": {1: [0.3, 0.6]}}
QUERIES = {
    "marginals": lambda compiled: compiled.marginals(**GIVEN),
    "mpe": lambda compiled: compiled.mpe(**GIVEN),
    "sample": lambda compiled: compiled.sample(3, seed=0, **GIVEN),
    "rows": lambda compiled: compiled.predict_proba(pd.DataFrame({0: [0, 1], 5: [None, 1]})),
}


@pytest.mark.parametrize("query", QUERIES)
def test_the_transfers_of_a_query_do_not_grow_with_the_model(backend, query):
    counts = []
    for side in 3, 10:
        compiled = jtree.compile(grid(side), backend)
        QUERIES[query](compiled)  # The first query also uploads the factors.
        with Transfers() as transfers:
            QUERIES[query](compiled)
        counts.append(transfers.count)
    assert 0 < counts[0] == counts[1] <= 8


@pytest.mark.parametrize("limits", [Limits(), Limits(variables=2), Limits(entries=1)])
@pytest.mark.parametrize("maximise", [False, True])
@pytest.mark.parametrize("logs", [False, True])
def test_a_step_in_pieces_gives_the_same_table(logs, maximise, limits):
    generator = torch.Generator().manual_seed(0)
    left, right = torch.rand(2, 2, 3, 3, 3, 3, 3, dtype=torch.float64, generator=generator)
    left[0, 0] = 0
    axes = Axes((0, 1, 2, 3, 4), (5, 3, 4, 6, 2), (0, 1, 6), maximise)
    product = torch.mul(*axes.align(left, right))
    expected = (torch.amax if maximise else torch.sum)(product, axes.reduced)
    if logs:
        left, right, expected = left.log(), right.log(), expected.log()
    torch.testing.assert_close(contract(left, right, axes, logs, limits), expected)


@NO_CUDA
@pytest.mark.parametrize("fused", [False, True])
def test_a_clique_of_more_variables_than_cuda_has_axes(fused):
    """All pairs of 27 spins attract alike, so the answers follow from counting."""
    model, count = jtree.MarkovNet(), 27
    for node in range(count):
        model.add_variable(node, 2)
        model.add_factor([node], [0, 0.1], log=True)
    for pair in combinations(range(count), 2):
        model.add_factor(pair, 0.05 * np.eye(2), log=True)
    up = np.arange(count + 1)
    ways = np.cumprod([1, *((count - up[:-1]) / up[1:])])
    weights = ways * np.exp(0.1 * up + 0.05 * (351 - up * (count - up)))
    compiled = jtree.compile(model, TorchBackend(device="cuda", fused=fused), max_memory=inf)
    assert_allclose(compiled.marginals().to_numpy()[1::2], weights @ up / count / weights.sum())
    assert set(compiled.mpe().assignment.values()) == {1}


@NO_CUDA
def test_an_index_alternating_between_the_operands_passes_cudas_limit_too():
    left, right = torch.rand(2, 1, *[2] * 14, dtype=torch.float64, device="cuda")
    axes = Axes(tuple(range(0, 28, 2)), tuple(range(1, 28, 2)), tuple(range(27)))
    product = contract(left, right, axes, False, Limits())
    assert float(product.flatten()[-1]) == pytest.approx(
        float(left.flatten()[-1] * right.flatten()[-2:].sum())
    )


def test_loading_the_plugin_does_not_import_torch():
    code = "import jtree, sys; print('torch' in jtree.backends(), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["True", "False"]


def test_what_it_cannot_do_is_named():
    model = jtree.testing.random_problem(0).model
    with pytest.raises(jtree.PluginError, match="not weights"):
        jtree.compile(model, "torch").evaluate("count")
    with pytest.raises(jtree.PluginError, match="no float64 tensors on 'abacus'"):
        jtree.compile(model, TorchBackend(device="abacus")).marginals()
