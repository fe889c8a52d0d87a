"""Rewriting a function so that numba compiles it with our containers, and not with its own."""

from __future__ import annotations

import ast
import inspect
import operator
import textwrap
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from types import FunctionType
from typing import Any, get_args, get_origin, get_type_hints

import numba

from jtree_plugins.native.llvm import Pointer, overload
from jtree_plugins.native.translated.containers import BUILTINS, List, Set, allocate

LARGEST_PRODUCT = 2.0**60
"""A larger one raises `OverflowError`, as does an item past 32 bits. So sums need no check."""

_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

_OPERATORS: dict[str, Any] = {
    "__len__": len,
    "__bool__": bool,
    **{name: getattr(operator, name) for name in ("__getitem__", "__setitem__", "__contains__")},
    **{name: getattr(operator, name) for name in ("__add__", "__le__")},
}


def _define(function: Any, choose: Callable[..., Any]) -> Any:
    """Let compiled code call `function`. `choose` gives its body, by the types of the arguments."""
    overload(function, jit_options=_OPTIONS, strict=False)(lambda *kinds: choose(*kinds))
    return function


@cache
def callable_form(function: Any) -> Any:
    """What compiled code calls in place of a function or a class. It is translated on first use."""
    if isinstance(function, type):
        return _constructor(pointer_type(function))
    return _define(lambda: None, lambda *_: _translated(function))


@cache
def _constructor(kind: Pointer) -> Any:
    take, size = callable_form(allocate), 8 * len(kind.fields)
    initialise = _method("__init__")

    def construct(*arguments: Any) -> Any:
        instance = take(size, kind)
        initialise(instance, *arguments)
        return instance

    return _define(lambda: None, lambda *_: construct)


@cache
def _method(name: str) -> Any:
    def choose(receiver: Any = None, *_: Any) -> Any:
        method = getattr(receiver.cls, name, None) if isinstance(receiver, Pointer) else None
        return _translated(method) if isinstance(method, FunctionType) else None

    return _define(_OPERATORS.get(name) or (lambda: None), choose)


def _choose_product(left: Any, _: Any) -> Any:
    def checked(left: int, right: int) -> int:
        if abs(float(left) * float(right)) > LARGEST_PRODUCT:
            raise OverflowError
        return left * right

    return _translated(List.repeated) if isinstance(left, Pointer) else checked


_times = _define(lambda: None, _choose_product)


@cache
def pointer_type(hint: Any) -> Pointer:
    """The compiled form of a class or a container. Any sequence or collection is a list."""
    origin = get_origin(hint)
    cls = hint if origin is None else Set if origin is set else List
    hints = get_type_hints(cls).items()
    fields = {name: numba.int64 if field is int else pointer_type(field) for name, field in hints}
    if origin is not None:
        fields["data"] = numba.types.CPointer(_item_type(get_args(hint)[0]))
    return Pointer(cls, fields)


def _item_type(hint: Any) -> Any:
    if get_origin(hint) is tuple and ... not in get_args(hint):
        return numba.types.UniTuple(numba.int32, len(get_args(hint)))
    return numba.int32 if hint in (int, bool) else pointer_type(hint)


@cache
def _translated(function: Any) -> Any:
    for name in _OPERATORS:
        _method(name)
    lines, first = inspect.getsourcelines(function)
    module = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first - 1)
    rewriter = _Rewriter(function)
    module = ast.fix_missing_locations(rewriter.visit(module))
    exec(compile(module, function.__code__.co_filename, "exec"), rewriter.names)
    return rewriter.names[function.__name__]


