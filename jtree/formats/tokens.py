"""The tokenizer of every text format but XML.

A file is cut into a list of words by `str.split`, so that readers can take a whole table as a
slice of it. Line numbers cost nothing until an error needs one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jtree.errors import FormatError, ModelError, TooLargeError
from jtree.formats.numbers import NoNumberError, may_pass_range, parse_numbers
from jtree.limits import MAX_FILE_WORDS

# Each pattern also matches when the file ends inside it, so no text is ever scanned twice.
C_COMMENT = r"/(?<!:/)/[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
PLAIN_STRING = r'"[^"]*"?'
ESCAPED_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"?'


class Syntax(NamedTuple):
    """How a format is cut into words."""

    marks: str
    """Characters that are words by themselves."""
    blanks: str
    """Characters that separate words as a space does."""
    special: str
    """A pattern for comments, which are dropped, and quoted strings, which are single words."""
    openers: str
    """The characters that `special` can start with. Text without them needs no search."""


UAI_SYNTAX = Syntax("", "", r"#[^\n]*|c(?<!\Sc)(?!\S)[^\n]*", "#c")
"""Of its models, evidence and queries."""


def unquoted(word: str) -> str:
    """A word without its quotes, if it has any."""
    return word[1:-1] if word[0] == '"' else word


def unescaped(word: str, newlines: bool = False) -> str:
    """As `unquoted`, where a backslash protects a quote or a backslash. Any other one stays.

    With `newlines`, a backslash and "n" stand for the end of a line.
    """
    if "\\" not in word:
        return unquoted(word)
    escape = r'\\(["\\n])' if newlines else r'\\(["\\])'
    return re.sub(escape, lambda found: found[1].replace("n", "\n"), unquoted(word))


class Tokens:
    """The `words` of a file, then "" for its end; and the position `at` of the next one.

    Used as a context manager, it gives a `ModelError` the line of the last word taken.
    """

    def __init__(self, text: str, syntax: Syntax) -> None:
        self.text = text
        self.has_quotes = '"' in text
        self.syntax = syntax
        self.at = 0
        self.words: list[str] = []
        for piece, special in self._pieces():
            if not special:
                self.words += self._spaced(piece).split(None, MAX_FILE_WORDS - len(self.words))
            elif piece[0] == '"':
                self.words.append(piece)
                if len(piece) == 1 or piece[-1] != '"':
                    raise self.error("this quote is never closed", len(self.words) - 1)
            if len(self.words) > MAX_FILE_WORDS:
                raise TooLargeError(f"the file passes the limit of {MAX_FILE_WORDS:,} words")
        if not self.words:
            raise FormatError("the file is empty")
        self.size = len(self.words)
        self.words.append("")

    @cached_property
    def wide(self) -> bool:
        return may_pass_range(self.text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError):
            raise self.error(str(error)) from None

    def peek(self) -> str:
        """The next word, or "" at the end."""
        return self.words[self.at]

    def take(self, what: str = "more") -> str:
        """The next word. `what` describes it for the error at the end of the file."""
        if not (word := self.words[self.at]):
            raise self.unexpected(what)
        self.at += 1
        return word

    def accept(self, word: str) -> bool:
        """Take the next word if it is this one."""
        found = self.words[self.at] == word
        self.at += found
        return found

    def expect(self, word: str) -> None:
        if self.words[self.at] != word:
            raise self.unexpected(repr(word))
        self.at += 1

    def name(self, what: str = "a name") -> str:
        """The next word, quoted or not, which must not be a punctuation mark."""
        if (word := self.words[self.at]) in self.syntax.marks:
            raise self.unexpected(what)
        self.at += 1
        return unquoted(word) if self.has_quotes else word

    def count(self, what: str) -> int:
        """The next word as a whole number, not negative."""
        word = self.words[self.at]
        if not word.isdecimal() or len(word) > 30:
            raise self.unexpected(what)
        self.at += 1
        return int(word)

    def counted(self, items: str, item: str) -> list[int]:
        """A count of `items`, and then that many whole numbers."""
        return [self.count(item) for _ in range(self.count(f"the number of {items}"))]

    def expect_end(self, after: str) -> None:
        if self.peek():
            raise self.unexpected(f"the end of the file after {after}")

    def find(self, closer: str) -> int:
        """The position of the next `closer`."""
        try:
            return self.words.index(closer, self.at)
        except ValueError:
            raise self.error(f"the file is cut off: no {closer!r} follows") from None

    def until(self, closer: str) -> list[str]:
        """The words before the next `closer`, which is taken too."""
        start, end = self.at, self.find(closer)
        self.at = end + 1
        return self.words[start:end]

    def names_until(self, closer: str) -> list[str]:
        """As `until`, less the words' quotes."""
        words = self.until(closer)
        return list(map(unquoted, words)) if self.has_quotes else words

    def skip_block(self) -> None:
        """Skip to the end of the next block in braces, and of those nested in it."""
        start = self.at
        if ";" in self.until("{"):
            raise self.error("expected '=' or a block in braces", start)
        depth = 1
        while depth:
            depth += self.until("}").count("{") - 1

    def numbers(self, count: int) -> np.ndarray:
        """The next `count` words as numbers."""
        if count > self.size - self.at:
            raise self.error(f"the file is cut off: {count:,} numbers should follow")
        self.at += count
        return self.as_numbers(self.words[self.at - count : self.at], self.at - count)

    def list_at(self, start: int) -> list[str]:
        """Go to `start` and give the words before the next ";", less any round brackets."""
        self.at = start
        words = self.words[start : self.find(";")]
        return [word for word in words if word != "(" and word != ")"]

    def as_numbers(self, words: list[str], start: int) -> np.ndarray:
        """Some of the words from position `start` on, as numbers."""
        try:
            return parse_numbers(words, self.wide)
        except NoNumberError as error:
            self.at = self.words.index(error.args[0], start)
            raise self.unexpected("a number") from None

    def unexpected(self, what: str) -> FormatError:
        """The error for a next word that is not `what`."""
        if word := self.peek():
            return self.error(f"expected {what}, found {word[:40]!r}", self.at)
        return self.error(f"the file is cut off: expected {what}")

    def error(self, cause: str, at: int | None = None) -> FormatError:
        """An error at the word in position `at`; by default the last one taken."""
        return FormatError(cause, line=self._line(max(self.at - 1, 0) if at is None else at))

    def _line(self, at: int) -> int:
        """The line of a word, found by following the words through the text from its start."""
        line, found, last = 1, 0, min(at, len(self.words) - 1 - (not self.words[-1]))
        for piece, special in self._pieces():
            if not special or piece[0] == '"':
                offset = 0
                while (offset := piece.find(self.words[found], offset)) >= 0:
                    if found == last:
                        return line + piece.count("\n", 0, offset)
                    offset += len(self.words[found])
                    found += 1
            line += piece.count("\n")
        return line

    def _pieces(self) -> Iterator[tuple[str, bool]]:
        """The text in order, cut into comments and strings (special) and what lies between."""
        start = 0
        if any(map(self.text.__contains__, self.syntax.openers)):
            for match in re.finditer(self.syntax.special, self.text):
                yield self.text[start : match.start()], False
                yield match.group(), True
                start = match.end()
        yield self.text[start:], False

    def _spaced(self, piece: str) -> str:
        for blank in self.syntax.blanks:
            piece = piece.replace(blank, " ")
        for mark in self.syntax.marks:
            if mark in piece:
                piece = piece.replace(mark, f" {mark} ")
        return piece
