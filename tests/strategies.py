"""Compiling with decisions that would otherwise be taken by cost."""

import jtree
from jtree.runtime.options import Options, Strategy


def compile_with(model, backend="auto", *, once=False, executor=None, **strategy):
    options = Options(backend, once=once, executor=executor, strategy=Strategy(**strategy))
    return jtree.CompiledModel(model, options)
