"""The compiled model: evidence in, results out."""

from jtree.query.calibration import Calibration
from jtree.query.cliques import CliqueTree, triangulate
from jtree.query.compiled import CompiledModel, compile
from jtree.query.explanation import Explanation
from jtree.query.results import FactorTables, Marginals

__all__ = [
    "Calibration",
    "CliqueTree",
    "CompiledModel",
    "Explanation",
    "FactorTables",
    "Marginals",
    "compile",
    "triangulate",
]
