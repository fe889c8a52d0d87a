"""Finding variables and states by label, and saying what was probably meant."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from jtree.domain.scales import Scale

Label: TypeAlias = str | int

T = TypeVar("T")

_SUGGESTIONS = 8
_FLOATS = (float, np.floating)


def nearest(text: object, labels: Iterable[Label]) -> str:
    """The valid labels most like `text`, as a phrase for an error message."""
    import difflib

    by_text = {str(label).casefold(): label for label in labels}
    close = difflib.get_close_matches(str(text).casefold(), by_text, n=3)
    if close and len(by_text) > _SUGGESTIONS:
        return "did you mean " + " or ".join(repr(by_text[key]) for key in close) + "?"
    shown = list(islice(dict.fromkeys([*close, *by_text]), _SUGGESTIONS))
    more = ", ..." if len(by_text) > len(shown) else ""
    return "the choices are " + (", ".join(repr(by_text[key]) for key in shown) or "none") + more


def _loose(label: object) -> str | float:
    """A key that ignores letter case, outer spaces, and how accents and numbers are spelt."""
    if type(label) is float and abs(label) < 2**53:
        return label
    text = unicodedata.normalize("NFC", str(label).strip().casefold())
    try:
        number = float(text)
    except ValueError:
        return text
    return number if abs(number) < 2**53 and "_" not in text else text


def _number(value: Any) -> Any:
    """The number that `value` is or spells, or None. A float32 stays one."""
    if isinstance(value, _FLOATS):
        return value
    try:
        return None if "_" in (text := str(value)) else float(text)
    except ValueError:
        return None


class LabelIndex:
    """The position of each label in a sequence; with a `scale`, of each number too."""

    def __init__(
        self, labels: Sequence[Label], scale: Scale | None = None, titles: Sequence[str] = ()
    ) -> None:
        self.labels, self.scale = labels, scale
        self.titles: LabelIndex | None = LabelIndex(titles) if any(titles) else None
        self.exact: dict[Any, int] = dict(zip(labels, range(len(labels)), strict=True))

    def find(self, value: object) -> int | None:
        """The position of the label that `value` spells, or else of its bin or value, or None."""
        found, scale = self.find_label(value), self.scale
        if found is None and scale is not None and (number := _number(value)) is not None:
            is_plain = isinstance(number, float) and number == number
            state = scale.find_one(number) if is_plain else int(scale.find(np.array(number)))
            return state if state >= 0 else None
        return found

    def find_label(self, value: object) -> int | None:
        """The position of the one label that `value` spells, or None.

        An equal label wins, then one with the same text. Failing those, letter case, outer
        spaces and number spelling are forgiven if only one label fits.
        """
        try:
            return self.exact[value]
        except KeyError:
            pass
        except TypeError:
            return None
        if not (fits := self._by_loose.get(_loose(value))):
            return None
        for text in (str(value), str(value).strip()):
            if len(same := [index for index in fits if str(self.labels[index]) == text]) == 1:
                return same[0]
        return fits[0] if len(fits) == 1 else None

    def find_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """As `find` for an array of numbers: int32 positions, with -1 for NaN and for no fit."""
        found = (
            np.full(numbers.shape, -1, np.int32) if self.scale is None else self.scale.find(numbers)
        )
        spelt, positions = self._numeric_labels
        if len(positions):
            label = spelt.find(numbers)
            found = np.where(label >= 0, positions[label], found)
        return found

    def advice(self, value: object) -> str:
        """What would have been found, as a phrase for the error about a `value` that was not."""
        if self.scale is None or _number(value) is None:
            return nearest(value, self.labels)
        return str(self.scale)

    @cached_property
    def _by_loose(self) -> dict[str | float, list[int]]:
        by_loose: dict[str | float, list[int]] = {}
        for index, label in enumerate(self.labels):
            by_loose.setdefault(_loose(label), []).append(index)
        return by_loose

    @cached_property
    def _numeric_labels(self) -> tuple[Scale, np.ndarray]:
        """The numbers that the labels spell, and the position of each."""
        numbers = {
            key: self.exact.get(key, fits[0])
            for key, fits in self._by_loose.items()
            if isinstance(key, float) and (len(fits) == 1 or key in self.exact)
        }
        return Scale(values=tuple(numbers)), np.array(list(numbers.values()), np.int32)


class Auxiliary(str):
    """The name of a variable that a conversion introduced. Queries sum it out and never show it."""

    __slots__ = ()


def as_scope(names: Label | Iterable[Label]) -> tuple[Label, ...]:
    """Names as a tuple; one bare name stands for itself, not for its letters."""
    if type(names) in (list, tuple) or (isinstance(names, Iterable) and not isinstance(names, str)):
        return tuple(names)  # type: ignore[arg-type]
    return (names,)


def repeated(items: Iterable[T]) -> T:
    """The item that occurs most often, for a message about one that should not repeat."""
    return Counter(items).most_common(1)[0][0]


def unused(name: str, taken: Container[Label]) -> str:
    """`name`, with as many primes as set it apart from those that are taken."""
    while name in taken:
        name += "'"
    return name
