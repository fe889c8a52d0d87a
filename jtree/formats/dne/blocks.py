"""The grammar of DNE: blocks of fields, which may inherit from classes, and its strings."""

from __future__ import annotations

import re

import numpy as np

from jtree.errors import FormatError, TooLargeError
from jtree.formats.numbers import optional_numbers
from jtree.formats.tokens import C_COMMENT, ESCAPED_STRING, Syntax, Tokens, unquoted
from jtree.limits import MAX_FILE_WORDS

SYNTAX = Syntax("{}();=", ",", f"{C_COMMENT}|{ESCAPED_STRING}", '/"')

_TABLES = {"probs", "functable"}
_MEANINGFUL = {"kind", "discrete", "states", "numstates", "levels", "parents", *_TABLES}
_NUMBER_LISTS = {"levels", "belief", "center", "numcases", "likelihood", "states", "delays"}
_ESCAPE = re.compile(r'\\(?:\n[ \t]*(?:\\\|)?|([nrt"\\])|([0-9A-F]{2}))')
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_TITLES = re.compile(r'(statetitles\s*=\s*\()((?:[\s,]++|"(?:[^"\\]++|\\[\s\S])*+")*+)(?=\))')


class Classes(dict[str, "Block"]):
    """The classes defined so far, and how many words have been inherited from them."""

    inherited = 0

    def fields_of(self, name: str) -> dict[str, int]:
        fields, words = self[name].fields, self[name].tokens.words
        self.inherited += sum(words.index(";", start) - start + 3 for start in fields.values())
        if self.inherited > MAX_FILE_WORDS:
            raise TooLargeError(
                f"its nodes inherit more than the limit of {MAX_FILE_WORDS:,} words"
            )
        return fields


class Block:
    """The network, a node or a class: where the value of each of its fields starts."""

    def __init__(self, tokens: Tokens, classes: Classes) -> None:
        self.tokens = tokens
        self.name = tokens.name("a name")
        self.start = tokens.at
        self.fields: dict[str, int] = {}
        self.visual = ""
        """The name of its first visual block, whose `center` counts as a field."""
        self._inherited: dict[str, int] = {}
        for name in tokens.until(")") if tokens.accept("(") else ():
            if name not in classes:
                raise self.error(f"inherits from {name!r}, which is not defined above it")
            for field, start in classes.fields_of(name).items():
                if self._inherited.setdefault(field, start) != start and field in _MEANINGFUL:
                    self._inherited[field] = -1
        tokens.expect("{")

    def read_statement(self) -> None:
        """Read `name = value;`, or skip `name ... { ... };`."""
        tokens = self.tokens
        name = tokens.name("a field or '}'")
        is_field = tokens.accept("=")
        start = tokens.at
        if is_field and "{" not in (value := tokens.until(";")):
            if "=" in value or "}" in value:
                raise tokens.error(f"no ';' ends the field {name!r}", start)
            if self.fields.setdefault(name.lower(), start) != start and name in _MEANINGFUL:
                raise tokens.error(f"node {self.name!r} gives {name!r} twice", start)
            return
        tokens.at = start
        tokens.skip_block()
        words = tokens.words[start : tokens.at]
        if name != "user" and (tables := _TABLES.intersection(words)):
            raise tokens.error(f"only a 'node' block may hold {min(tables)}, not {name!r}", start)
        if name == "visual" and not self.visual:
            self.visual = words[0]
            if "center" in words and ";" in words[words.index("center") :]:
                self.fields["center"] = start + words.index("center") + 2
        tokens.accept(";")

    def read_body(self) -> Block:
        while not self.tokens.accept("}"):
            self.read_statement()
        self.tokens.accept(";")
        overridden = _TABLES if _TABLES & self.fields.keys() else ()
        for field, start in self._inherited.items():
            if field not in overridden and self.fields.setdefault(field, start) < 0:
                raise self.error(f"inherits {field!r} from two classes; give it its own")
        return self

    def words(self, field: str) -> list[str]:
        """The value of a field as a flat list, empty if it is absent. Errors then point there."""
        self.tokens.at = self.start
        return self.tokens.list_at(self.fields[field]) if field in self.fields else []

    def texts(self, field: str) -> list[str]:
        return list(map(_unescaped, self.words(field)))

    def text(self, field: str) -> str:
        return "".join(self.texts(field))

    def keyword(self, field: str) -> str:
        return "".join(self.words(field)).lower()

    def count(self, field: str) -> int:
        return self.tokens.count(f"a count for {field}") if self.words(field) else 0

    def numbers(self, field: str, words: list[str]) -> np.ndarray:
        """`words`, which stand for the value of a field, as numbers."""
        return self.tokens.as_numbers(words, self.fields[field])

    def has_unknown_numbers(self) -> bool:
        """Whether a field might be a table under a misspelt name."""
        others = self.fields.keys() - _NUMBER_LISTS
        return any(len(optional_numbers(self.words(field))) > 1 for field in others)

    def error(self, cause: str) -> FormatError:
        return self.tokens.error(f"node {self.name!r} {cause}", self.start)


def read_blocks(tokens: Tokens) -> tuple[Block, list[Block]]:
    """The network, and its nodes. A `param` is the stub of a link to a node of another net."""
    classes = Classes()
    while _read_class(tokens, classes):
        pass
    if not tokens.accept("bnet"):
        raise tokens.unexpected("the DNE word 'bnet'")
    net, nodes = Block(tokens, classes), []
    while not tokens.accept("}"):
        if tokens.accept("node") or tokens.accept("param"):
            nodes.append(Block(tokens, classes).read_body())
        elif not _read_class(tokens, classes):
            net.read_statement()
    tokens.accept(";")
    tokens.expect_end("its one network")
    return net, nodes


def marking_empty_titles(text: str) -> str:
    """`text` with quotes for the titles that Netica leaves out, as in `(, "b")`."""

    def marked(found: re.Match[str]) -> str:
        empty = rf"({ESCAPED_STRING}\s*,?)|,"
        return found[1] + re.sub(empty, lambda title: title[1] or '"",', found[2])

    return _TITLES.sub(marked, text)


def quoted(text: str) -> str:
    """A string as Netica writes it: the bytes of Windows-1252 or else of UTF-16, in ASCII."""
    try:
        data = text.encode("cp1252")
    except UnicodeEncodeError:
        data = f"\ufeff{text}".encode("utf-16-le")
    escapes = {plain: f"\\{letter}" for letter, plain in _ESCAPES.items()}
    spelt = re.sub(
        r'[^ -~]|["\\]',
        lambda found: escapes.get(found[0]) or f"\\{ord(found[0]):02X}",
        data.decode("latin-1"),
    )
    return f'"{spelt}"'


def _read_class(tokens: Tokens, classes: Classes) -> bool:
    if not tokens.accept("define"):
        return False
    tokens.name("the kind of a class")
    block = Block(tokens, classes).read_body()
    classes[block.name] = block
    return True


def _unescaped(word: str) -> str:
    """Any backslash that starts no escape stays."""
    if "\\" not in word:
        return unquoted(word)
    is_utf16 = word.startswith('"\\FF\\FE')

    def meaning(found: re.Match[str]) -> str:
        if not found[2]:
            return _ESCAPES.get(found[1], "")
        if is_utf16:
            return chr(int(found[2], 16))
        return bytes.fromhex(found[2]).decode("cp1252", "replace") if found[2] >= "80" else found[0]

    text = _ESCAPE.sub(meaning, unquoted(word))
    return text.encode("latin-1", "replace").decode("utf-16", "replace") if is_utf16 else text
