import pytest

import jtree
import jtree.testing
from jtree_plugins.dense import DenseBackend
from tests.plugins.models import native


@pytest.mark.parametrize("backend", ["native", "dense", "log"])
def test_backends(backend):
    jtree.testing.check_backend(backend, range(70))


@pytest.mark.parametrize("engine", ["circuit", "tiled"])
def test_each_native_engine(engine):
    jtree.testing.check_backend(native(engine=engine), range(210))


def test_native_where_the_processor_has_no_range_flags():
    jtree.testing.check_backend(native(plain=False), range(14))


@pytest.mark.parametrize("semiring", list(jtree.semirings()))
def test_semirings(semiring):
    jtree.testing.check_semiring(semiring)


def test_the_suite_catches_a_backend_that_underflows():
    class Unguarded(DenseBackend):
        name = "unguarded"

        def prepare(self, program, semiring, factors, resources):
            return jtree.plugin.TableRunner(self, program, semiring, factors)

    with pytest.raises(AssertionError, match="'unguarded' fails the check"):
        jtree.testing.check_backend(Unguarded())
    assert "unguarded" not in jtree.backends()


def test_the_suite_catches_a_backend_that_sums_where_it_should_maximise():
    class AlwaysAdds(DenseBackend):
        name = "adds"

        def contract(self, left, right, axes, semiring):
            return super().contract(left, right, axes._replace(maximise=False), semiring)

    with pytest.raises(AssertionError, match="marginal_map"):
        jtree.testing.check_backend(AlwaysAdds())


def test_the_suite_catches_a_semiring_that_does_not_distribute():
    import numpy as np

    with pytest.raises(AssertionError, match="distributes"):
        jtree.testing.check_semiring(jtree.plugin.Semiring("plus-plus", np.add, np.sum, np.exp))
