"""What an HMM needs of a family of emissions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from jtree.errors import ModelError
from jtree.factors.checks import as_numbers


class Emission(ABC):
    """A distribution of numbers for each state of an HMM. Subclass it to add a family.

    Only `log_likelihoods` is required. `observations` are always float64, (steps, *shape). A step
    that is wholly missing never comes; a NaN within one is a missing part. An emission never
    changes once it is made.

    >>> class Exponential(Emission):
    ...     def __init__(self, rates):
    ...         self.rates = np.asarray(rates)
    ...     def log_likelihoods(self, observations):
    ...         return np.log(self.rates) - observations[:, None] * self.rates
    >>> from jtree import HMM
    >>> HMM([0.5, 0.5], np.eye(2), Exponential([1, 0.01])).viterbi([80, 120]).path.tolist()
    [1, 1]
    """

    shape: tuple[int, ...] = ()
    """Of one observation: () for a number, or (d,) for a vector."""
    states: int | None = None
    """How many states it describes, if it is to be checked against the HMM at once."""
    parameters: int = 0
    """How many numbers `fit` chooses, for the BIC."""
    support: str = "a value that the emission can score"
    """What an observation must be, as an error says it."""

    @abstractmethod
    def log_likelihoods(self, observations: np.ndarray) -> np.ndarray:
        """(steps, states): each observation's log density. NaN marks one that is not valid.

        `observations` has a row for each step.

        >>> from jtree import Poisson
        >>> Poisson([1, 5]).log_likelihoods(np.array([0.0])).round(2).tolist()
        [[-1.0, -5.0]]
        """

    def fit(self, observations: np.ndarray, weights: np.ndarray) -> Emission:
        """A new emission that maximises the sum of the log likelihoods times `weights`.

        A state whose weights are all zero should stay as it is.
        `observations` has a row for each step, and `weights` is (steps, states).

        >>> from jtree import Poisson
        >>> Poisson([1, 5]).fit(np.array([2.0, 8.0]), np.eye(2)).rates.tolist()
        [2.0, 8.0]
        """
        raise ModelError(f'{type(self).__name__} has no fit method; pass fixed="emission"')

    def sample(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(steps, *shape): a random observation for each of some state numbers.

        It is drawn from `generator`, given `states`.

        >>> from jtree import Poisson
        >>> Poisson([1, 5]).sample(np.array([0, 1, 1]), np.random.default_rng(0)).shape
        (3,)
        """
        raise ModelError(f"{type(self).__name__} has no sample method")


def checked_numbers(given: Any, name: str, axes: int) -> np.ndarray:
    """A private, read-only array of finite numbers, with from one to so many `axes`."""
    numbers = np.array(as_numbers(given, name))
    if not (1 <= numbers.ndim <= axes and numbers.size):
        forms = ["(states,)", "(states, d)", "(states, d, d)"][:axes]
        raise ModelError(f"{name} has shape {numbers.shape}, not {' or '.join(forms)}")
    if not np.isfinite(numbers).all():
        raise ModelError(f"{name} must be finite, but holds {numbers[~np.isfinite(numbers)][0]}")
    numbers.setflags(write=False)
    return numbers
