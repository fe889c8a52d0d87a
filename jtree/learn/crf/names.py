"""Features that have names: from the dicts and lists of some tokens to their codes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from itertools import repeat
from numbers import Real
from struct import Struct
from struct import error as PackError
from typing import Any

import numpy as np

from jtree.domain.cells import is_null
from jtree.errors import EvidenceError
from jtree.learn import costs
from jtree.learn.crf.codes import (
    CODE,
    END_OF_TOKEN,
    NEXT_NUMBER,
    NO_FEATURE,
    ONE,
    UNKNOWN,
    ZERO,
    code_of,
    to_rows,
    to_scores,
)
from jtree.learn.crf.rows import SparseRows
from jtree.limits import MAX_COUNT

Where = Callable[[int], str]
"""The place of a row, as a phrase for an error message."""

Pairs = Iterable[tuple[Any, Any]]
"""The keys and values of a token."""

_NUMBERS = frozenset([int, np.float64, np.float32, np.int64, np.bool_])


class NamedFeatures:
    """Names are joined by colons, as in CRFsuite. Each is spelt out only the first time."""

    def __init__(
        self, columns: dict[str, int], vectors: dict[str, int], learning: bool, prefix: str = ""
    ) -> None:
        """While `learning`, new features are added to `columns`, and their lengths to `vectors`."""
        self._columns, self._lengths, self._learning = columns, vectors, learning
        self._prefix = prefix
        self._forget()

    def _forget(self) -> None:
        """Each table holds codes by key: for the kind of value that it is named after."""
        self._texts: dict[Any, dict[Any, bytes]] = {}
        self._flags: dict[Any, tuple[bytes, bytes]] = {}
        self._ones: dict[Any, bytes] = {}
        self._numbers: dict[Any, bytes] = {}
        self._vectors: dict[str, bytes] = {}
        self._dicts: dict[Any, NamedFeatures] = {}
        self._remembered = 0

    def rows(self, tokens: list[Any], where: Where) -> SparseRows:
        rows = to_rows(*self._encode(tokens, where), len(tokens), len(self._columns))
        if rows is None:
            raise _first_out_of_range(tokens, where)
        return rows

    def scores(self, tokens: list[Any], weights: SparseRows, where: Where) -> np.ndarray:
        """The rows times the weights."""
        codes, numbers = self._encode(tokens, where)
        if (scores := to_scores(codes, numbers, len(tokens), weights)) is None:
            raise _first_out_of_range(tokens, where)
        return scores

    def _encode(self, tokens: list[Any], where: Where) -> tuple[bytes, bytes]:
        codes: list[bytes] = []
        numbers: list[Any] = []
        try:
            self._write(tokens, codes, numbers)
            return b"".join(codes), Struct(f"{len(numbers)}d").pack(*numbers) if numbers else b""
        except TypeError as error:
            raise EvidenceError(f"{where(codes.count(END_OF_TOKEN))}{error}") from None
        except PackError:  # An integer is beyond the range of a float.
            raise _first_out_of_range(tokens, where) from None

    def _write(self, tokens: Iterable[Any], codes: list[bytes], numbers: list[Any]) -> None:
        """Most of the time that tagging takes is spent in this loop."""
        texts, flags, ones, others = self._texts, self._flags, self._ones, self._numbers
        for token in tokens:
            pairs = token.items() if type(token) is dict else self._pairs_left(token, codes)
            for key, value in pairs:
                try:
                    if type(value) is str:
                        codes.append(texts[key].get(value) or self._of_text(key, value))
                    elif type(value) is float:
                        if value == 1.0:
                            codes.append(ones[key])
                        else:
                            codes.append(others[key])
                            numbers.append(value)
                    elif type(value) is bool:
                        codes.append(flags[key][value])
                    elif type(value) in _NUMBERS:
                        codes.append(others[key])
                        numbers.append(value)
                    elif type(value) is bytes:
                        codes.append(texts[key][value])
                    else:
                        self._write_any(key, value, codes, numbers)
                except KeyError:
                    self._write_any(key, value, codes, numbers)
            codes.append(END_OF_TOKEN)

    def _pairs_left(self, token: Any, codes: list[bytes]) -> Pairs:
        """The keys and values of a token that is no dict; none if its names are written at once."""
        if type(token) is list and (found := _all_of(self._ones, token)):
            codes += found
            return ()
        if _are_names(token):
            return zip(_in_order(token), repeat(1.0))
        if isinstance(token, Mapping):
            return token.items()
        raise TypeError(
            f" holds {token!r}, not a dict of features or a list of their names; "
            "X is a list of sequences, and a sequence is a list of such tokens"
        )

    def _of_text(self, key: Any, text: str | bytes) -> bytes:
        name = f"{key}:{text}" if type(key) is type(text) is str else f"{_text(key)}:{_text(text)}"
        code = self._texts.setdefault(key, {})[text] = self._code(name, ONE)
        return code

    def _write_any(self, key: Any, value: Any, codes: list[bytes], numbers: list[Any]) -> None:
        if type(value) is list and (found := _all_of(self._texts.get(key, {}), value)):
            codes += found
        elif isinstance(value, (dict, Mapping)):
            if (inner := self._dicts.get(key)) is None:
                shared = self._columns, self._lengths, self._learning
                inner = self._dicts[key] = NamedFeatures(*shared, f"{self._prefix}{_text(key)}:")
            inner._write([value], codes, numbers)
            codes.pop()  # The token goes on.
        elif isinstance(value, (str, bytes)):
            codes.append(self._of_text(key, value))
        elif type(value) is bool:
            flag = self._flags[key] = self._code(_text(key), ZERO), self._code(_text(key), ONE)
            codes.append(flag[value])
        elif type(value) is float and value == 1.0:
            codes.append(self._ones.setdefault(key, self._code(_text(key), ONE)))
        elif isinstance(value, (float, np.bool_, Real)):
            codes.append(self._numbers.setdefault(key, self._code(_text(key), NEXT_NUMBER)))
            numbers.append(value)
        elif _are_names(value):
            codes += [self._of_text(key, text) for text in _in_order(value)]
        elif not is_null(value):
            self._write_vector(_text(key), value, codes, numbers)

    def _write_vector(self, key: str, value: Any, codes: list[bytes], numbers: list[Any]) -> None:
        """Number i of a vector is the feature `key:i`."""
        vector = _as_vector(name := self._prefix + key, value)
        if not vector.ndim:
            return self._write_any(key, vector.item(), codes, numbers)
        find = self._lengths.setdefault if self._learning else self._lengths.get
        if len(vector) != (length := find(name, len(vector))):
            raise TypeError(f": the feature {name!r} has {len(vector)} numbers, not {length}")
        if len(own := self._vectors.get(name, b"")) != length * CODE.itemsize:
            own = b"".join([self._code(f"{key}:{at}", NEXT_NUMBER) for at in range(length)])
            self._vectors[name] = own
        codes.append(own)
        numbers += vector.tolist()

    def _code(self, name: str, value: int) -> bytes:
        name = self._prefix + name
        if self._learning:
            return code_of(self._columns.setdefault(name, len(self._columns)), value)
        self._remembered += 1
        if self._remembered > costs.KEPT_CODES:
            self._forget()
        return code_of(self._columns.get(name, UNKNOWN), value)


def _first_out_of_range(tokens: list[Any], where: Where) -> EvidenceError:
    """Read the tokens again, with a name for every feature."""
    columns, codes, numbers = dict[str, int](), list[bytes](), list[Any]()
    NamedFeatures(columns, {}, learning=True)._write(tokens, codes, numbers)
    wrong = [abs(np.asarray(number).item()) <= MAX_COUNT for number in numbers].index(False)
    read = np.frombuffer(b"".join(codes), CODE)
    at = np.flatnonzero(read["value"] == NEXT_NUMBER)[wrong]
    place = where(read["column"][:at].tolist().count(NO_FEATURE))
    name = list(columns)[read["column"][at]]
    return EvidenceError(f"{place}: {out_of_range(name, numbers[wrong])}")


def out_of_range(name: object, value: float) -> str:
    return f"the feature {str(name)!r} is {value}, not a number up to {MAX_COUNT:g} in size"


def as_features(values: Any) -> np.ndarray:
    """As float64. A masked feature is absent, which is to say zero."""
    has_masked_rows = isinstance(values, list) and any(map(isinstance, values, repeat(np.ndarray)))
    if has_masked_rows or (isinstance(values, np.ndarray) and hasattr(values, "mask")):
        return np.ma.asarray(values, np.float64).filled(0)
    return np.asarray(values, np.float64)


def _as_vector(name: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError, OverflowError):
        if (vector := as_features(value)).ndim <= 1:
            return vector
    raise TypeError(
        f": the feature {name!r} is {value!r}, not text, a number, a vector, a dict or names"
    )


def _all_of(codes: dict[Any, bytes], names: list[Any]) -> list[bytes] | None:
    """The codes of some names, if all are remembered."""
    try:
        return list(map(codes.__getitem__, names))
    except (KeyError, TypeError):
        return None


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else f"{value}"


def _are_names(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "SU"
    is_collection = isinstance(value, (list, tuple, Set))
    return is_collection and all(map(isinstance, value, repeat((str, bytes))))


def _in_order(names: Iterable[Any]) -> Iterable[Any]:
    """The order of a set differs between processes, and a fit must not."""
    return names if isinstance(names, (list, tuple)) else sorted(names, key=_text)
