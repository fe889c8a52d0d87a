"""The two questions that a Bayes net asks about itself: a prior, and whether a row can occur.

The compiler depends on this package and not the reverse, so it comes in through `answer_with`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from jtree.domain.arcs import ancestors
from jtree.domain.labels import Label, unused
from jtree.errors import ModelError
from jtree.floats import log_of
from jtree.models.conditional import ConditionalModel
from jtree.models.factor import LOG_RANGE, Factor

_FIRST_ANCESTORS = 16
"""So many CPTs are tried first, and four times as many after each failure to rule a row out."""

_compile: Callable[..., Any]


def answer_with(compile: Callable[..., Any]) -> None:
    global _compile
    _compile = compile


def log_prior(net: ConditionalModel, name: Label) -> np.ndarray:
    """The log of a variable's marginal with nothing observed. Only its ancestors need CPTs."""
    if not net.parents(name) and isinstance(root := net.family(name), Factor):
        return root.dense_log_values()
    part = _part(net, ancestors([name], net.parents))
    compiled = _compile(part, once=True)
    logs = log_of(compiled.marginals([name]).to_numpy())
    for state in np.flatnonzero(logs < -LOG_RANGE):  # It may be too small for a float64.
        logs[state] = compiled.log_probability({name: net.variables[name][state]})
    return logs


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
        evidence = {_add_mark(part, net, name): int(name == child) for name in marked}
        compiled = _compile(part, once=True)
        if compiled.log_probability(evidence) == -np.inf:
            return
        if not (further := list(islice(upstream, 3 * len(nearest)))):
            break
        nearest += further
    row = compiled.marginal_map(parents, evidence).assignment if parents else {}
    raise ModelError(
        f"the CPT of {child!r} is undefined in the row {row}, which can occur; "
        "give that row probabilities with set_row"
    )


def _add_mark(part: ConditionalModel, net: ConditionalModel, name: Label) -> str:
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
