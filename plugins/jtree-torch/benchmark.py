"""The torch backend beside the native one on two threads, and `ChainCRF` beside pytorch-crf."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import jtree
from jtree_torch import ChainCRF

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Job = tuple[str, Any, Callable[[Any], Any]]
"""A name, a model, and a query of the compiled model that gives an array."""


def timed(call: Callable[[], Any], seconds: float = 0.5) -> tuple[Any, float, float]:
    """An answer, the time of the first call, and the best of those in the next `seconds`.

    The second call may still be planning, so a quick job always gets a third.
    """
    times: list[float] = []
    while len(times) < 2 or (sum(times[2:]) < seconds and times[-1] < 10 * seconds):
        start = time.perf_counter()
        answer = call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return answer, times[0], min(times[1:])


def heading(*columns: str) -> None:
    print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")


def line(name: str, *figures: float) -> None:
    print("|", name, "|", " | ".join(f"{float(f'{figure:.3g}'):,g}" for figure in figures), "|")


def grid(side: int, states: int = 2, spread: float = 1.0) -> jtree.MarkovNet:
    generator, model = np.random.default_rng(0), jtree.MarkovNet()
    for node in range(side * side):
        model.add_variable(node, states)
        model.add_factor([node], spread * generator.normal(size=states), log=True)
        for neighbour in [node - 1] * (node % side > 0) + [node - side] * (node >= side):
            table = spread * generator.normal(size=(states, states))
            model.add_factor([neighbour, node], table, log=True)
    return model


def marginals(compiled: Any, evidence: Any = None) -> np.ndarray:
    return compiled.marginals(evidence=evidence).to_numpy()


def findings(model: Any, query: Callable[..., Any]) -> Callable[[Any], Any]:
    """Four queries, each with five findings of its own."""
    generator, names = np.random.default_rng(0), list(model.variables)
    cases = jtree.compile(model).sample(4, seed=0).to_dict("records")
    given = [{names[n]: case[names[n]] for n in generator.choice(len(names), 5)} for case in cases]
    return lambda compiled: [query(compiled, evidence) for evidence in given]


def mpe(compiled: Any, evidence: Any = None) -> float:
    return compiled.mpe(evidence=evidence).log_weight


def samples(compiled: Any) -> np.ndarray:
    return compiled.sample(10_000, seed=0).iloc[:, -1].to_numpy(int)


def table(model: Any, rows: int) -> Callable[[Any], np.ndarray]:
    """All marginals for rows that each observe their own fifth of the variables."""
    cases = jtree.compile(model).sample(rows, seed=0)
    cases = cases.mask(np.random.default_rng(0).random(cases.shape) < 0.8)
    return lambda compiled: compiled.predict_proba(cases).to_numpy()


def jobs(side: int, rows: int) -> Iterator[Job]:
    model, name = grid(side), f"{side} by {side} grid"
    yield f"{name}, marginals", model, marginals
    yield f"{name}, MPE", model, mpe
    yield f"{name}, 10,000 samples", model, samples
    yield f"{name}, weights out of range", grid(side, spread=300), marginals
    yield f"{side // 2} by {side // 2} grid of 4 states, marginals", grid(side // 2, 4), marginals
    yield "10 by 10 grid, marginals", grid(10), marginals
    if not os.environ.get("JTREE_DATA"):
        print("The networks are skipped: JTREE_DATA does not name the folder of reference data.")
        return
    for name, count in ("barley", rows), ("munin1", rows // 20), ("alarm", rows):
        model = jtree.load(next(Path(os.environ["JTREE_DATA"], "networks").glob(f"{name}.*")))
        yield f"{name}, {count:,} rows", model, table(model, count)
        if name == "munin1":
            yield f"{name}, marginals for 4 sets of findings", model, findings(model, marginals)
            yield f"{name}, MPE for 4 sets of findings", model, findings(model, mpe)


def backends(side: int, rows: int) -> None:
    heading("job", "native, ms", "torch, ms", "ratio", "torch's first call, ms")
    for name, model, query in jobs(side, rows):
        expected, _, theirs = timed(partial(query, jtree.compile(model, "native", threads=2)))
        answer, first, ours = timed(partial(query, jtree.compile(model, "torch")))
        np.testing.assert_allclose(answer, expected, rtol=1e-12, atol=1e-9)
        line(name, 1e3 * theirs, 1e3 * ours, theirs / ours, 1e3 * first)


def train(layer: Any, emissions: torch.Tensor, tags: torch.Tensor, mask: torch.Tensor) -> Any:
    """The weights move at every step, as in training, so nothing made from them can be kept."""
    layer.transitions.data *= 1 - 2**-20
    loss = -layer(emissions, tags, mask, reduction="mean")
    torch.autograd.grad(loss, [emissions, *layer.parameters()])
    return loss.item()


def chains() -> None:
    try:
        import torchcrf
    except ImportError:
        print("The chains are skipped: pytorch-crf is not installed.")
        return
    heading("batch, length, labels", "loss and gradient, ms", "ratio", "decoding, ms", "ratio")
    for batch, length, labels in (
        (1, 20, 9),
        (32, 50, 9),
        (32, 50, 45),
        (64, 200, 17),
        (16, 100, 200),
    ):
        torch.manual_seed(0)
        theirs, ours = torchcrf.CRF(labels, True).to(DEVICE), ChainCRF(labels).to(DEVICE)
        emissions = torch.randn(batch, length, labels, device=DEVICE, requires_grad=True)
        tags = torch.randint(labels, (batch, length), device=DEVICE)
        lengths = torch.linspace(length, length // 2, batch, device=DEVICE)
        mask = torch.arange(length, device=DEVICE) < lengths[:, None]
        ours.load_state_dict(theirs.state_dict())
        with torch.no_grad():  # In float32, pytorch-crf's rounding decides some close calls.
            expected = deepcopy(theirs).double().decode(emissions.double(), mask)
            _, _, their_decoding = timed(partial(theirs.decode, emissions, mask))
            paths, _, decoding = timed(partial(ours.decode, emissions, mask))
        their_loss, _, their_training = timed(partial(train, theirs, emissions, tags, mask))
        loss, _, training = timed(partial(train, ours, emissions, tags, mask))
        np.testing.assert_equal(paths, expected)
        np.testing.assert_allclose(loss, their_loss, rtol=1e-3)
        figures = (
            1e3 * training,
            their_training / training,
            1e3 * decoding,
            their_decoding / decoding,
        )
        line(f"{batch}, {length}, {labels}", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["backends", "chains"])
    parser.add_argument("--side", type=int, default=22, help="of the grid")
    parser.add_argument("--rows", type=int, default=10_000, help="of the tables")
    options = parser.parse_args()
    print("Device:", torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU")
    if options.only != "chains":
        backends(options.side, options.rows)
    if options.only != "backends":
        chains()


if __name__ == "__main__":
    main()
