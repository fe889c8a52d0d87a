"""The two questions that a Bayes net asks about itself: a prior, and whether a row can occur.

The compiler depends on this package and not the reverse, so it comes in through `answer_with`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from jtree.domain.labels import Label
from jtree.errors import ModelError
from jtree.floats import log_of
from jtree.models.checks import shaped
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
    part = _part(net, _ancestors(net, [name], lambda _: True))
    compiled = _compile(part, once=True)
    logs = log_of(compiled.marginals([name]).to_numpy())
    for state in np.flatnonzero(logs < -LOG_RANGE):  # It may be too small for a float64.
        logs[state] = compiled.log_probability({name: net.variables[name][state]})
    return logs


def check_unreachable(net: ConditionalModel, child: Label) -> None:
    """Raise `ModelError` unless each undefined row of a CPT has probability zero.

    That depends only on the zeros in the ancestors' CPTs, and nearly always on the nearest.
    To leave a CPT out can only make more rows possible.
    """

    def has_zeros(name: Label) -> bool:
        family = net.family(name)
        return not isinstance(family, Factor) or family.log_values().min() == -np.inf

    parents, rows = net.parents(child), net.undefined_rows[child]
    shape = (*net.shape(parents, "the parents"), 2)
    marks = shaped(np.column_stack([~rows, rows]).astype(float), shape)
    ancestors = _ancestors(net, parents, has_zeros)
    nearest = list(islice(ancestors, _FIRST_ANCESTORS))
    while True:
        part = _part(net, nearest, parents)
        part.add_variable(child, ["defined", "undefined"])
        part.set_family(Factor((*parents, child), marks, child=child))
        compiled = _compile(part, once=True)
        if compiled.log_probability({child: "undefined"}) == -np.inf:
            return
        if not (further := list(islice(ancestors, 3 * len(nearest)))):
            break
        nearest += further
    row = compiled.marginal_map(parents, {child: "undefined"}).assignment if parents else {}
    raise ModelError(
        f"the CPT of {child!r} is undefined in the row {row}, which can occur; "
        "give that row probabilities with set_row"
    )


def _ancestors(
    net: ConditionalModel, names: Iterable[Label], matters: Callable[[Label], bool]
) -> Iterator[Label]:
    """These variables and their ancestors, nearest first, as far as they all matter."""
    queue = list(names)
    seen = set(queue)
    for name in filter(matters, queue):
        yield name
        queue += [parent for parent in net.parents(name) if parent not in seen]
        seen.update(net.parents(name))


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
