"""Spreading the parts of a job over the workers of a Dask cluster."""

from __future__ import annotations

import pickle
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from math import inf
from typing import Any, TypeVar

from jtree.errors import ModelError

Shared = TypeVar("Shared")
Part = TypeVar("Part")
Answer = TypeVar("Answer")

CONNECT_SECONDS = 5.0

_sent: deque[Any] = deque(maxlen=4)
"""The futures of the latest parcels. Workers keep a parcel for as long as its future lives."""


class Parcel:
    """A pickled object that stays pickled between workers, and is opened once on each."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._lock = threading.Lock()
        self._opened: list[Any] = []

    def open(self) -> Any:
        with self._lock:
            if not self._opened:
                self._opened.append(pickle.loads(self._payload))
        return self._opened[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._payload,)


def spread(
    executor: Any,
    function: Callable[[Shared, Part], Answer],
    shared: Shared,
    parts: Iterable[Part],
) -> list[Answer]:
    """`function(shared, part)` for each part, in order: on a Dask `Client`, or here if None.

    `shared` reaches each worker once, however many calls use it. If a worker dies, Dask runs its
    parts again on another, so `function` must be safe to repeat.
    """
    return list(stream(executor, function, shared, parts))


def stream(
    executor: Any,
    function: Callable[[Shared, Part], Answer],
    shared: Shared,
    parts: Iterable[Part],
) -> Generator[Answer, None, None]:
    """As `spread`, giving each answer when it is ready. Stopping early cancels the rest."""
    if executor is None:
        yield from (function(shared, part) for part in parts)
        return
    check_executor(executor)
    with warnings.catch_warnings():
        # Scattered data is lost with its worker. The scheduler keeps what is inside a task.
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = _send(executor, shared)
        futures = deque(
            executor.submit(partial(_run_part, function, part), parcel, pure=False)
            for part in parts
        )
    try:
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        for future in futures:
            future.release()


def check_executor(executor: Any) -> None:
    """Refuse anything but None or a Dask `Client`."""
    distributed = sys.modules.get("distributed")
    if not (executor is None or (distributed and isinstance(executor, distributed.Client))):
        raise ModelError(
            f"executor must be a dask.distributed.Client, not {type(executor).__name__}; "
            "make one with Client(address) or Client(cluster)"
        )


def capacity(client: Any) -> tuple[int, float]:
    """How many tasks a cluster runs at once, and the bytes that its workers have for each."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    shares = [(worker["memory_limit"] or inf) / worker["nthreads"] for worker in workers]
    return max(1, sum(worker["nthreads"] for worker in workers)), min(shares, default=inf)


def _send(client: Any, shared: object) -> Any:
    """The future of a parcel that holds `shared`. Equal contents share one."""
    import cloudpickle

    payload = cloudpickle.dumps(shared)
    key = f"parcel-{sha256(payload).hexdigest()}"
    for future in tuple(_sent):
        if future.client is client and future.key == key and not future.cancelled():
            return future
    _sent.append(future := client.submit(Parcel, payload, key=key))
    return future


def _run_part(function: Callable[[Any, Part], Answer], part: Part, parcel: Parcel) -> Answer:
    return function(parcel.open(), part)


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A `Client` of the scheduler at `address`, closed afterwards; None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm.addressing import resolve_address
    except ImportError as error:
        raise ModelError(
            "a scheduler needs Dask, which comes with jtree's extra "
            f'"dask": run pip install ".[dask]" in jtree\'s source folder ({error})'
        ) from error
    try:
        resolve_address(address)  # A client made with a malformed address is slow to close.
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"no Dask scheduler answers at {address!r}: {error}") from error
    with client:
        yield client
