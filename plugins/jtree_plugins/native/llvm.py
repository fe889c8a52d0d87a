"""All that this package takes from llvmlite and from numba's internals.

An upgrade of either library should need changes here alone. The other modules write LLVM
instructions through an `ir.IRBuilder`.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Value: TypeAlias = Any
"""An LLVM value."""

LANES = 8
FLOAT, INTEGER, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)

counted_loop, stack_slot = cgutils.for_range, cgutils.alloca_once


class _VectorType(types.Type):
    """The type that a VECTOR has in kernels."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = _VectorType("jtree.Vector")
_NUMBA_TYPES = {FLOAT: types.float64, INTEGER: types.int64, VECTOR: vector, None: types.void}


class Array:
    """A contiguous array that a kernel passes to an `instruction`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: Value) -> None:
        self._context, self._builder = context, builder
        self._array = context.make_array(kind)(context, builder, value)

    def address(self, index: Value, kind: ir.Type, last: Callable[[], Value] | None = None) -> Any:
        """A pointer to `kind` at an item. If numba checks bounds, so does this, up to `last()`."""
        if self._context.enable_boundscheck:
            for item in [index, last()] if last else [index]:
                cgutils.do_boundscheck(self._context, self._builder, item, self._array.nitems)
        return self._builder.bitcast(
            self._builder.gep(self._array.data, [index]), kind.as_pointer()
        )


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Value]], Any]:
    """Let kernels call a function `write(builder, *operands)`, which writes code in their place.

    The types are LLVM's. A parameter of `...` takes any type. The result is None if there is none,
    or an integer for the type of the parameter in that position.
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
            returned = kinds[result] if isinstance(result, int) else _NUMBA_TYPES[result]
            return returned(*kinds), lower

        return intrinsic(infer)

    return define


def vector_operator(operation: Callable[..., Any], write: Callable[..., Value]) -> None:
    """Let an operator take two vectors, or a vector and a float: `write(builder, a, b)`."""
    type_callable(operation)(lambda context: lambda a, b: vector if vector in (a, b) else None)
    for pair in (_VectorType, _VectorType), (_VectorType, types.Float), (types.Float, _VectorType):
        lower_builtin(operation, *pair)(lambda _, builder, __, values: write(builder, *values))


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
            features = binding.get_host_cpu_features().flatten()
            machine = target.create_target_machine(binding.get_host_cpu_name(), features, jit=True)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            # LLVM's global context would keep every constant and type for ever.
            self._context = binding.create_context()
            parsed = binding.parse_assembly(str(module), self._context)
            _optimise(parsed, machine)
            self._engine = binding.create_mcjit_compiler(parsed, machine)
            self._engine.finalize_object()

    def address(self, function: ir.Function) -> int:
        return self._engine.get_function_address(function.name)

    def __del__(self) -> None:
        if "_engine" in vars(self):
            self._engine.close()  # Its module must go before the context does.


def _optimise(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    tuning = binding.PipelineTuningOptions(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = False  # The code has both as it is written.
    builder = binding.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.run(module, builder)
    # Closing the passes would leak them: llvmlite 0.50 calls a base class's empty method instead.
    getattr(binding.newpassmanagers, "NewPassManager", type(passes))._dispose(passes)
    passes.detach()


class _Announcer(event.Listener):
    """Logs, once, that kernels are being compiled and not loaded from the cache."""

    said = False

    def on_start(self, event: event.Event) -> None:
        module = event.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("jtree"):
            self.said = True
            logging.getLogger("jtree").info(
                "Compiling jtree's kernels. This happens once, and takes up to half a minute."
            )

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
