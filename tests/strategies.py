"""Compiling with decisions that would otherwise be taken by cost."""

import jtree
from jtree.runtime.options import Forced, Options


def compile_with(model, backend="auto", *, once=False, executor=None, **forced):
    options = Options(backend, once=once, executor=executor, forced=Forced(**forced))
    return jtree.CompiledModel(model, options)
