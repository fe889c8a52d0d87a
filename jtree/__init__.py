"""jtree: a junction-tree compiler for exact inference in Bayes nets, MRFs and CRFs."""
# ruff: noqa: F401

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jtree.contract.registry import backends, plugins, register, semirings, unregister
    from jtree.data.files import read_cases
    from jtree.decisions import solve, value_of_information
    from jtree.drawing import draw
    from jtree.errors import (
        Error,
        EvidenceError,
        FormatError,
        ImpossibleEvidenceError,
        ModelError,
        PluginError,
        TooLargeError,
    )
    from jtree.factors import Factor, FactorGraph
    from jtree.formats.evidence import load_evidence, load_query
    from jtree.interop import from_pgmpy, from_pyagrum
    from jtree.learn.classifier import Classifier
    from jtree.learn.crf import CRF
    from jtree.learn.fitting import Fit, fit
    from jtree.learn.structure import learn_structure
    from jtree.models import BayesNet, InfluenceDiagram, MarkovNet
    from jtree.query import (
        Calibration,
        CliqueTree,
        CompiledModel,
        Explanation,
        FactorTables,
        Marginals,
        compile,
        triangulate,
    )
    from jtree.query.elimination import eliminate
    from jtree.runtime.starting import warm_up
    from jtree.sequences.dynamic import DynamicBayesNet
    from jtree.sequences.emissions.base import Emission
    from jtree.sequences.emissions.gaussian import Gaussian
    from jtree.sequences.emissions.poisson import Poisson
    from jtree.sequences.filtering import Filter
    from jtree.sequences.hmm import HMM
    from jtree.storage import load, save
    from jtree.table import Table

_EXPORTS = {
    "contract.registry": "backends plugins register semirings unregister",
    "data.files": "read_cases",
    "decisions": "solve value_of_information",
    "drawing": "draw",
    "errors": "Error EvidenceError FormatError ImpossibleEvidenceError ModelError PluginError "
    "TooLargeError",
    "factors": "Factor FactorGraph",
    "formats.evidence": "load_evidence load_query",
    "interop": "from_pgmpy from_pyagrum",
    "learn.classifier": "Classifier",
    "learn.crf": "CRF",
    "learn.fitting": "Fit fit",
    "learn.structure": "learn_structure",
    "models": "BayesNet InfluenceDiagram MarkovNet",
    "query": "Calibration CliqueTree CompiledModel Explanation FactorTables Marginals compile "
    "triangulate",
    "query.elimination": "eliminate",
    "runtime.starting": "warm_up",
    "sequences.dynamic": "DynamicBayesNet",
    "sequences.emissions.base": "Emission",
    "sequences.emissions.gaussian": "Gaussian",
    "sequences.emissions.poisson": "Poisson",
    "sequences.filtering": "Filter",
    "sequences.hmm": "HMM",
    "storage": "load save",
    "table": "Table",
}
"""The public names by module. Each is imported when it is first used, to keep a process short."""

_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # Type checkers read the imports above.
    __all__ = sorted(_MODULES.keys() - {"Classifier"})  # That one needs an extra.


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        globals()[name] = getattr(import_module(f"jtree.{_MODULES[name]}"), name)
        return globals()[name]
    if name.isidentifier() and not name.startswith("_") and find_spec(f"jtree.{name}"):
        return import_module(f"jtree.{name}")
    raise AttributeError(f"module 'jtree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES} - {"Classifier"})
