"""The public contract for backends and semirings. A plugin imports only this and `jtree`."""

from jtree.contract.loops import Feed, LoopResult, LoopRunner, Sequences, stored_logs
from jtree.contract.registry import CONTRACT, hookimpl
from jtree.contract.running import Resources, Result, Runner
from jtree.contract.semiring import Semiring
from jtree.domain.cases import Cases
from jtree.floats import TIE_SHARE, tie_margin
from jtree.plugin.backends import Backend, TableBackend
from jtree.plugin.programs import program_for
from jtree.program import Kind, Op, Output, Program, Step
from jtree.program.looping import Loop, Slice, Template, lower_loop, strides
from jtree.runtime.runners.tables import Axes, TableRunner

__all__ = [
    "CONTRACT",
    "TIE_SHARE",
    "Axes",
    "Backend",
    "Cases",
    "Feed",
    "Kind",
    "Loop",
    "LoopResult",
    "LoopRunner",
    "Op",
    "Output",
    "Program",
    "Resources",
    "Result",
    "Runner",
    "Semiring",
    "Sequences",
    "Slice",
    "Step",
    "TableBackend",
    "TableRunner",
    "Template",
    "hookimpl",
    "lower_loop",
    "program_for",
    "stored_logs",
    "strides",
    "tie_margin",
]
