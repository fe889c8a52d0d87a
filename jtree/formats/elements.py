"""XML as a tree of elements, with lines in its errors. Entities are refused; nothing is fetched."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from jtree.errors import FormatError, ModelError, TooLargeError
from jtree.formats.numbers import NoNumberError, may_pass_range, parse_numbers
from jtree.limits import MAX_FILE_WORDS, MAX_XML_DEPTH, MAX_XML_TAGS

_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*\?>", re.IGNORECASE)
"""JavaBayes writes it in upper case, and editors leave blank lines before it."""

_CUT_OFF = expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN


class ElementError(Exception):
    """A cause and its element, which `parsed` turns into a `FormatError` with a line."""


class Element(ElementTree.Element):
    """An element, with its tag and attribute names in lower case.

    Used as a context manager, it gives a `ModelError` its line.
    """

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError):
            raise self.error(str(error)) from None

    @property
    def content(self) -> str:
        """Its text, less that of its children and the blanks around it."""
        if len(self):
            return "".join([self.text or "", *[child.tail or "" for child in self]]).strip()
        return (self.text or "").strip()

    def all(self, *tags: str) -> list[Any]:
        """The children with one of these tags, or with no tags every child."""
        if len(tags) == 1:
            return self.findall(tags[0])
        return [child for child in self[:] if child.tag in tags] if tags else self[:]

    def one(self, tag: str) -> Element:
        """The only child with this tag."""
        found: list[Any] = self.findall(tag)
        if len(found) != 1:
            raise self.error(f"<{self.tag}> needs one <{tag}>, but has {len(found)}")
        return found[0]

    def attribute(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise self.error(f"<{self.tag}> has no attribute {name!r}")
        return value

    def words(self) -> list[str]:
        words = self.content.split(None, MAX_FILE_WORDS)
        if len(words) > MAX_FILE_WORDS:
            raise TooLargeError(f"<{self.tag}> passes the limit of {MAX_FILE_WORDS:,} words")
        return words

    def numbers(self) -> np.ndarray:
        try:
            return parse_numbers(self.words(), may_pass_range(self.content))
        except NoNumberError as error:
            cause = f"expected a number in <{self.tag}>, found {error.args[0][:40]!r}"
            raise self.error(cause) from None

    def error(self, cause: str) -> ElementError:
        return ElementError(cause, self)


@contextmanager
def parsed(text: str, root: str) -> Iterator[Element]:
    """The document element, which must have the tag `root`. Lines cost nothing until an error."""
    top = parse(text)
    try:
        if top.tag != root:
            raise top.error(f"expected <{root}>, found <{top.tag}>; is the file in another format?")
        yield top
    except ElementError as error:
        (cause, element), parser, lines = error.args, expat.ParserCreate(), []
        parser.specified_attributes = True
        parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
        _feed(parser, text)
        raise FormatError(cause, line=lines[list(top.iter()).index(element)]) from None


def parse(text: str) -> Element:
    if not text.strip():
        raise FormatError("the file is empty")
    if text.count("<") > MAX_XML_TAGS:
        raise TooLargeError(f"the XML passes the limit of {MAX_XML_TAGS:,} tags")
    parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder(Element)

    def refuse(name: str, *details: object) -> None:
        cause = f"XML entities are not allowed, and the file has {name!r}"
        raise FormatError(cause, line=parser.CurrentLineNumber)

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    _feed(parser, text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = None  # No cycle then holds the tree.
    top: Any = tree.close()
    # The parser has listed the names of all tags and attributes.
    for element in () if "".join(filter(None, parser.intern)).islower() else top.iter():
        element.tag = element.tag.lower()
        if element.keys():
            element.attrib = {name.lower(): value for name, value in element.items()}
    level = [top]
    for _ in range(MAX_XML_DEPTH):
        if not (level := [child for element in filter(len, level) for child in element[:]]):
            return top
    raise TooLargeError(f"the XML is nested deeper than the limit of {MAX_XML_DEPTH}")


def declared_encoding(data: bytes) -> str | None:
    """The encoding that an XML file states, by a byte order mark or else in its declaration."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    found = re.match(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", data, re.IGNORECASE)
    return found[1].decode() if found else None


def _feed(parser: Any, text: str) -> None:
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text, 1)
    try:
        parser.Parse(text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", text), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        cause = "the file is cut off" if cause in _CUT_OFF else cause
        raise FormatError(f"not valid XML: {cause}", line=error.lineno) from None
