"""What happens when a kernel is not in the cache, and `auto` has another way to answer.

A child process fills the cache meanwhile. It ends with its parent at the latest, so a short process
gains little by it. Each therefore notes on disk the time that it lost, and once that adds up to the
time that compiling takes, the next one waits and compiles. So does a process that loses as much by
itself, as one must whose cache cannot be written.
"""

from __future__ import annotations

import atexit
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from threading import Lock, Thread
from typing import TypeVar

from jtree_plugins.native.costs import LOADING_NS

T = TypeVar("T")

COMPILING_SECONDS = 20.0
"""Compiling the kernels that one model needs."""

_LEAST_LOSS_SECONDS = 1.0
"""A process that has lost less will probably end before a child could compile anything."""

_TURN_SECONDS = 60
"""Of the processes that share a cache, one starts a child in each such period."""

_POLL_SECONDS = 0.25

_BYTES_PER_SECOND = 10
"""The lost time is the length of a file, to which any process can append without a lock."""

_may_compile = ContextVar("may_compile", default=True)


class _NotCached(BaseException):
    """It is no `Exception`, so that no layer between takes it for a failure to compile."""


def before_compiling(module: str) -> None:
    """Called as numba is about to compile a function of this module."""
    if module.startswith("jtree"):
        if not _may_compile.get():
            raise _NotCached(module)
        _announce()


@cache
def _announce() -> None:
    logging.getLogger("jtree").info(
        "Compiling jtree's kernels. This happens once, and takes up to a minute."
    )


def when_worthwhile(prepare: Callable[[], T], lost_seconds: float) -> T | None:
    """What `prepare` returns; or None if it would compile, and too little is lost to wait."""
    while True:
        token = _may_compile.set(False)
        try:
            return prepare()
        except _NotCached as missing:
            module = str(missing)
        finally:
            _may_compile.reset(token)
        warming = _warming()
        if warming.total_loss(lost_seconds) < COMPILING_SECONDS:
            if lost_seconds >= _LEAST_LOSS_SECONDS:
                warming.start_child(module)
            return None
        if not warming.has_child:
            prepared = prepare()
            warming.forget_losses()
            return prepared
        _announce()
        time.sleep(_POLL_SECONDS)


class Warming:
    """One process's part in filling the cache. `folder` is None if that cannot be written."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock = folder, Lock()
        self._ledger = folder / "lost-time" if folder else None
        self._earlier = self._noted = 0
        """The bytes that other processes had written to the ledger, and that this one has."""
        self._waiter: Thread | None = None
        with suppress(OSError):
            self._earlier = self._ledger.stat().st_size if self._ledger else 0

    @property
    def has_child(self) -> bool:
        return self._waiter is not None and self._waiter.is_alive()

    def total_loss(self, lost_seconds: float) -> float:
        """Note this process's loss, numba's import included, and add that of earlier ones."""
        length = int(_BYTES_PER_SECOND * min(1e-9 * LOADING_NS + lost_seconds, COMPILING_SECONDS))
        if self._ledger and length > self._noted:
            added, self._noted = length - self._noted, length
            with suppress(OSError), self._ledger.open("ab") as file:
                file.write(b"." * added)
        return lost_seconds + self._earlier / _BYTES_PER_SECOND

    def forget_losses(self) -> None:
        if self._ledger:
            _remove(self._ledger)

    def start_child(self, module: str) -> None:
        """Compile in another process, starting with a module's kernels; but only once."""
        with self._lock, suppress(OSError, RuntimeError):
            if self._waiter or not (self._folder and _is_interpreter()):
                return
            turn = self._folder / f"compiling-{int(time.time() / _TURN_SECONDS)}"
            turn.touch(exist_ok=False)
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.background", module],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the query that it interrupts.
            )
            atexit.register(self._stop, child, os.getpid())
            self._waiter = Thread(target=self._reap, args=(child, turn), daemon=True)
            self._waiter.start()

    def _reap(self, child: subprocess.Popen[bytes], turn: Path) -> None:
        with child:
            if child.wait() == 0:
                self.forget_losses()
        _remove(turn)

    def _stop(self, child: subprocess.Popen[bytes], parent: int) -> None:
        if os.getpid() == parent and self._waiter and self.has_child:
            child.kill()
            self._waiter.join()


@cache
def _warming() -> Warming:
    from jtree.jit import cache_folder

    return Warming(cache_folder())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_warming.cache_clear)


def _is_interpreter() -> bool:
    """In a frozen or embedding program, `sys.executable` would start that program again."""
    return Path(sys.executable or "").name.lower().startswith("python") and not hasattr(
        sys, "frozen"
    )


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
