"""The pieces that the contract hands to a plugin's author."""

import numpy as np
import pytest

import jtree
import jtree.testing
from jtree.plugin import Cases, Kind, Resources, Semiring, TableRunner
from jtree.plugin.programs import program_for
from jtree_plugins.dense import DenseBackend


def test_rows_give_the_same_answers_in_blocks_of_one():
    class RowByRow(DenseBackend):
        name = "row-by-row"

        def prepare(self, program, semiring, factors, resources):
            return TableRunner(self, program, semiring.log_form, factors, batch_bytes=1)

    jtree.testing.check_backend(RowByRow(), range(5), checks=["batches", "sensitivity"])


def test_checks_from_an_iterator_run_on_every_seed(monkeypatch):
    runs = []
    monkeypatch.setitem(jtree.testing.CHECKS, "tally", lambda *_: runs.append(1))
    jtree.testing.check_backend("dense", [0, 0], checks=iter(["tally"]))
    assert len(runs) == 2


def test_a_program_from_a_bare_structure_runs_on_a_backend():
    table = np.array([[1.0, 2, 3], [4, 5, 6]])
    program = program_for([2, 3], [(0, 1)], Kind.MARGINALS)
    runner = DenseBackend().prepare(
        program, jtree.semirings()["sum-product"], [jtree.Factor((0, 1), table)], Resources()
    )
    result = runner.run(Cases(np.array([[-1, -1], [1, -1]], np.int32)))
    np.testing.assert_allclose(np.exp(result.totals), [21, 15])
    np.testing.assert_allclose(result.values[1], [0, 1, 4 / 15, 5 / 15, 6 / 15])


@pytest.mark.parametrize(
    ("sizes", "scope", "kind", "cause"),
    [
        ([2, 0], (0,), Kind.TOTAL, "needs a state"),
        ([2, 2], (1, 1), Kind.TOTAL, "distinct"),
        ([2, 2], (-1,), Kind.TOTAL, "below 2"),
        ([2, 2], (0,), Kind.JOINT, "depends on a query"),
        ([2**15] * 2, (0, 1), Kind.TOTAL, "the limit"),
    ],
)
def test_a_bad_structure_is_named(sizes, scope, kind, cause):
    with pytest.raises(jtree.Error, match=cause):
        program_for(sizes, [scope], kind)


def test_a_semiring_of_weights_must_say_how_it_reduces():
    with pytest.raises(TypeError, match="both to_log and reduction"):
        Semiring("half", np.multiply, np.sum, np.exp, to_log=np.log)
