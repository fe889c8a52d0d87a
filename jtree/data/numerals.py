"""A column of numbers that are written as text, put into their bins."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jtree.domain.cells import NUMERALS, UNKNOWN, find_states
from jtree.domain.labels import LabelIndex

IN_DOUBT = "?"
"""The decimal mark in a file of a kind that often has points for thousands."""

_USUAL_BLANKS = ["", "*", "?", "NA", "N/A"]


class NumeralReader:
    """Reads 1,234 and 1.234 by the decimal mark of the column's other numbers.

    Until that is known, or given as `decimal`, such a number is UNKNOWN if its two readings fall
    in two bins. A lone point is a decimal one, though, unless `decimal` is IN_DOUBT.
    """

    def __init__(self, index: LabelIndex, decimal: str | None) -> None:
        self._index, self._decimal = index, decimal
        self._words = [*map(str, index.labels), *_USUAL_BLANKS]

    def states(self, cells: Any) -> np.ndarray:
        """The state of each text of a list or an Arrow array, or UNOBSERVED or UNKNOWN."""
        texts = pa.array(cells, pa.string()) if isinstance(cells, list) else cells.cast(pa.string())
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        is_word = pc.is_in(texts, pa.array(self._words, pa.string()))
        states, is_number = self._bins(pc.if_else(is_word, None, texts))
        states[states < 0] = UNKNOWN
        if len(rest := np.flatnonzero(~is_number)):
            words = texts.take(rest).dictionary_encode(null_encoding="encode")
            found = find_states(self._index, words.dictionary.to_pylist())
            states[rest] = found[words.indices.to_numpy()]
        return states

    def _bins(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The bin of each text, or a negative number; and which texts are numbers."""
        find = self._index.find_numbers
        if self._decimal in (None, "."):
            with suppress(pa.ArrowInvalid):
                numbers = _cast(texts)
                return find(numbers), ~np.isnan(numbers)
        by_point, by_comma, self._decimal = _readings(texts, self._decimal)
        first, second = find(by_point), find(by_comma)
        is_ambiguous = (first >= 0) & (second >= 0) & (first != second)
        is_number = ~np.isnan(np.fmax(by_point, by_comma))
        return np.where(is_ambiguous, UNKNOWN, np.maximum(first, second)), is_number


def numbers_in(texts: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The number that each text spells, or NaN; and which texts may spell either of two."""
    by_point, by_comma, _ = _readings(texts, decimal)
    is_ambiguous = np.fmin(by_point, by_comma) < np.fmax(by_point, by_comma)
    return np.where(is_ambiguous, np.nan, np.fmax(by_point, by_comma)), is_ambiguous


def _readings(texts: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray, str | None]:
    """The numbers by a decimal point and by a comma, NaN where ruled out; and the mark so far."""
    texts = pc.utf8_trim_whitespace(texts)
    by_point, by_comma = read_numbers(texts, ".", ","), read_numbers(texts, ",", ".")
    fits_point, fits_comma = ~np.isnan(by_point), ~np.isnan(by_comma)
    has_points, has_commas = (fits_point > fits_comma).any(), (fits_comma > fits_point).any()
    if decimal in (None, IN_DOUBT) and (has_points or has_commas):
        decimal = IN_DOUBT if has_points and has_commas else "." if has_points else ","
    if decimal == ",":
        by_point[fits_comma] = np.nan
    elif decimal == ".":
        by_comma[fits_point] = np.nan
    elif decimal is None:
        by_comma[~pc.match_substring(texts, ",").fill_null(False).to_numpy(False)] = np.nan
    return by_point, by_comma, decimal


def read_numbers(texts: pa.Array, decimal: str, thousands: str) -> np.ndarray:
    """The numbers in one convention, with NaN for the texts that do not fit it."""
    fitting = pc.if_else(pc.match_substring_regex(texts, NUMERALS[decimal]), texts, None)
    plain = pc.replace_substring(fitting, thousands, "")
    return _cast(plain if decimal == "." else pc.replace_substring(plain, decimal, "."))


def _cast(texts: pa.Array) -> np.ndarray:
    return texts.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
