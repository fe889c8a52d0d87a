"""Learning an HMM from no guess: a blank model that suits the data, and EM from several starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from heapq import nlargest
from itertools import cycle
from operator import attrgetter
from typing import Any

import numpy as np

from jtree.domain.arguments import check_count
from jtree.domain.cells import as_list, is_missing
from jtree.domain.labels import nearest
from jtree.domain.sequences import is_series
from jtree.errors import EvidenceError, ModelError
from jtree.learn.fitting import Fit
from jtree.learn.fitting.em import Run, continued, iterate, result_of
from jtree.learn.fitting.settings import Settings
from jtree.runtime.options import check_fits
from jtree.sequences.emissions.base import Emission
from jtree.sequences.emissions.gaussian import Gaussian
from jtree.sequences.emissions.poisson import Poisson
from jtree.sequences.hmm.fitting import BaumWelch
from jtree.sequences.hmm.symbols import as_array

_CHOICES = {
    "emission": ("gaussian", "poisson", "categorical"),
    "covariance": ("spherical", "diagonal", "full"),
}

_WINDOWS = (1, 5, 1, 15, 1, 3, 1, 40, 1, 9)
"""The steps that each restart's clustering looks at together."""

_TRIAL_ITERATIONS = 25
_FINALISTS = 3


def best_of_restarts(problem: BaumWelch, restarts: int, settings: Settings) -> Fit[Any]:
    """Every start gets a few iterations, and the most promising go on to the end."""
    check_count(restarts, "restarts", least=1)
    trial = replace(settings, max_iter=min(settings.max_iter, _TRIAL_ITERATIONS))
    finalists: list[Run] = []
    for _, window in zip(range(restarts if problem.infers else 1), cycle(_WINDOWS)):
        finalists.append(iterate(problem, problem.guess(settings.generator, window), trial))
        finalists = nlargest(_FINALISTS, finalists, key=attrgetter("objective"))
    finals = (continued(problem, run, settings) for run in finalists)
    return result_of(problem, max(finals, key=attrgetter("objective")))


def blank_model(
    observations: Any,
    states: Any,
    emission: Any,
    covariance: str,
    dimensions: int | None,
    end: bool,
    options: dict[str, Any],
) -> dict[str, Any]:
    """The keywords of an HMM with uniform tables, of the right shape for the observations."""
    labels = list(states) if isinstance(states, Iterable) else None
    count = check_count(states if labels is None else len(labels), "states", least=1)
    check_count(1 if dimensions is None else dimensions, "dimensions", least=1)
    check_fits(128 * count**2, f"the transitions of {count:,} states")
    if isinstance(emission, str) and emission == "categorical":
        emission, options["symbols"] = _blank_table(observations, count, options.get("symbols"))
    elif not isinstance(emission, Emission):
        emission = _blank_family(emission, observations, count, covariance, dimensions)
    level, ends = np.full((count, count), 1 / count), np.full(count, 0.5) if end else None
    return dict(
        start=level[0], transition=level, emission=emission, end=ends, states=labels, **options
    )


def _blank_table(observations: Any, states: int, symbols: Any) -> tuple[Any, Any]:
    """A uniform emission table, and its symbols: by default those that occur."""
    found = _symbols_in(observations) if symbols is None else list(symbols)
    count = found if isinstance(found, int) else len(found)
    check_fits(128 * states * count, f"an emission table of {count:,} symbols")
    return np.full((states, count), 1 / max(count, 1)), None if isinstance(found, int) else found


def _blank_family(
    name: Any, observations: Any, states: int, covariance: str, dimensions: int | None
) -> Emission:
    for what, value in ("emission", name), ("covariance", covariance):
        if not (isinstance(value, str) and value in _CHOICES[what]):
            raise ModelError(f"there is no {what} {value!r:.100}; {nearest(value, _CHOICES[what])}")
    size = _dimensions(observations) if dimensions is None else dimensions
    means = np.ones((states, size) if size > 1 or _is_table(observations) else states)
    if name == "poisson":
        return Poisson(means)
    if covariance == "full" and means.ndim > 1:
        check_fits(64 * states * size**2, f"covariances of {size:,} dimensions")
        return Gaussian(means, np.tile(np.eye(size), (states, 1, 1)))
    return Gaussian(means, np.ones(states) if covariance == "spherical" else means)


def _is_table(observations: Any) -> bool:
    first = observations[0] if isinstance(observations, list | tuple) and observations else None
    return max(len(getattr(given, "shape", ())) for given in (observations, first)) > 1


def _dimensions(observations: Any) -> int:
    """The numbers in one observation. An array's first axis is time, as is that of nested lists
    with one length. Arrays in a list, or lists of several lengths, are a sequence each."""
    given = as_array(observations)
    if not is_series(given):
        return 1
    if isinstance(given, np.ndarray) and given.dtype != object:
        return given.shape[-1] if given.ndim > 1 else 1
    rows = [item for item in given if not is_missing(item) and is_series(item) and len(item)]
    if not rows:
        return 1
    is_sequence = hasattr(rows[0], "shape") and not isinstance(given, np.ndarray)
    if is_sequence or len(set(map(len, rows))) > 1 or any(map(is_series, rows[0])):
        return _dimensions(rows[0])
    if len(rows[0]) > len(rows):
        raise EvidenceError(
            f"these could be {len(rows)} sequences, or one of {len(rows[0])} dimensions; "
            "say which with dimensions="
        )
    return len(rows[0])


def _symbols_in(observations: Any) -> list[Any] | int:
    """The labels that occur, in order; or the count of the symbols, if they are numbers from 0."""
    found: set[Any] = set()
    pending = [list(observations) if isinstance(observations, str) else observations]
    while pending:
        item = as_array(pending.pop())
        if isinstance(item, np.ndarray) and item.dtype != object:
            found.update(as_list(np.unique(item)))
        elif (is_series(item) or isinstance(item, set | frozenset)) and not is_missing(item):
            pending += item if isinstance(item, set | frozenset) else as_list(item)
        elif isinstance(item, str | int | float | np.generic):
            found.add(item.item() if isinstance(item, np.generic) else item)
    is_text = isinstance(observations, str)
    labels = [label for label in found if is_text or not is_missing(label)]
    if any(isinstance(label, str) for label in labels):
        if len(labels) == len(observations) and all(len(str(label)) > 1 for label in labels):
            raise EvidenceError(
                "no symbol occurs twice; if each text is a sequence, list its letters in symbols="
            )
        return sorted(labels, key=str)
    if odd := [label for label in labels if label % 1]:
        raise EvidenceError(f'{odd[0]} is no symbol; for measurements, use emission="gaussian"')
    numbers = sorted(map(int, labels)) or [0]
    return max(numbers[-1], 0) + 1 if numbers[0] >= -1 and numbers[-1] < 2**16 else numbers
