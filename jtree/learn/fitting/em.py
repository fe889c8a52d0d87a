"""Expectation-maximisation (Dempster, Laird and Rubin 1977), for every directed model.

Each iteration infers the expected counts under the present tables, and takes the tables that best
explain those counts and the prior. That never lowers the objective: the log likelihood plus the
log prior. Two kinds of start need help, since EM never moves a zero and never parts states that
act alike.
"""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from jtree.errors import Error
from jtree.learn.fitting.counts import Counts
from jtree.learn.fitting.cpts import Cpts
from jtree.learn.fitting.history import Fit
from jtree.learn.fitting.settings import Settings
from jtree.learn.fitting.symmetry import Latent, have_parted
from jtree.learn.recording import recording

_LOG_ALMOST_ZERO = -1e6
"""Stands in for a zero. An explanation that uses more of these than it must keeps no weight."""

_USER_FRAME = 4
"""The `stacklevel` of the call to `fit`, from a warning here."""


class Parameters(NamedTuple):
    logs: np.ndarray
    """The log probabilities of all the CPTs."""
    emission: Any = None
    """The emission of an HMM, if it is not a table."""


class EMProblem(ABC):
    """A model with its cases, as EM sees them."""

    cpts: Cpts
    start: Parameters
    cases: float
    """The total weight of the rows, or the steps of the sequences."""
    is_complete = False
    """Whether the counts are the same under any parameters, so that one iteration is enough."""

    @abstractmethod
    def expect(self, parameters: Parameters) -> Counts:
        """The E step."""

    def maximise(self, parameters: Parameters, counts: Counts) -> Parameters:
        """The M step."""
        return Parameters(self.cpts.maximised(counts.entries))

    @abstractmethod
    def refusal(self, parameters: Parameters) -> Error:
        """The error that names a case which is impossible under these parameters."""

    @abstractmethod
    def latents(self, parameters: Parameters) -> Sequence[Latent]:
        """The variables that no case observes."""

    def perturbed(
        self, parameters: Parameters, twins: Sequence[Latent], generator: np.random.Generator
    ) -> Parameters:
        """The parameters, averaged with random ones in the tables through which `twins` act."""
        logs = parameters.logs.copy()
        mixed = np.logaddexp(logs, self.cpts.drawn(logs, generator)) - log(2)
        for table in {table for latent in twins for table in latent.tables}:
            span = self.cpts.spans[table]
            np.copyto(logs[span], mixed[span], where=self.cpts.free[span])
        return parameters._replace(logs=logs)

    def log_prior(self, parameters: Parameters) -> float:
        return self.cpts.log_prior(parameters.logs)

    def size(self, parameters: Parameters) -> int:
        """How many numbers are free to vary."""
        return self.cpts.parameters(parameters.logs)

    @abstractmethod
    def model(self, parameters: Parameters, learnt: np.ndarray) -> Any:
        """What `Fit.model` is to hold. `learnt` are the counts that made the parameters."""


class Run(NamedTuple):
    """Where some iterations have led."""

    parameters: Parameters
    learnt: np.ndarray
    """The counts from which the parameters were made."""
    counts: Counts
    """The counts under those parameters."""
    objective: float
    history: list[float]
    converged: bool
    size: int
    """The free parameters at the start. One that has since fallen to zero still counts."""


def expectation_maximisation(problem: EMProblem, settings: Settings) -> Fit[Any]:
    """Fit from the problem's start, and also from a perturbed one if latent states act alike."""
    generator, start = settings.generator, problem.start
    if settings.random_start:
        start = start._replace(logs=problem.cpts.drawn(start.logs, generator))
    first = _started(problem, start)
    if first.objective == -inf:
        first = _started(problem, _without_contradicted_zeros(problem, start))
    run = continued(problem, first, settings)
    twins = [latent for latent in problem.latents(first.parameters) if latent.has_twins()]
    if twins and run.history:
        rival = iterate(problem, problem.perturbed(first.parameters, twins, generator), settings)
        if rival.objective - run.objective > settings.tol * problem.cases:
            run = rival
        parted = have_parted(twins, problem.latents(run.parameters))
        run = run._replace(converged=run.converged and rival.converged and parted)
    return result_of(problem, run)


def iterate(problem: EMProblem, start: Parameters, settings: Settings) -> Run:
    """Iterate from a start under which every case is possible."""
    first = _started(problem, start)
    if first.objective == -inf:
        raise problem.refusal(start)
    return continued(problem, first, settings)


def continued(problem: EMProblem, run: Run, settings: Settings) -> Run:
    """Go on until an iteration gains less than `tol` for each case, or for `max_iter` in all."""
    parameters, learnt, counts, objective, history, converged, size = run
    with recording(history := history.copy(), settings.max_iter) as record:
        while len(history) < settings.max_iter and not converged:
            parameters, learnt = problem.maximise(parameters, counts), counts.entries
            counts, before = problem.expect(parameters), objective
            record(objective := counts.log_weight + problem.log_prior(parameters))
            gain = abs(objective - before)
            converged = problem.is_complete or gain < settings.tol * problem.cases
    return Run(parameters, learnt, counts, objective, history, bool(converged), size)


def result_of(problem: EMProblem, run: Run) -> Fit[Any]:
    model, log_likelihood = problem.model(run.parameters, run.learnt), run.counts.log_weight
    bic = log_likelihood - log(problem.cases) / 2 * run.size
    return Fit(model, run.history, log_likelihood, run.converged and run.size > 0, bic)


def _started(problem: EMProblem, start: Parameters) -> Run:
    counts = problem.expect(start)
    objective = counts.log_weight + problem.log_prior(start)
    return Run(start, np.zeros(len(start.logs)), counts, objective, [], False, problem.size(start))


def _without_contradicted_zeros(problem: EMProblem, start: Parameters) -> Parameters:
    """A start under which every case is possible. Only the zeros that a case needs give way.

    With every zero almost zero, a case is counted in just the explanations that break the fewest.
    """
    cpts = problem.cpts
    zeros = cpts.free & (start.logs == -inf)
    probe = start._replace(logs=np.where(zeros, _LOG_ALMOST_ZERO, start.logs))
    counts = problem.expect(probe)
    if counts.log_weight == -inf:
        raise problem.refusal(probe)
    contradicted = zeros & (counts.entries > 0)
    warnings.warn(
        f"the cases contradict zeros in {', '.join(cpts.names(contradicted))}, so those zeros "
        "give way; with the table listed in `fixed`, an error names the first such case",
        stacklevel=_USER_FRAME,
    )
    return start._replace(logs=cpts.softened(start.logs, contradicted))
