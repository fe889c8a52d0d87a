"""How a model is to be compiled, and what the machine allows."""

from __future__ import annotations

import os
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from jtree.errors import Error, ModelError
from jtree.structure import Effort

DEFAULT_SECONDS = 3600.0
"""The longest that one case is expected to take, on one core, before it is refused."""

SAFE_SHARE = 0.6
"""How much of the free memory a job may take by default."""

SMALL_BYTES = 2**27
"""A job of less than this runs on any machine."""


@dataclass(frozen=True)
class Options:
    """The arguments of `compile`, other than the order."""

    backend: str = "auto"
    effort: Effort = "auto"
    max_memory: float | None = None
    threads: int | None = None
    once: bool = False
    executor: Any = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        if not (self.threads is None or (isinstance(self.threads, Integral) and self.threads > 0)):
            raise ModelError(f"threads must be a positive whole number, not {self.threads!r}")
        memory = self.max_memory
        if not (memory is None or (isinstance(memory, Real) and memory > 0)):
            raise ModelError(f"max_memory must be a positive number of bytes, not {memory!r}")
        seconds = self.max_seconds
        if not (seconds is None or (isinstance(seconds, Real) and seconds > 0)):
            raise ModelError(f"max_seconds must be a positive number, not {seconds!r}")
        if self.executor is not None:
            from jtree.runtime.cluster import check_executor

            check_executor(self.executor)

    @property
    def time_limit(self) -> float:
        return DEFAULT_SECONDS if self.max_seconds is None else self.max_seconds

    @property
    def thread_count(self) -> int:
        """More threads than cores would only wait for each other."""
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        return min(int(self.threads or cores), cores)

    def memory_limit(self, wanted: int) -> float:
        """The bytes that a job may take. The machine is asked only if `wanted` is large."""
        if self.max_memory is not None:
            return self.max_memory
        if wanted < SMALL_BYTES:
            return SMALL_BYTES
        from jtree.runtime.memory import free_bytes

        return SAFE_SHARE * free_bytes()


def seeded(seed: Any, kind: type[Error] = ModelError) -> np.random.Generator:
    """The generator for a user's seed. A bad seed raises an error of this kind."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise kind(f"{seed!r} is not a seed: {error}") from None
