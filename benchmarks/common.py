"""Timing, reporting and reference data for all the benchmarks."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark takes. It times a process that has long been at work."""
    from jtree.runtime.starting import without_stand_ins

    without_stand_ins()
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--json", type=Path, help="also write the figures to this file")
    return options


def data(*parts: str) -> Path:
    """A path in the reference data. Without that folder the benchmark is skipped."""
    if not os.environ.get("JTREE_DATA"):
        print("skipped: JTREE_DATA does not name the folder of reference data")
        sys.exit(0)
    return Path(os.environ["JTREE_DATA"], *parts)


def networks(names: Sequence[str] = ()) -> dict[str, Path]:
    """The files of the named networks, or of all."""
    found = {path.name.split(".")[0]: path for path in sorted(data("networks").iterdir())}
    return {name: found[name] for name in names or found}


def seconds(call: Callable[[], object]) -> float:
    """The time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call: Callable[[], object], budget: float = 0.5, least: int = 3) -> float:
    """The median time of a call, after one to warm up."""
    call()
    return statistics.median(each_seconds(lambda _: call(), range(10**6), budget, least))


def each_seconds(
    call: Callable[[Any], object], inputs: Iterable[Any], budget: float = 1e9, least: int = 3
) -> list[float]:
    """The time of a call on each input in turn, until the budget is spent."""
    times, clock = [], time.perf_counter
    deadline = clock() + budget
    for given in inputs:
        start = clock()
        call(given)
        stop = clock()
        times.append(stop - start)
        if stop > deadline and len(times) >= least:
            break
    return times


def isolated(call: Callable[[], Any], timeout: float, memory: int = 12 * 2**30) -> Any:
    """The result of a call in a child process; None if it fails or passes either limit."""

    def child() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        try:
            sender.send(call())
        except Exception as error:
            print(f"no answer: {error!r}"[:200], file=sys.stderr)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def duration(value: float | None) -> str:
    """Seconds, to three figures, in a fitting unit."""
    if value is None:
        return "no answer"
    unit, scale = next(
        pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
        if value >= pair[1] or pair[0] == "ns"
    )  # fmt: skip
    return f"{figure(value / scale)} {unit}"


def figure(value: float | None) -> str:
    """A number to three figures."""
    if value is None:
        return "-"
    return f"{float(f'{value:.3g}'):,g}" if value < 1e6 else f"{value:.3g}"


def ratio(peer: float | None, ours: float) -> float | None:
    return None if peer is None else peer / ours


def geometric_mean(ratios: Iterable[float | None]) -> float:
    """Over the cases that the peer answered."""
    return statistics.geometric_mean([value for value in ratios if value is not None])


def report(rows: Sequence[dict[str, Any]], path: Path | None = None) -> None:
    """Print rows as a Markdown table, and write them as JSON if asked.

    A column whose name ends in `_seconds` is shown as a duration.
    """

    def cell(name: str, value: Any) -> str:
        if name.endswith("_seconds"):
            return duration(value)
        if isinstance(value, float) or value is None:
            return figure(value)
        return f"{value:,}" if type(value) is int else str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    print("|", " | ".join(name.removesuffix("_seconds").replace("_", " ") for name in names), "|")
    print("|" + "---|" * len(names))
    for row in rows:
        print("|", " | ".join(cell(name, row[name]) if name in row else "" for name in names), "|")
    if path is not None:
        path.write_text(json.dumps(list(rows), indent=1))
