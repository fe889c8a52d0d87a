"""What backends and semirings promise, and the registry that finds them. No implementation."""

from jtree.contract.backend import BaseBackend
from jtree.contract.loops import Feed, LoopResult, LoopRunner, Sequences, stored_logs
from jtree.contract.running import Resources, Result, Runner
from jtree.contract.semiring import Semiring

__all__ = [
    "BaseBackend",
    "Feed",
    "LoopResult",
    "LoopRunner",
    "Resources",
    "Result",
    "Runner",
    "Semiring",
    "Sequences",
    "stored_logs",
]
