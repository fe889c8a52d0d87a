"""All that this package takes import numpy as np
from llvmlite import and from numba's internals.

An upgrade of either library should need changes here alone. The other modules write LLVM
instructions through an `ir.IRBuilder`.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, njit, types
from numba.core import cgutils, codegen, event, imputils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates
from numba.extending import intrinsic

from jtree_plugins.native import warming

Value: TypeAlias = Any
"""An LLVM value."""

_CPU = config.CPU_NAME or binding.get_host_cpu_name()
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
"""What numba compiles for: this processor, unless its settings name another."""

LANES = 8 if "+avx512f" in _FEATURES else 4
"""The float64 lanes of a vector."""

FLOAT, INTEGER, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_NUMBA_TYPES = {FLOAT: types.float64, INTEGER: types.int64, None: types.void}

counted_loop, stack_slot = cgutils.for_range, cgutils.alloca_once
overload = extending.overload


class Array:
    """A contiguous array that a kernel passes to an `instruction`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: Value) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)

    def address(self, index: Value) -> Value:
        """A pointer to an item. If numba checks bounds, so does this."""
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, self._array.nitems)
        return self._builder.gep(self._array.data, [index])


def routines(**options: Any) -> Callable[..., Any]:
    """A decorator for functions that only kernels call.

    numba would compile such a function again for each constant that it is given.
    """

    def define(function: Callable[..., Any]) -> Any:
        routine: Any = njit(function, no_cpython_wrapper=True, **options)
        typed = routine.get_call_template
        routine.get_call_template = lambda args, kws: typed([*map(types.unliteral, args)], kws)
        return routine

    return define


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Value]], Any]:
    """Let kernels call a function `write(builder, *operands)`, which writes code in their place.

    The types are LLVM's. A parameter of `...` takes any type. The result is None if there is none.
    """

    def define(write: Callable[..., Value]) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            operands = [
                Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            written = write(builder, *operands)
            return context.get_dummy_value() if result is None else written

        @wraps(write)
        def infer(context: Any, *given: Any) -> Any:
            kinds = [_NUMBA_TYPES.get(*pair) for pair in zip(parameters, given, strict=True)]
            return _NUMBA_TYPES[result](*kinds), lower

        return intrinsic(infer)

    return define


def internal_function(module: ir.Module, parameters: list[ir.Type]) -> ir.Function:
    """A function for a `function_table`. It returns an integer."""
    kind = ir.FunctionType(INTEGER, parameters)
    function = ir.Function(module, kind, module.get_unique_name("written"))
    function.linkage = "internal"
    return function


def function_table(write: Callable[[ir.Module], dict[int, ir.Function]]) -> Any:
    """An instruction that puts the addresses of some numbered functions into an int64 array.

    The functions become part of the kernel that uses it, so numba caches them on disk. Other
    kernels call them by address, and are spared from compiling them again.
    """

    @instruction(None, ...)
    def fill(builder: ir.IRBuilder, addresses: Array) -> None:
        for number, function in write(builder.module).items():
            builder.store(builder.ptrtoint(function, INTEGER), addresses.address(INTEGER(number)))

    return fill


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: Value) -> Value:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


class MachineCode:
    """A module, compiled for this processor. Its functions last as long as this object does."""

    def __init__(self, module: ir.Module) -> None:
        with global_compiler_lock:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            target = binding.Target.from_triple(binding.get_process_triple())
            machine = target.create_target_machine(_CPU, _FEATURES, jit=True)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            # LLVM's global context would keep every constant and type for ever.
            context = binding.create_context()
            parsed = binding.parse_assembly(str(module), context)
            _optimise(parsed, machine)
            self._engine = binding.create_mcjit_compiler(parsed, machine)
            self._engine.finalize_object()
        weakref.finalize(self, _close, self._engine, context).atexit = False

    def address(self, function: ir.Function) -> int:
        return self._engine.get_function_address(function.name)


def _close(engine: binding.ExecutionEngine, context: binding.ContextRef) -> None:
    engine.close()  # Its module must go before the context does.
    context.close()


