"""XML as a tree of elements that know their line. Entities are refused, and nothing is fetched."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Self
from xml.parsers import expat

import numpy as np

from jtree.errors import FormatError, ModelError, TooLargeError
from jtree.formats.numbers import is_number, may_pass_range, parse_numbers
from jtree.limits import MAX_FILE_WORDS, MAX_XML_DEPTH, MAX_XML_TAGS

_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*\?>", re.IGNORECASE)
"""JavaBayes writes it in upper case, and editors leave blank lines before it."""

_CUT_OFF = [
    expat.errors.codes[message]
    for message in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)
]


class Element:
    """An element, with its tag and attribute names in lower case.

    Used as a context manager, it gives a `ModelError` its line.
    """

    __slots__ = ("attributes", "children", "closed", "line", "pieces", "start", "tag")

    def __init__(self, tag: str, attributes: dict[str, str], line: int, start: int) -> None:
        self.tag = tag.lower()
        self.attributes = attributes and {key.lower(): value for key, value in attributes.items()}
        self.line = line
        self.start = self.closed = start
        """The bytes at which its start tag and its end tag begin."""
        self.children: list[Element] = []
        self.pieces: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError):
            raise self.error(str(error)) from None

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> Iterator[Element]:
        """The children with one of these tags."""
        return (child for child in self.children if child.tag in tags)

    def one(self, tag: str) -> Element:
        """The only child with this tag."""
        found = list(self.all(tag))
        if len(found) != 1:
            raise self.error(f"<{self.tag}> needs one <{tag}>, but has {len(found)}")
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise self.error(f"<{self.tag}> has no attribute {name!r}")
        return self.attributes[name]

    def words(self) -> list[str]:
        words = self.text.split(None, MAX_FILE_WORDS)
        if len(words) > MAX_FILE_WORDS:
            raise TooLargeError(f"<{self.tag}> passes the limit of {MAX_FILE_WORDS:,} words")
        return words

    def numbers(self) -> np.ndarray:
        words = self.words()
        try:
            return parse_numbers(words, may_pass_range("".join(self.pieces)))
        except ModelError:
            raise
        except ValueError:
            word = next(word for word in words if not is_number(word))
            raise self.error(f"expected a number in <{self.tag}>, found {word[:40]!r}") from None

    def error(self, cause: str) -> FormatError:
        return FormatError(cause, line=self.line)


def parse(text: str, root: str) -> Element:
    """The document element, which must have the tag `root`."""
    if not text.strip():
        raise FormatError("the file is empty")
    if text.count("<") > MAX_XML_TAGS:
        raise TooLargeError(f"the XML passes the limit of {MAX_XML_TAGS:,} tags")
    parser = expat.ParserCreate()
    path = [Element("", {}, 0, 0)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(path) > MAX_XML_DEPTH:
            raise TooLargeError(f"the XML is nested deeper than the limit of {MAX_XML_DEPTH}")
        element = Element(tag, attributes, parser.CurrentLineNumber, parser.CurrentByteIndex)
        path[-1].children.append(element)
        path.append(element)

    def end(tag: str) -> None:
        path.pop().closed = parser.CurrentByteIndex

    def refuse(name: str, *details: object) -> None:
        cause = f"XML entities are not allowed, and the file has {name!r}"
        raise FormatError(cause, line=parser.CurrentLineNumber)

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = lambda text: path[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(as_utf8(text), True)
    except expat.ExpatError as error:
        cause = "the file is cut off" if error.code in _CUT_OFF else expat.ErrorString(error.code)
        raise FormatError(f"not valid XML: {cause}", line=error.lineno) from None
    top = path[0].children[0]
    if top.tag != root:
        raise top.error(f"expected <{root}>, found <{top.tag}>; is the file in another format?")
    return top


def as_utf8(text: str) -> bytes:
    """What the parser reads: as many characters as `text`, with no declaration of an encoding."""
    text = _DECLARATION.sub(lambda found: re.sub(r".", " ", found[0]), text, 1)
    return (text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", text)).encode()


def declared_encoding(data: bytes) -> str | None:
    """The encoding that an XML file states, by a byte order mark or else in its declaration."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    found = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", data, re.IGNORECASE)
    return found[1].decode() if found else None
