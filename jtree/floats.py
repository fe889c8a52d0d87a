"""Arithmetic that does not depend on what other libraries have done to the process.

A library built with `-ffast-math`, or `torch.set_flush_denormal`, makes a thread's processor take
subnormal numbers for zero. A caller may also have told numpy to raise at every underflow.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from jtree.errors import Error

TIE_SHARE = 2.0**-47
"""Log weights are tied if they differ by no more than this share of the larger, plus a margin."""

_TIE_MARGIN, _FAINT_LOG = 2.0**-42, 2.0**-10

_SUBNORMAL: float = struct.unpack("<d", (1).to_bytes(8, "little"))[0]
_WINDOWS_DENORMAL_MODE = 0x03000000
_ENVIRONMENT_BYTES = 256
"""More than any platform's `fenv_t`."""


def flushing() -> bool:
    """Whether this thread takes subnormal operands or results for zero."""
    return _SUBNORMAL + _SUBNORMAL == 0


@contextmanager
def standard_arithmetic() -> Iterator[None]:
    """Keep subnormal numbers, and let infinities and NaN arise silently, as IEEE 754 has it.

    It acts on this thread until the block ends, and also serves as a decorator.
    """
    with np.errstate(all="ignore"), _default_modes() if flushing() else nullcontext():
        if flushing():
            raise Error("the processor is set to flush tiny numbers to zero; turn that mode off")
        yield


@contextmanager
def _default_modes() -> Iterator[None]:
    import ctypes

    if sys.platform == "win32":
        control = ctypes.cdll.ucrtbase._controlfp
        modes = control(0, 0)
        control(0, _WINDOWS_DENORMAL_MODE)
        try:
            yield
        finally:
            control(modes, _WINDOWS_DENORMAL_MODE)
        return
    library, saved = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    library.fegetenv(saved)
    if sys.platform == "linux":
        library.fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV
    elif sys.platform == "darwin":
        library.fesetenv(ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")))
    try:
        yield
    finally:
        library.fesetenv(saved)


def log_of(weights: Any) -> Any:
    """The logarithms of weights, which may be zero or subnormal."""
    with standard_arithmetic() if flushing() else np.errstate(divide="ignore"):
        return np.log(weights)


def tie_margin(log_tables: Iterable[np.ndarray]) -> float:
    """How far rounding may part two log weights that are equal sums of these tables' entries.

    Every backend takes the first of tied options, so that all make the same choice. Where all log
    weights are tiny, as energies in joules are, so is their rounding, and there is no margin.
    """
    sizes = (np.abs(logs).max(initial=0, where=logs > -np.inf) for logs in log_tables)
    return _TIE_MARGIN if any(size > _FAINT_LOG for size in sizes) else 0.0
