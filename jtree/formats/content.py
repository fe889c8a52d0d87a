"""What every reader gives and every writer takes."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from jtree.domain.labels import Label
from jtree.models import BayesNet, Model

VERSION = 2
"""The version of `.jtree` files that is written. Every earlier one is read too."""


class Document(NamedTuple):
    """The content of a `.jtree` file. Whatever is read from one must be checked before use."""

    kind: str
    """What the file holds: "model", or the name under which a higher layer saves its objects."""
    meta: Any = None
    """Anything that JSON can hold."""
    arrays: Mapping[str, np.ndarray] = MappingProxyType({})
    """Arrays of numbers or booleans."""
    model: Model | None = None
    version: int = VERSION
    """The version of the file that it was read from, by which `from_document` migrates."""


class Plate(NamedTuple):
    """The part of a dynamic net that repeats. The network's own CPTs are those of step 0."""

    variables: frozenset[Label]
    anchors: frozenset[Label]
    """Variables outside the plate that are parents in step 0 alone."""
    later: BayesNet
    tabled: tuple[Label, ...]
    """The variables with a CPT in `later`, whose parents in the step before come last."""
    previous: Mapping[Label, Label]
    """The variable that each of those parents repeats."""


class FileContent(NamedTuple):
    """The content of another tool's file."""

    model: Any
    plate: Plate | None = None
    details: Mapping[str, Any] = MappingProxyType({})
    """What the format's writer must know of the file to revise it."""


def earlier(name: Label) -> str:
    """The name of a variable's copy in the step before."""
    return f"{name}[t-1]"