def _optimise(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    tuning = binding.PipelineTuningOptions(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = False  # The code has both as it is written.
    builder = binding.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # Closing the passes would leak them: llvmlite 0.50 calls a base class's empty method instead.
    getattr(binding.newpassmanagers, "NewPassManager", type(passes))._dispose(passes)
    passes.detach()


class Pointer(types.IterableType):
    """An instance of a Python class, as the address of its fields. No references are counted.

    Each field takes a word. One with the fields `length` and `data` can be iterated over, and
    gives its items `widened`.
    """

    def __init__(self, cls: type, fields: dict[str, Any]) -> None:
        self.cls, self.fields = cls, fields
        super().__init__(f"{cls.__module__}.{cls.__name__}[{fields.get('data', '')}]")

    @property
    def iterator_type(self) -> _Cursor:
        return _Cursor(self)

    def field(self, context: Any, builder: ir.IRBuilder, address: Value, name: str) -> Value:
        place = builder.gep(address, [INTEGER(list(self.fields).index(name))])
        return builder.bitcast(place, context.get_value_type(self.fields[name]).as_pointer())


class _Cursor(types.SimpleIteratorType):
    def __init__(self, owner: Pointer) -> None:
        self.owner = owner
        super().__init__(f"iter({owner})", _wide(owner.fields["data"].dtype))


@extending.register_model(Pointer)
def _pointer_model(manager: Any, kind: Pointer) -> Any:
    return extending.models.PrimitiveModel(manager, kind, INTEGER.as_pointer())


@extending.register_model(_Cursor)
def _cursor_model(manager: Any, kind: _Cursor) -> Any:
    members = [("owner", kind.owner), ("index", types.EphemeralPointer(types.int64))]
    return extending.models.StructModel(manager, kind, members)


@extending.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Pointer

    def generic_resolve(self, kind: Pointer, name: str) -> Any:
        return kind.fields.get(name)


@extending.lower_getattr_generic(Pointer)
def _get(context: Any, builder: ir.IRBuilder, kind: Pointer, address: Value, name: str) -> Value:
    return builder.load(kind.field(context, builder, address, name))


@extending.lower_setattr_generic(Pointer)
def _set(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, kind.fields[name])
    builder.store(value, kind.field(context, builder, values[0], name))


@extending.lower_builtin("getiter", Pointer)
def _iterate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
    cursor = context.make_helper(builder, signature.return_type)
    cursor.owner, cursor.index = values[0], cgutils.alloca_once_value(builder, INTEGER(0))
    return cursor._getvalue()


@extending.lower_builtin("iternext", _Cursor)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, result: Any) -> None:
    """As in Python, a loop reaches the items that are appended while it runs."""
    cursor, kind = context.make_helper(builder, *signature.args, *values), signature.args[0].owner
    length, data = (_get(context, builder, kind, cursor.owner, name) for name in ("length", "data"))
    index = builder.load(cursor.index)
    result.set_valid(is_valid := builder.icmp_signed("<", index, length))
    with builder.if_then(is_valid):
        item, narrow = builder.load(builder.gep(data, [index])), kind.fields["data"].dtype
        result.yield_(context.cast(builder, item, narrow, _wide(narrow)))
        builder.store(builder.add(index, INTEGER(1)), cursor.index)


@intrinsic
def pointer_to(context: Any, address: Any, like: Any) -> Any:
    """An address as a pointer of the type `like`, or of the same type as the pointer `like`."""
    kind = getattr(like, "instance_type", like)
    return kind(types.int64, like), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(kind)
    )


@extending.overload(operator.ne, strict=False)
def _differ(first: Any, second: Any) -> Any:
    if isinstance(first, Pointer):
        return lambda first, second: _address(first) != _address(second)
    return None


_address = instruction(INTEGER, ...)(lambda builder, pointer: builder.ptrtoint(pointer, INTEGER))


def _wide(kind: Any) -> Any:
    if isinstance(kind, types.UniTuple):
        return types.UniTuple(types.int64, len(kind))
    return kind if isinstance(kind, Pointer) else types.int64


@intrinsic
def widened(context: Any, kind: Any) -> Any:
    """An integer, or a tuple of them, in 64 bits. A pointer stays as it is."""
    return _wide(kind)(_wide(kind)), lambda context, builder, _, values: values[0]


@intrinsic
def item_bytes(context: Any, data: Any) -> Any:
    """The size of what a `CPointer` points to."""
    return types.int64(data), lambda context, *_: INTEGER(
        context.get_abi_sizeof(context.get_value_type(data.dtype))
    )


_SHARED_WORDS = np.zeros(2, np.int64)
binding.add_symbol("jtree_shared_words", _SHARED_WORDS.ctypes.data)


@intrinsic
def shared_words(context: Any) -> Any:
    """Two integers that all kernels share. Cached code finds them by name."""

    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> Value:
        name, module = "jtree_shared_words", builder.module
        return module.globals.get(name) or ir.GlobalVariable(module, INTEGER, name)

    return types.CPointer(types.int64)(), lower


class _Listener(event.Listener):
    """Reports each function that is compiled, and not loaded from the cache."""

    def on_start(self, event: event.Event) -> None:
        warming.before_compiling(event.data["dispatcher"].py_func.__module__ or "")

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _Listener())
