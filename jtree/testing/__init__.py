"""The conformance suite: every query on seeded models, against enumeration.

    import jtree.testing

    def test_my_backend():
        jtree.testing.check_backend("mine")

A failure is an `AssertionError` that names the check and the seed.
"""

from jtree.testing.backends import CHECKS, check_backend
from jtree.testing.models import Problem, garden, random_problem, umbrella
from jtree.testing.oracle import Oracle
from jtree.testing.semirings import check_semiring

__all__ = [
    "CHECKS",
    "Oracle",
    "Problem",
    "check_backend",
    "check_semiring",
    "garden",
    "random_problem",
    "umbrella",
]