class _Rewriter(ast.NodeTransformer):
    """`names` gathers the globals of the new function."""

    def __init__(self, function: Any) -> None:
        self._globals, owner = function.__globals__, function.__qualname__.split(".")[0]
        self.names: dict[str, Any] = {"__name__": function.__module__}
        self._hints = {"return": get_type_hints(function).get("return")}
        """The annotations of the result, the fields and the local variables, by their text."""
        for name, hint in get_type_hints(self._globals[owner]).items():
            self._hints[f"self.{name}"] = hint

    def _call(self, function: Any, *arguments: ast.expr) -> ast.expr:
        self.names[name := f"_function{len(self.names)}"] = function
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def _container(self, hint: Any, items: list[ast.expr]) -> ast.expr:
        made = self._call(_constructor(pointer_type(hint)))
        put = callable_form(_added if get_origin(hint) is set else _appended)
        for item in items:
            made = self._call(put, made, item)
        return made

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.decorator_list, node.returns = [], None
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        value: Any = BUILTINS.get(node.id) or self._globals.get(node.id)
        if str(getattr(value, "__module__", "")).startswith("jtree") and _is_translated(value):
            value = callable_form(inspect.unwrap(value))
        if value is not None:
            self.names[node.id] = _plain(value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        member = getattr(self._globals.get(ast.unparse(node.value)), node.attr, None)
        if isinstance(member, IntEnum):
            return ast.Constant(int(member))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        if ast.unparse(node) == "set()":
            return self._container(set[int], [])
        if not isinstance(node.func, ast.Attribute):
            return self.generic_visit(node)
        return self._call(_method(node.func.attr), *map(self.visit, [node.func.value, *node.args]))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if not isinstance(bounds := node.slice, ast.Slice):
            return node
        start, stop = bounds.lower or ast.Constant(0), bounds.upper or ast.Constant(2**62)
        return self._call(_method("part"), node.value, start, stop)

    def visit_Set(self, node: ast.Set) -> Any:
        return self._container(set[int], [*map(self.visit, node.elts)])

    def visit_List(self, node: ast.List) -> Any:
        hint = getattr(node, "hint", None) or list[int]
        return self._container(hint, [*map(self.visit, node.elts)])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        raise SyntaxError(f"line {node.lineno}: numba mistranslates :=")

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        raise SyntaxError(f"line {node.lineno}: a comprehension must be assigned or returned")

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        vars(node.left)["hint"] = getattr(node, "hint", None)
        self.generic_visit(node)
        return self._call(_times, node.left, node.right) if isinstance(node.op, ast.Mult) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.op, ast.Mult):
            return self.generic_visit(node)
        target = ast.unparse(node.target)
        return self._statements(f"{target} = {target} * ({ast.unparse(node.value)})", node)

    def visit_Raise(self, node: ast.Raise) -> Any:
        """Only Python can format a message, so the call starts again there."""
        if any(isinstance(part, ast.JoinedStr) for part in ast.walk(node)):
            node.exc = ast.Name("OverflowError", ast.Load())
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: Any) -> Any:
        self._hints[ast.unparse(node.target)] = eval(ast.unparse(node.annotation), self._globals)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assign(self, node: ast.Assign) -> Any:
        return self._with_value(node, ast.unparse(node.targets[0]))

    def visit_Return(self, node: ast.Return) -> Any:
        return self._with_value(node, "return") if node.value else node

    def _with_value(self, node: Any, target: str) -> Any:
        """A list that is assigned or returned takes the annotated type of its target."""
        value, hint = node.value, self._hints.get(target)
        if not isinstance(value, ast.ListComp):
            vars(value)["hint"] = hint
            return self.generic_visit(node)
        (loop,), suffix = value.generators, f"_{node.lineno}"
        own = {name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name)}
        for name in ast.walk(value):
            if isinstance(name, ast.Name) and name.id in own:
                name.id += suffix
        node.value, self._hints[f"made{suffix}"] = ast.Name(f"made{suffix}", ast.Load()), hint
        self._hints[f"item{suffix}"] = hint and get_args(hint)[0]
        source = f"""
            source{suffix} = {ast.unparse(loop.iter)}
            made{suffix} = []
            made{suffix}.reserve(len(source{suffix}))
            for {ast.unparse(loop.target)} in source{suffix}:
                if {" and ".join(f"({ast.unparse(test)})" for test in loop.ifs) or True}:
                    item{suffix} = {ast.unparse(value.elt)}
                    made{suffix}.append(item{suffix})
        """
        return [*self._statements(source, node), self.generic_visit(node)]

    def _statements(self, source: str, place: ast.stmt) -> list[ast.stmt]:
        module = ast.parse(textwrap.dedent(source))
        for node in ast.walk(module):
            ast.copy_location(node, place)
        return self.visit(module).body


def _appended(items: Any, item: Any) -> Any:
    items.append(item)
    return items


def _added(items: Any, item: Any) -> Any:
    items.add(item)
    return items


def _is_translated(value: Any) -> bool:
    if isinstance(value, type):
        return not issubclass(value, Exception)
    return isinstance(value, FunctionType)


def _plain(value: Any) -> Any:
    """A constant without enumerations."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return int(value) if isinstance(value, IntEnum) else value
