"""Finding and registering plugins. A broken one never stops the rest."""

import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main
from jtree.plugin import Semiring, hookimpl
from jtree_plugins.dense import DenseBackend

registry = import_module("jtree.contract.registry").registry

OFFER = """
from jtree.plugin import hookimpl
from jtree_plugins.dense import DenseBackend

def named(name):
    return type("Offered", (DenseBackend,), {{"name": name}})()

@hookimpl
def jtree_backends():
    return [named(name) for name in {names!r}]
"""

BROKEN = {
    "missing": ("import a_library_that_is_not_installed", "ModuleNotFoundError"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "squats": (OFFER.format(names=["half", "native"]), "name 'native' is already used"),
    "reserved": (OFFER.format(names=["auto"]), "name 'auto' is already used"),
    "future": (OFFER.format(names=["later"]) + "jtree_contract = 99", "contract 99"),
    "misspelt": (
        OFFER.format(names=["typo"]).replace("jtree_backends", "jtree_bakends"),
        "bakends",
    ),
    "nameless": (OFFER.format(names=[None]), "has no name"),
    "classes": (OFFER.format(names=["x"]).replace("})()", "})"), "is not a Backend"),
    "dense": (OFFER.format(names=["other"]), "'dense' is already registered"),
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A distribution on the path, with the broken plugins and one good one."""
    sources = {name: source for name, (source, _) in BROKEN.items()}
    sources["working"] = OFFER.format(names=["good"])
    info = tmp_path / "third_party-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: third-party\nVersion: 1.0\n")
    points = "".join(f"{name} = a_plugin_{name}\n" for name in sources)
    (info / "entry_points.txt").write_text(f"[jtree]\n{points}")
    for name, source in sources.items():
        (tmp_path / f"a_plugin_{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    registry.cache_clear()
    yield
    registry.cache_clear()
    for name in sources:
        sys.modules.pop(f"a_plugin_{name}", None)


@pytest.fixture
def coin():
    model = jtree.MarkovNet()
    model.add_variable("coin", 2)
    model.add_factor(["coin"], [1, 3])
    return model


@pytest.fixture
def register():
    names = []
    yield lambda plugin: names.append(jtree.register(plugin))
    for name in names:
        jtree.unregister(name)


class Picky(DenseBackend):
    name = "picky"

    def supports(self, program, semiring):
        return None if semiring.reduction == "sum" else "it only sums"

    def seconds(self, program):
        return 0.0


def test_the_built_in_plugins_load():
    assert [status for status in jtree.plugins() if status.error] == []
    assert {"native", "dense", "log", "sparse"} <= set(jtree.backends())


@pytest.mark.usefixtures("installed")
def test_broken_plugins_are_reported_and_add_nothing(coin):
    errors = {status.name: status.error for status in jtree.plugins() if status.error}
    assert errors.keys() == BROKEN.keys()
    for name, (_, cause) in BROKEN.items():
        assert cause in errors[name]
    assert not {"half", "auto", "later", "typo", "other"} & set(jtree.backends())
    assert type(jtree.backends()["native"]).__module__.startswith("jtree_plugins")
    assert jtree.compile(coin, "good").marginals()["coin"][1] == pytest.approx(0.75)


@pytest.mark.usefixtures("installed")
def test_errors_reach_the_user(coin):
    with pytest.raises(jtree.PluginError, match=r"no backend is named 'later'.*contract 99"):
        jtree.compile(coin, "later")
    shown = CliRunner().invoke(main, ["plugins"]).output
    assert "good" in shown
    assert "a_library_that_is_not_installed" in shown


def test_a_named_backend_that_declines_says_why(coin, register):
    register(Picky())
    with pytest.raises(jtree.PluginError, match=r"'picky' cannot run this query: it only sums"):
        jtree.compile(coin, "picky").mpe()


def test_auto_takes_the_fastest_backend_that_accepts(coin, register):
    register(Picky())
    compiled = jtree.compile(coin)
    assert compiled.info.backend == "picky"
    assert compiled.mpe().assignment == {"coin": 1}


def test_a_new_semiring_works_at_once(coin, register):
    register(Semiring("squares", np.multiply, np.sum, lambda logs: np.exp(2 * logs)))
    for backend in ("auto", "dense", "sparse"):
        assert jtree.compile(coin, backend).evaluate("squares") == pytest.approx(10)


def test_an_object_with_hooks_is_added_whole_and_removed_whole():
    class Both:
        @hookimpl
        def jtree_backends(self):
            return [Picky()]

        @hookimpl
        def jtree_semirings(self):
            return [Semiring("plain", np.multiply, np.sum, np.exp)]

    assert jtree.register(Both()) == "Both"
    assert jtree.plugins()[-1] == ("Both", ("picky",), ("plain",), None)
    jtree.unregister("Both")
    assert "picky" not in jtree.backends()
    assert "plain" not in jtree.semirings()
    with pytest.raises(jtree.PluginError, match="no plugin is named 'Both'"):
        jtree.unregister("Both")


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (Semiring("count", np.multiply, np.sum, np.exp), "already used"),
        (DenseBackend(), "already registered"),
        (Picky, "an instance"),
        (SimpleNamespace(jtree_backends=lambda: [Picky()]), "hookimpl"),
    ],
)
def test_a_failed_registration_changes_nothing(plugin, cause):
    before = jtree.plugins()
    with pytest.raises(jtree.PluginError, match=cause):
        jtree.register(plugin)
    assert jtree.plugins() == before
