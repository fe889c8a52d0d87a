"""Imports run one way, and private names stay private."""

import ast
import inspect
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import jtree
import jtree.testing

ROOT = Path(__file__).parent.parent

LAYERS = [
    "arrays collector errors limits progress jit",
    "compilable floats rows",
    "domain files",
    "display",
    "table",
    "factors structure",
    "program",
    "contract",
    "runtime",
    "models plugin",
    "formats interop",
    "data",
    "query",
    "drawing learn testing",
    "decisions sequences",
    "storage",
    "cli",
    "__main__",
]
"""Each part of the core may import only those on earlier lines."""

RANK = {part: rank for rank, line in enumerate(LAYERS) for part in line.split()}
HELPERS = ("compilable", "factors", "floats", "jit", "progress", "rows")
PUBLIC = {"jtree", "jtree.plugin", "jtree.testing", *(f"jtree.{name}" for name in HELPERS)}


def module_name(path):
    base = ROOT if path.is_relative_to(ROOT / "jtree") else ROOT / "plugins"
    return ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__")


@cache
def nodes(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imports(path):
    """Every module that a file imports: at once, lazily, or only for type checkers."""
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


CORE = sorted((ROOT / "jtree").rglob("*.py"))
PLUGINS = sorted((ROOT / "plugins").rglob("*.py"))
MODULES = {module_name(path): path for path in CORE + PLUGINS}


def test_the_core_imports_downwards_and_never_a_plugin():
    for path in CORE:
        part = module_name(path).partition(".")[2].split(".")[0]
        for name in imports(path) if part else ():
            assert not name.startswith("jtree_"), path
            assert name != "jtree", f"{path} imports the whole package"
            if name.startswith("jtree.") and (other := name.split(".")[1]) != part:
                assert RANK[other] < RANK[part], f"{path} imports {name}"


def test_plugins_import_public_names_only():
    for path in PLUGINS:
        assert {name for name in imports(path) if name.split(".")[0] == "jtree"} <= PUBLIC, path


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: set(imports(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_METHODS


NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_make", "_replace"}


def test_nothing_reaches_into_a_compiled_model():
    """Its private members are used only by its own classes, on `self` or on a twin of it."""
    own = {Path(inspect.getfile(cls)) for cls in jtree.CompiledModel.__mro__[:-1]}
    private = set(filter(is_private, dir(jtree.testing.garden())))
    for path in {*CORE, *PLUGINS, *(ROOT / "benchmarks").glob("*.py")} - own:
        used = [n for n in nodes(path) if isinstance(n, ast.Attribute) and n.attr in private]
        defined = {n.attr for n in used if ast.unparse(n.value) == "self"}
        assert {n.attr for n in used} <= defined, path


def test_no_module_imports_a_private_name():
    for path in CORE + PLUGINS:
        for node in nodes(path):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jtree"):
                assert not any(is_private(alias.name) for alias in node.names), path


def test_one_module_holds_the_internals_of_numba_and_llvmlite():
    def is_internal(name):
        return name.startswith(("llvmlite", "numba."))

    holders = [name for name, path in MODULES.items() if any(map(is_internal, imports(path)))]
    assert holders == ["jtree_plugins.native.llvm"]


def test_the_package_exports_what_type_checkers_are_told():
    statements = [n for n in nodes(MODULES["jtree"]) if isinstance(n, ast.ImportFrom)]
    told = {a.name: n.module for n in statements if n.module.startswith("jtree") for a in n.names}
    assert {*jtree.__all__, "Classifier"} == told.keys()
    for name in jtree.__all__:
        assert getattr(jtree, name) is getattr(import_module(told[name]), name)
    assert not hasattr(jtree, "nothing")
