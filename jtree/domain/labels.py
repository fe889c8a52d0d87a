"""Finding variables and states by label, and saying what was probably meant."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar

Label: TypeAlias = str | int

T = TypeVar("T")

_SUGGESTIONS = 8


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
    text = unicodedata.normalize("NFC", str(label).strip().casefold())
    try:
        number = float(text)
    except ValueError:
        return text
    return number if abs(number) < 2**53 and "_" not in text else text


class LabelIndex:
    """The position of each label in a sequence."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = labels
        self.exact: dict[Any, int] = {label: index for index, label in enumerate(labels)}
        self._by_loose: dict[str | float, list[int]] | None = None

    def find(self, value: object) -> int | None:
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
        if self._by_loose is None:
            by_loose: dict[str | float, list[int]] = {}
            for index, label in enumerate(self.labels):
                by_loose.setdefault(_loose(label), []).append(index)
            self._by_loose = by_loose
        fits = self._by_loose.get(_loose(value), [])
        for text in (str(value), str(value).strip()):
            if len(same := [index for index in fits if str(self.labels[index]) == text]) == 1:
                return same[0]
        return fits[0] if len(fits) == 1 else None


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
