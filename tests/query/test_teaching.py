"""The messages of a factor tree, and the steps of an elimination, against their definitions."""

import pickle
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jtree
from jtree.testing import Oracle, garden, random_problem
from jtree.testing.models import random_evidence
from tests.query.wide_models import complete


def factor_forest(generator):
    """Each new factor holds at most one variable that an earlier one does."""
    model = jtree.FactorGraph()
    for _ in range(6):
        count = len(model.variables)
        scope = [int(generator.integers(count))] if count and generator.random() < 0.8 else []
        for variable in range(count, count + generator.integers(3)):
            model.add_variable(variable, int(generator.integers(1, 4)))
            scope.append(variable)
        scope = generator.permutation(scope).tolist()
        shape = [len(model.variables[variable]) for variable in scope]
        model.add_factor(scope, 3 * generator.random(shape) * (generator.random(shape) < 0.9))
    model.add_variable("alone", 2)
    return model


@pytest.mark.parametrize("seed", range(16))
def test_messages_obey_the_update_rules(seed):
    generator, semiring = np.random.default_rng(seed), ["sum-product", "max-product"][seed % 2]
    model = factor_forest(generator)
    evidence, likelihood = random_evidence(model, generator)
    messages = jtree.compile(model).messages(evidence, likelihood, semiring=semiring)
    for position, factor in enumerate(model.factors):
        for axis, name in enumerate(factor.variables):
            states, seen = model.variables[name], evidence.get(name, set(model.variables[name]))
            sent = [s in seen if isinstance(seen, set) else s == seen for s in states]
            sent = np.multiply(sent, likelihood.get(name, 1.0))
            for other, neighbour in enumerate(model.factors):
                if other != position and name in neighbour.variables:
                    sent = sent * messages.to_variable(other, name).values
            assert_allclose(messages.to_factor(name, position).values, sent, atol=1e-290)

            incoming = [messages.to_factor(v, position).values for v in factor.variables]
            incoming[axis] = np.ones(len(states))
            product = np.moveaxis(factor.values * reduce(np.multiply.outer, incoming), axis, 0)
            expected = (np.max if seed % 2 else np.sum)(product.reshape(len(states), -1), axis=1)
            assert_allclose(messages.to_variable(position, name).values, expected, atol=1e-290)


def test_messages_and_calibrations_print():
    assert "P(wet | rain, hose)  rain " in str(garden().messages())
    assert "message to" in str(jtree.compile(random_problem(5).model).calibrate())


def test_a_loop_and_a_missing_edge_are_named():
    with pytest.raises(jtree.ModelError, match="lies on a loop"):
        jtree.compile(complete(3)).messages()
    with pytest.raises(jtree.EvidenceError, match=r"'wet' is not a variable of P\(rain\)"):
        garden().messages().to_factor("wet", "rain")


@pytest.mark.parametrize("seed", [0, 1, 4, 5, 7, 8, 11, 14])
def test_each_table_of_an_elimination_is_the_sum_over_its_bucket(seed):
    problem = random_problem(seed)
    variables = problem.model.variables
    pool = [(f.variables, f.log_values()) for f in problem.model.to_factor_graph().factors]
    for step in jtree.eliminate(problem.model, list(variables)[::-1], **problem.given).steps:
        bucket = jtree.FactorGraph()
        for name in step.scope:
            bucket.add_variable(name, variables[name])
        for scope, logs in pool:
            if step.variable in scope:
                bucket.add_factor(scope, logs, log=True)
        own = [{k: v for k, v in given.items() if k == step.variable} for given in problem[1:]]
        rest = step.log_table.variables
        assert {*rest, step.variable} == set(step.scope)
        assert_allclose(step.log_table.values, Oracle(bucket, *own).reduce(rest), atol=1e-9)
        pool = [(rest, step.log_table.values), *(t for t in pool if step.variable not in t[0])]


@pytest.mark.parametrize("seed", range(14))
def test_a_calibration_is_the_same_however_it_is_read(seed):
    problem = random_problem(seed)
    compiled = jtree.compile(problem.model)
    if compiled.log_partition(**problem.given) == -np.inf:
        problem = problem._replace(evidence={}, likelihood={})
    whole = pickle.loads(pickle.dumps(compiled.calibrate(**problem.given)))
    for kind in ("beliefs", "messages"):
        keys = list(whole.messages if kind == "messages" else range(len(whole.cliques)))
        backwards = getattr(compiled.calibrate(**problem.given), kind)
        for key in reversed(keys):
            logs = getattr(whole, f"log_{kind}")[key].values
            expected = np.exp(logs - np.logaddexp.reduce(logs, None))
            alone = getattr(compiled.calibrate(**problem.given), kind)[key]
            for table in (alone, backwards[key], getattr(whole, kind)[key]):
                assert_allclose(table.values, expected, atol=1e-12)
