"""How a model is to be compiled, and what the machine allows."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from jtree.contract import BaseBackend
from jtree.errors import Error, ModelError, TooLargeError
from jtree.program import Goal, Program, Skeleton
from jtree.structure import Effort, check_effort

DEFAULT_SECONDS = 3600.0
"""The longest that one case is expected to take, on one core, before it is refused."""

SAFE_SHARE = 0.6
"""How much of the free memory a job may take by default."""

SMALL_BYTES = 2**27
"""A job of less than this runs on any machine."""


class Forced(NamedTuple):
    """Decisions that are otherwise taken by cost. Tests use it to reach a path on a small model."""

    simplify: bool | None = None
    """Whether to simplify the model for each single case."""
    chains: bool = False
    """Whether even a small noisy family or gate is a chain, and not one table."""
    pieces: bool = False
    """Whether a simplified model's marginals are always answered a few at a time."""
    search: bool = False
    """Whether maxima over noisy families always take a search, from the narrowest beam."""
    spread: bool | None = None
    """Whether to slice a plan so that the workers of a cluster can share it."""
    slices: bool = True
    """Whether a plan may be sliced at all."""
    lower: Callable[[Skeleton, Goal], Program] | None = None
    """Writes every program, in place of the planner."""
    block_rows: int | None = None
    """The rows of a table to answer at a time, equal ones only once."""


@dataclass(frozen=True)
class Options:
    """The arguments of `compile`, other than the order."""

    backend: str | BaseBackend = "auto"
    effort: Effort = "auto"
    max_memory: float | None = None
    threads: int | None = None
    once: bool = False
    executor: Any = None
    max_seconds: float | None = None
    forced: Forced = Forced()  # noqa: RUF009 (it is immutable)

    def __post_init__(self) -> None:
        check_effort(self.effort)
        if not (self.threads is None or (isinstance(self.threads, Integral) and self.threads > 0)):
            raise ModelError(f"threads must be a positive whole number, not {self.threads!r}")
        memory = self.max_memory
        if not (memory is None or (isinstance(memory, Real) and memory > 0)):
            raise ModelError(f"max_memory must be a positive number of bytes, not {memory!r}")
        seconds = self.max_seconds
        if not (seconds is None or (isinstance(seconds, Real) and seconds > 0)):
            raise ModelError(f"max_seconds must be a positive number, not {seconds!r}")
        if self.executor is not None:
            from jtree.runtime.workers import check_executor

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


def check_fits(needed: int, what: str) -> None:
    """Refuse an answer of `needed` bytes that the machine cannot hold. No budget applies to it."""
    if needed >= SMALL_BYTES and needed > (limit := Options().memory_limit(needed)):
        raise TooLargeError(f"{what} would take {needed:,} bytes, and {int(limit):,} are free")


def seeded(seed: Any, kind: type[Error] = ModelError) -> np.random.Generator:
    """The generator for a user's seed. A bad seed raises an error of this kind."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise kind(f"{seed!r} is not a seed: {error}") from None
