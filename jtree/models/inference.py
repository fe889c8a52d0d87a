"""The two questions that a Bayes net asks about itself: a prior, and whether a row can occur."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from jtree.domain.arcs import ancestors
from jtree.domain.labels import Label, unused
from jtree.errors import ModelError
from jtree.factors.factor import Factor
from jtree.models.conditional import ConditionalModel
from jtree.runtime.options import Options
from jtree.runtime.solvers.families import solver_for
from jtree.runtime.solvers.solver import Solver

_FIRST_ANCESTORS = 16
"""So many CPTs are tried first, and four times as many after each failure to rule a row out."""


def log_prior(net: ConditionalModel, name: Label) -> np.ndarray:
    """The log of a variable's marginal with nothing observed. Only its ancestors need CPTs."""
    if not net.parents(name) and isinstance(root := net.family(name), Factor):
        return root.dense_log_values()
    return _log_weights(_solver(_part(net, ancestors([name], net.parents))), name, {})


def check_unreachable(net: ConditionalModel, child: Label) -> None:
    """Raise `ModelError` unless each undefined row of a CPT has probability zero.

    That depends only on the zeros in the ancestors' CPTs, and nearly always on the nearest.
    To leave a CPT out can only make more rows possible. The ancestors' own undefined rows
    are taken not to occur, since each has a check of its own.
    """

    def has_zeros(name: Label) -> bool:
        family = net.family(name)
        return not isinstance(family, Factor) or family.log_values().min() == -np.inf

    parents = net.parents(child)
    upstream = ancestors(parents, net.parents, has_zeros)
    nearest = list(islice(upstream, _FIRST_ANCESTORS))
    while True:
        part = _part(net, nearest, parents)
        marked = [name for name in [*nearest, child] if name in net.undefined_rows]
        evidence: dict[Label, Any] = {
            _add_mark(part, net, name): int(name == child) for name in marked
        }
        solver = _solver(part)
        if solver.log_partition(solver.encoder.encode(evidence)) == -np.inf:
            return
        if not (further := list(islice(upstream, 3 * len(nearest)))):
            break
        nearest += further
    row: dict[Label, Any] = {}
    for name in parents:
        row[name] = net.variables[name][_log_weights(solver, name, evidence | row).argmax()]
    raise ModelError(
        f"the CPT of {child!r} is undefined in the row {row}, which can occur; "
        "give that row probabilities with set_row"
    )


def _solver(net: ConditionalModel) -> Solver:
    return solver_for(net, Options(once=True))


def _log_weights(solver: Solver, name: Label, evidence: dict[Label, Any]) -> np.ndarray:
    """The log probability of the evidence together with each state of a variable."""
    return solver.log_marginals([solver.domain.numbers[name]], solver.encoder.encode(evidence))[0]


def _add_mark(part: ConditionalModel, net: ConditionalModel, name: Label) -> Label:
    """Add a variable that is 1 in the undefined rows of a CPT of `net`, and return its name."""
    mark, rows = unused(f"{name} is undefined", part.variables), net.undefined_rows[name]
    part.add_variable(mark, 2)
    part.add_cpt(mark, np.column_stack([~rows, rows]), net.parents(name))
    return mark


def _part(net: ConditionalModel, names: Iterable[Label], others: Iterable[Label] = ()) -> Any:
    """A net with the CPTs of `names`, in which their other parents and the `others` are uniform."""
    part, families = type(net)(), {name: net.family(name) for name in names}
    scopes = [*(family.variables for family in families.values()), others]
    for name in dict.fromkeys(name for scope in scopes for name in scope):
        part.add_variable(name, net.variables[name])
        if name in families:
            part.set_family(families[name])
        else:
            part.add_cpt(name)
    return part
