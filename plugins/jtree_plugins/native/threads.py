"""Python threads around kernels that release the GIL.

numba's own threading layers are each unsafe either across `fork` or among threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from jtree.floats import standard_arithmetic
from jtree.progress import progress_bar
from jtree_plugins.native.costs import LONG_NS


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(256, "jtree")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def together(
    work: Callable[[int], object],
    threads: int,
    nanoseconds: float,
    progress: Callable[[], float],
    stop: Callable[[], object],
) -> None:
    """Call `work(thread)` on several threads. Each call takes tasks until none is left.

    `progress` gives the share that is done, and `stop` makes every call return soon.
    """
    waits = nanoseconds > LONG_NS
    helpers = []
    try:
        for thread in range(0 if waits else 1, threads):
            helpers.append(_pool().submit(standard_arithmetic()(work), thread))
        if waits:
            with progress_bar("propagating", total=100, unit="%") as bar:
                while wait(helpers, timeout=0.1).not_done:
                    bar.update(int(100 * progress()) - bar.n)
        else:
            work(0)
    except BaseException:
        stop()
        raise
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def share(
    answer: Callable[[int], object],
    blocks: int,
    threads: int,
    nanoseconds: float,
    stop: Callable[[], object] = lambda: None,
) -> None:
    """Call `answer(block)` for every block, on whichever thread is free."""
    waiting = list(range(blocks))

    def work(thread: int) -> None:
        while True:
            try:
                block = waiting.pop()
            except IndexError:
                return
            answer(block)

    def abandon() -> None:
        waiting.clear()
        stop()

    together(work, min(threads, blocks), nanoseconds, lambda: 1 - len(waiting) / blocks, abandon)
