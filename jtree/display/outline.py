"""A model as plain data, so that its picture can be drawn from below the models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jtree.domain.labels import Label
from jtree.domain.legend import Legend

NOTEBOOK_VARIABLES = 200
"""A larger model shows in a notebook as one line of text."""


class Outline(NamedTuple):
    """What a picture needs of a model."""

    names: Sequence[Label]
    legend: Legend
    positions: Mapping[Label, Any]
    scopes: Sequence[tuple[Label, ...]] = ()
    """Of the factors. In a `directed` model, each node's parents and then the node."""
    directed: bool = False
    shows_factors: bool = False
    """Whether the model's own picture is its factor graph."""
    roles: Mapping[Label, str] = {}
    """In an influence diagram, "decision" or "utility" for each node that is one."""
