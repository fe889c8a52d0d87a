"""Features that have names: from the dicts and lists of some tokens to the rows of a matrix.

Python writes a list of codes and a list of numbers, and a kernel makes the matrix. A code holds a
feature's column, and says whether its value is zero, one, or the next number. Codes are bytes,
which Python joins faster than it converts integers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from functools import cache
from itertools import repeat
from numbers import Real
from struct import Struct
from struct import error as PackError
from typing import Any

import numpy as np

from jtree.domain.cells import is_null
from jtree.errors import EvidenceError
from jtree.jit import kernel
from jtree.learn.crf.rows import Rows
from jtree.limits import MAX_COUNT

Where = Callable[[int], str]
"""The place of a row, as a phrase for an error message."""

Pairs = Iterable[tuple[Any, Any]]
"""The keys and values of a token."""

_CODE, _pack = np.dtype([("column", "i4"), ("value", "i4")]), Struct("=ii").pack
_ZERO, _ONE, _NEXT_NUMBER = range(3)
_UNKNOWN, _NO_FEATURE = -1, -2
"""In place of a column."""

_END_OF_TOKEN = _pack(_NO_FEATURE, _ZERO)

_NUMBERS = frozenset([int, np.float64, np.float32, np.int64, np.bool_])

_REMEMBERED = 2**20
"""How many codes are kept, however much text a service sees. They take about 100 MB."""


class NamedFeatures:
    """Names are joined by colons, as in CRFsuite. Each is spelt out only the first time."""

    def __init__(self, columns: dict[str, int], vectors: dict[str, int], learning: bool) -> None:
        """While `learning`, new features are added to `columns`, and their lengths to `vectors`."""
        self._columns, self._lengths, self._learning = columns, vectors, learning
        self._forget()

    def _forget(self) -> None:
        self._by_value: dict[Any, dict[Any, bytes]] = {}
        """The codes of texts and flags, by key and then by value."""
        self._ones: dict[Any, bytes] = {}
        self._by_key: dict[Any, bytes] = {}
        """The codes of the number 1.0, and of any other."""
        self._vectors: dict[str, bytes] = {}
        self._remembered = 0

    def rows(self, tokens: list[Any], where: Where) -> Rows:
        codes: list[bytes] = []
        numbers: list[Any] = []
        try:
            self._write(tokens, codes, numbers)
            packed = Struct(f"{len(numbers)}d").pack(*numbers) if numbers else b""
        except TypeError as error:
            raise EvidenceError(f"{where(codes.count(_END_OF_TOKEN))}{error}") from None
        except PackError:  # An integer is beyond the range of a float.
            raise _first_out_of_range(tokens, where) from None
        joined, starts = b"".join(codes), np.zeros(len(tokens) + 1, np.uint64)
        room = len(joined) // _CODE.itemsize
        columns, values = np.empty(room, np.uint32), np.empty(room)
        if (filled := _decoder()(joined, packed, starts, columns, values)) < 0:
            raise _first_out_of_range(tokens, where)
        return Rows(starts, columns[:filled], values[:filled], len(self._columns))

    def _write(self, tokens: Iterable[Any], codes: list[bytes], numbers: list[Any]) -> None:
        """Most of the time that tagging takes is spent in this loop."""
        by_value, ones, by_key = self._by_value, self._ones, self._by_key
        for token in tokens:
            for key, value in token.items() if type(token) is dict else _pairs(token):
                try:
                    if type(value) is float:
                        if value == 1.0:
                            codes.append(ones[key])
                            continue
                        codes.append(by_key[key])
                        numbers.append(value)
                    elif type(value) is str or type(value) is bool:
                        codes.append(by_value[key][value])
                    elif type(value) in _NUMBERS:
                        codes.append(by_key[key])
                        numbers.append(value)
                    else:
                        self._write_any(key, value, codes, numbers)
                except KeyError:
                    self._write_any(key, value, codes, numbers)
            codes.append(_END_OF_TOKEN)

    def _write_any(self, key: Any, value: Any, codes: list[bytes], numbers: list[Any]) -> None:
        name = _text(key)
        if isinstance(value, (str, bytes)):
            codes.append(self._code(f"{name}:{_text(value)}", _ONE))
            self._by_value.setdefault(key, {})[value] = codes[-1]
        elif type(value) is bool:
            codes.append(self._code(name, _ONE if value else _ZERO))
            self._by_value.setdefault(key, {})[value] = codes[-1]
        elif type(value) is float and value == 1.0:
            codes.append(self._code(name, _ONE))
            self._ones[key] = codes[-1]
        elif isinstance(value, (float, np.bool_, Real)):
            codes.append(self._code(name, _NEXT_NUMBER))
            self._by_key[key] = codes[-1]
            numbers.append(value)
        elif isinstance(value, Mapping):
            self._write([{f"{name}:{_text(k)}": v for k, v in value.items()}], codes, numbers)
            codes.pop()  # The token goes on.
        elif _are_names(value):
            codes += [self._code(f"{name}:{_text(text)}", _ONE) for text in _in_order(value)]
        elif not is_null(value):
            self._write_vector(name, _as_vector(name, value), codes, numbers)

    def _write_vector(
        self, name: str, vector: np.ndarray, codes: list[bytes], numbers: list[Any]
    ) -> None:
        """Number i of a vector is the feature `name:i`."""
        if not vector.ndim:
            return self._write_any(name, vector.item(), codes, numbers)
        find = self._lengths.setdefault if self._learning else self._lengths.get
        if len(vector) != (length := find(name, len(vector))):
            raise TypeError(f": the feature {name!r} has {len(vector)} numbers, not {length}")
        if len(own := self._vectors.get(name, b"")) != length * _CODE.itemsize:
            own = b"".join([self._code(f"{name}:{at}", _NEXT_NUMBER) for at in range(length)])
            self._vectors[name] = own
        codes.append(own)
        numbers += vector.tolist()

    def _code(self, name: str, value: int) -> bytes:
        if self._learning:
            return _pack(self._columns.setdefault(name, len(self._columns)), value)
        self._remembered += 1
        if self._remembered > _REMEMBERED:
            self._forget()
        return _pack(self._columns.get(name, _UNKNOWN), value)


def _first_out_of_range(tokens: list[Any], where: Where) -> EvidenceError:
    """Read the tokens again, with a name for every feature."""
    columns, codes, numbers = dict[str, int](), list[bytes](), list[Any]()
    NamedFeatures(columns, {}, learning=True)._write(tokens, codes, numbers)
    wrong = [abs(np.asarray(number).item()) <= MAX_COUNT for number in numbers].index(False)
    read = np.frombuffer(b"".join(codes), _CODE)
    at = np.flatnonzero(read["value"] == _NEXT_NUMBER)[wrong]
    place = where(read["column"][:at].tolist().count(_NO_FEATURE))
    name = list(columns)[read["column"][at]]
    return EvidenceError(f"{place}: {out_of_range(name, numbers[wrong])}")


def out_of_range(name: object, value: float) -> str:
    return f"the feature {str(name)!r} is {value}, not a number up to {MAX_COUNT:g} in size"


def as_numbers(values: Any) -> np.ndarray:
    """As float64. A masked feature is absent, which is to say zero."""
    has_masked_rows = isinstance(values, list) and any(map(isinstance, values, repeat(np.ndarray)))
    if has_masked_rows or (isinstance(values, np.ndarray) and hasattr(values, "mask")):
        return np.ma.asarray(values, np.float64).filled(0)
    return np.asarray(values, np.float64)


def _as_vector(name: str, value: Any) -> np.ndarray:
    with suppress(TypeError, ValueError, OverflowError):
        if (vector := as_numbers(value)).ndim <= 1:
            return vector
    raise TypeError(
        f": the feature {name!r} is {value!r}, not text, a number, a vector, a dict or names"
    )


def _pairs(token: Any) -> Pairs:
    if _are_names(token):
        return zip(_in_order(token), repeat(1.0))
    if isinstance(token, Mapping):
        return token.items()
    raise TypeError(
        f" holds {token!r}, not a dict of features or a list of their names; "
        "X is a list of sequences, and a sequence is a list of such tokens"
    )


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


@kernel
def _decode(
    codes: bytes, numbers: bytes, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> int:
    """Fill in a matrix and count its entries, or return -1 if a number is out of range."""
    given, row, taken, filled = np.frombuffer(numbers, np.float64), 0, 0, 0
    for code in np.frombuffer(codes, _CODE):
        value = given[taken] if code.value == _NEXT_NUMBER else code.value
        taken += code.value == _NEXT_NUMBER
        if not abs(value) <= MAX_COUNT:
            return -1
        columns[filled], values[filled] = code.column, value
        filled += code.column >= 0
        if code.column == _NO_FEATURE:
            row += 1
            starts[row] = filled
    return filled


@cache
def _decoder() -> Callable[..., int]:
    """numba takes longer to find the code for its arguments than this kernel takes."""
    return _decode.machine_code(b"", b"", *Rows.of([], [], [], 0)[:3])
