"""Metadata as JSON. A tuple, a dict or an array becomes an object that names its type."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jtree.models import Model

_PLAIN = (str, int, float, type(None))
_ARRAY_TYPES = {"b": "|b1", "i": "<i8", "u": "<u8", "f": "<f8"}


def packed_metadata(model: Model) -> list[list[Any]]:
    """Pairs of a name, or None for the model, and its entry. Warns of what is not plain data."""
    metadata, pairs, lost = model.metadata, [], set()
    entries = [(name, entry) for name, entry in metadata.filled().items() if name in metadata]
    for name, entry in [(None, metadata.model), *entries]:
        items = {}
        for key, value in entry.items():
            try:
                if not isinstance(key, str):
                    raise TypeError
                items[key] = value if type(value) is str else _tagged(value)
            except (TypeError, RecursionError):
                lost.add(f"metadata {key!r}, which is a {type(value).__name__}")
        pairs += [[name, items]] if items else []
    if lost:
        warnings.warn(f"a .jtree file holds no {'; no '.join(sorted(lost))}", stacklevel=5)
    return pairs


def untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(untagged, value))
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dict":
        return {untagged(key): untagged(item) for key, item in content}
    if tag == "tuple":
        return tuple(untagged(content))
    shape, digits = content
    return np.frombuffer(bytearray.fromhex(digits), _ARRAY_TYPES[tag]).reshape(shape)


def _tagged(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, (list, tuple)):
        items = [item if isinstance(item, _PLAIN) else _tagged(item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray) and (kind := value.dtype.kind) in _ARRAY_TYPES:
        return {kind: [value.shape, value.astype(_ARRAY_TYPES[kind]).tobytes().hex()]}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError
