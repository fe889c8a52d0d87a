"""All that this package takes from llvmlite and from numba's internals.

An upgrade of either library should need changes here alone. The other modules write LLVM
instructions through an `ir.IRBuilder`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils, codegen, event
from numba.core.compiler_lock import global_compiler_lock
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


class _Listener(event.Listener):
    """Reports each function that is compiled, and not loaded from the cache."""

    def on_start(self, event: event.Event) -> None:
        warming.before_compiling(event.data["dispatcher"].py_func.__module__ or "")

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _Listener())
