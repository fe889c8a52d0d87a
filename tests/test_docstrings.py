"""Every public call's docstring names its arguments and has an example, which `test_docs` runs."""

import inspect
import re

import pytest

import jtree
from jtree.decisions.strategy import Policy, Strategy
from jtree.display.picture import Drawing
from jtree.query.elimination import Elimination
from jtree.query.influence import Influences
from jtree.query.messages import Messages
from jtree.query.sensitivity import Sensitivity

MADE_BY_JTREE = [
    *(Drawing, Elimination, Influences, Messages, Policy, Sensitivity, Strategy),
    *(jtree.Calibration, jtree.CliqueTree, jtree.CompiledModel, jtree.Explanation),
    *(jtree.FactorTables, jtree.Filter, jtree.Fit, jtree.Marginals),
]
"""Users receive these, and never call their constructors."""

PREMISES = {"evidence", "likelihood", "do"}
"""Every query takes these, so `CompiledModel` describes them once."""


def public_calls():
    """The name of each call, the call, and its versions from the class to its bases."""
    exported = [getattr(jtree, name) for name in jtree.__all__]
    for owner in dict.fromkeys([*exported, *MADE_BY_JTREE]):
        if inspect.isclass(owner) and issubclass(owner, Exception):
            continue
        yield owner.__name__, owner, [owner]
        for name, method in inspect.getmembers(owner, inspect.isroutine):
            is_ours = (getattr(method, "__module__", None) or "").startswith("jtree")
            if is_ours and callable(method) and not name.startswith("_"):
                versions = [getattr(base, name) for base in owner.__mro__ if name in vars(base)]
                yield f"{owner.__name__}.{name}", method, versions


def faults(call, versions):
    """An override with no docstring of its own is described by the method that it overrides."""
    docstring = next(filter(None, (version.__doc__ for version in versions)), "")
    prose, prompt, _ = docstring.partition(">>>")
    arguments = () if call in MADE_BY_JTREE else inspect.signature(call).parameters
    found = [] if prompt else ["an example"]
    return found + sorted(set(arguments) - {"self", *PREMISES, *re.findall(r"\w+", prose)})


def test_public_calls_give_their_arguments_and_an_example():
    lacking = {name: faults(call, versions) for name, call, versions in public_calls()}
    assert len(lacking) > 200
    assert {name: found for name, found in lacking.items() if found} == {}


def test_the_classifier_does_too():
    pytest.importorskip("sklearn")
    for name in "fit", "predict", "predict_proba", "predict_log_proba":
        method = getattr(jtree.Classifier, name)
        assert faults(method, [method]) == [], name
