"""A runner that takes other factors, and the states that zeros rule out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.testing import garden
from tests.plugins.models import native

each_engine = pytest.mark.parametrize("engine", ["circuit", "tiled"])


def banded(seed, count=12):
    """A net with many zeros, in which a few findings rule out many states."""
    generator, net = np.random.default_rng(seed), jtree.BayesNet()
    sizes = generator.choice([2, 3, 5, 9, 70], count, p=[0.2, 0.3, 0.3, 0.15, 0.05])
    for name, size in enumerate(sizes):
        parents = generator.permutation(name)[: generator.integers(3)].tolist()
        centres = generator.integers(size, size=(*sizes[parents], 1))
        table = generator.random((*sizes[parents], size)) * (abs(np.arange(size) - centres) <= 1)
        net.add_variable(name, size)
        net.add_cpt(name, table / table.sum(-1, keepdims=True), parents)
    return net


@each_engine
@pytest.mark.parametrize("seed", range(8))
def test_ruling_out_states_changes_no_answer(engine, seed):
    ours, reference = (jtree.compile(banded(seed), b) for b in (native(engine=engine), "log"))
    for turn, case in enumerate(reference.sample(4, seed=seed).to_dict("records")):
        found = {name: case[name] for name in range(11, 2, -1 - turn)}
        queries = [
            lambda c, e: c.marginals(evidence=e).to_numpy(),
            lambda c, e: c.joint([0, 1], evidence=e).values,
            lambda c, e: c.log_partition(e),
            lambda c, e: list(c.mpe(e).assignment.values()),
            lambda c, e: c.marginal_map([0, 2], e).log_weight,
            lambda c, e: c.sample(5, seed=0, evidence=e).to_numpy(int),
        ]
        for query in queries:
            assert_allclose(query(ours, found), query(reference, found), atol=1e-12)


@each_engine
def test_other_tables_leave_every_earlier_model_as_it_was(engine):
    """The new tables fill zeros, make new ones, and leave float64's range."""
    net, generator = banded(1), np.random.default_rng(0)
    models = [jtree.compile(net, native(engine=engine))]
    for turn, name in enumerate([3, 5, 3, 7, 9, 5]):
        table = generator.random(net.cpt(name).values.shape)
        table[..., 0] *= [1, 0, 1e-300][turn % 3]
        models.append(models[turn // 2].with_tables({name: table / table.sum(-1, keepdims=True)}))
        for compiled in models[::-1]:
            fresh = jtree.compile(compiled.model, "log")
            assert_allclose(compiled.marginals().to_numpy(), fresh.marginals().to_numpy())
            assert compiled.mpe().assignment == fresh.mpe().assignment


def test_other_tables_are_not_prepared_again():
    backend, prepared = native(), []
    prepare = backend.prepare
    backend.prepare = lambda *given: prepared.append(given) or prepare(*given)
    compiled = jtree.compile(garden().model, backend)
    for rain in 0.1, 0.2, 0.3:
        posterior = compiled.with_tables({"rain": [1 - rain, rain]}).marginals("rain")
        assert_allclose(posterior.to_numpy(), [1 - rain, rain])
    assert len(prepared) == 1
