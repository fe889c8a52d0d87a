"""jtree: a junction-tree compiler for exact inference in Bayes nets, MRFs and CRFs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jtree.contract.registry import backends, plugins, register, semirings, unregister
from jtree.errors import (
    Error,
    EvidenceError,
    FormatError,
    ImpossibleEvidenceError,
    ModelError,
    PluginError,
    TooLargeError,
)
from jtree.formats import load_evidence, load_query
from jtree.interop import from_pgmpy, from_pyagrum
from jtree.models import BayesNet, Factor, FactorGraph, InfluenceDiagram, MarkovNet
from jtree.query import (
    Calibration,
    CliqueTree,
    CompiledModel,
    Explanation,
    FactorTables,
    Marginals,
    compile,
    eliminate,
    triangulate,
)
from jtree.runtime.starting import warm_up
from jtree.storage import load, save
from jtree.table import Table

if TYPE_CHECKING:
    from jtree.data.files import read_cases
    from jtree.decisions import solve, value_of_information
    from jtree.drawing import draw
    from jtree.learn.classifier import Classifier as Classifier
    from jtree.learn.crf import CRF
    from jtree.learn.fitting import Fit, fit
    from jtree.learn.structure import learn_structure
    from jtree.sequences.dynamic import DynamicBayesNet
    from jtree.sequences.emissions.base import Emission
    from jtree.sequences.emissions.gaussian import Gaussian
    from jtree.sequences.emissions.poisson import Poisson
    from jtree.sequences.filtering import Filter
    from jtree.sequences.hmm import HMM

_SLOW_TO_IMPORT = {
    "CRF": "jtree.learn.crf",
    "Classifier": "jtree.learn.classifier",  # It needs an extra, so `import *` leaves it out.
    "DynamicBayesNet": "jtree.sequences.dynamic",
    "Emission": "jtree.sequences.emissions.base",
    "Filter": "jtree.sequences.filtering",
    "Fit": "jtree.learn.fitting",
    "Gaussian": "jtree.sequences.emissions.gaussian",
    "HMM": "jtree.sequences.hmm",
    "Poisson": "jtree.sequences.emissions.poisson",
    "solve": "jtree.decisions",
    "value_of_information": "jtree.decisions",
    "fit": "jtree.learn.fitting",
    "learn_structure": "jtree.learn.structure",
    "read_cases": "jtree.data.files",
    "draw": "jtree.drawing",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("jtree.testing")
    if name not in _SLOW_TO_IMPORT:
        raise AttributeError(f"module 'jtree' has no attribute {name!r}")
    return getattr(import_module(_SLOW_TO_IMPORT[name]), name)


__all__ = [
    "CRF",
    "HMM",
    "BayesNet",
    "Calibration",
    "CliqueTree",
    "CompiledModel",
    "DynamicBayesNet",
    "Emission",
    "Error",
    "EvidenceError",
    "Explanation",
    "Factor",
    "FactorGraph",
    "FactorTables",
    "Filter",
    "Fit",
    "FormatError",
    "Gaussian",
    "ImpossibleEvidenceError",
    "InfluenceDiagram",
    "Marginals",
    "MarkovNet",
    "ModelError",
    "PluginError",
    "Poisson",
    "Table",
    "TooLargeError",
    "backends",
    "compile",
    "draw",
    "eliminate",
    "fit",
    "from_pgmpy",
    "from_pyagrum",
    "learn_structure",
    "load",
    "load_evidence",
    "load_query",
    "plugins",
    "read_cases",
    "register",
    "save",
    "semirings",
    "solve",
    "triangulate",
    "unregister",
    "value_of_information",
    "warm_up",
]
