import pickle

import numpy as np
import pytest

import jtree


@pytest.mark.parametrize("seed", range(8))
def test_packed_factors_read_back_as_given_whatever_comes_between(seed):
    rng, graph, given = np.random.default_rng(seed), jtree.FactorGraph(), []
    sizes = [1, 2, 3, 4 if seed % 2 else 40]
    for name, size in enumerate(sizes):
        graph.add_variable(name, size)
    for _ in range(30):
        scope = tuple(rng.permutation(4)[: rng.integers(4)].tolist())
        table, log = np.array(rng.random([sizes[v] for v in scope]), order="F"), rng.random() < 0.5
        if rng.random() < 0.3:
            graph.add_factors([scope] * 2, [table] * 2, log)
            given += [(scope, table.copy(), log)] * 2
        else:
            graph.add_factor(scope, table, log)
            given.append((scope, table.copy(), log))
        table[...] = -1
        if (turn := rng.integers(20)) == 0:
            graph.replace_factor(0, given[0][1] + 1, not given[0][2])
            given[0] = given[0][0], given[0][1] + 1, not given[0][2]
        elif turn < 4:
            assert graph.factors[-1].variables == scope
        elif turn < 7:
            graph, original = pickle.loads(pickle.dumps(graph)).copy(), graph
            original.copy().add_factor([0], [1])
            assert len(original.factor_list) == len(given)
    scopes, tables, logs = map(list, zip(*given, strict=True))
    bulk = graph.factor_list
    assert (bulk.scopes, list(bulk.logs)) == (scopes, logs)
    np.testing.assert_array_equal(bulk.entries(), np.concatenate(tables, axis=None))
    assert bulk.entry_count() == len(bulk.entries())
    for factor, (scope, table, log) in zip(graph.factors, given, strict=True):
        assert (factor.variables, factor.log, factor.values.tolist()) == (
            scope,
            log,
            table.tolist(),
        )
