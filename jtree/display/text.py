"""Labels and numbers as text for people to read."""

from __future__ import annotations

import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

BAR_COLUMNS = 24
"""The length of the bar for probability one."""

_EIGHTHS = " ▏▎▍▌▋▊▉"
_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling in Persian and Indic scripts.


def printable(label: object) -> str:
    """A label's text on one line, with control characters spelt as Python spells them.

    >>> print(printable("two\\nlines"))
    two\\nlines
    """
    text = str(label)
    if text.isprintable():
        return text
    return "".join(letter if _is_safe(letter) else ascii(letter)[1:-1] for letter in text)


def _is_safe(letter: str) -> bool:
    return letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"


def shortened(label: object, letters: int = 48) -> str:
    """A label's printable text, less its middle if it is too long for a picture."""
    text, half = str(label), letters // 2
    return printable(text if len(text) <= letters else f"{text[:half]}…{text[1 - half :]}")


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as "1,024 entries"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@lru_cache(maxsize=1024)  # The same few bars fill most lines.
def columns(text: str) -> int:
    """The columns that printable text takes in a terminal."""
    return len(text) if text.isascii() else sum(map(_letter_columns, text))


def _letter_columns(letter: str) -> int:
    # The vowels and finals of decomposed Hangul join the consonant before them.
    if unicodedata.category(letter) in ("Mn", "Me", "Cf") or "\u1160" <= letter <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1


def aligned(rows: Iterable[Sequence[str]], right: Container[int] = ()) -> str:
    """Rows of printable cells as columns. Those numbered in `right` are flush right."""
    rows = list(rows)
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - columns(cell))
        return padding + cell if index in right else cell + padding

    lines = ("  ".join(padded(index, cell) for index, cell in enumerate(row)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def probability(value: float) -> str:
    """A probability to four places, or to three digits if that is more.

    Only zero reads as 0, and only one as 1.

    >>> [probability(value) for value in (0.25, 0.00014, 3e-7, 1 - 1e-9)]
    ['0.2500', '0.000140', '3.00e-07', '>.9999']
    """
    if 0 < value < 0.01:
        return f"{value:#.3g}"
    if 0.9999 < value < 1 - 1e-15:
        return ">.9999"
    return f"{value:.4f}"


def bar(share: float) -> str:
    """A bar for a value from 0 to 1, to an eighth of a column."""
    whole, part = divmod(round(8 * BAR_COLUMNS * share) if share > 0 else 0, 8)
    return "█" * whole + _EIGHTHS[part].strip()


def factor_name(position: int, scope: Sequence[str], is_cpt: bool) -> str:
    """Such as "f3(a, b)", or "P(b | a)" for a CPT."""
    if not is_cpt:
        return f"f{position}({', '.join(scope)})"
    *parents, child = scope
    return f"P({child} | {', '.join(parents)})" if parents else f"P({child})"
