"""BIF, the Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it.

Programs write each block in one plain form, which a regular expression takes whole. A file with
anything more, such as properties, quoted names or a fault, is read word by word in `grammar`.
"""

from __future__ import annotations

import re
from itertools import product, repeat
from math import prod

from jtree.errors import ModelError
from jtree.formats.builder import NetBuilder
from jtree.formats.content import FileContent
from jtree.formats.numbers import NoNumberError, parse_numbers
from jtree.limits import MAX_FILE_WORDS

_NAME = r'[^\s{}()\[\];|,"/]++'
_NAMES = r'(?:[^{}()\[\];|"/]++|/(?![/*]))*+'
_NETWORK = re.compile(rf'\s*network\s+({_NAME}|"[^"]+")\s*\{{(?:\s++|//[^\n]*+)*+\}}')
_TYPE = rf"type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{{({_NAMES})\}}\s*;"
_VARIABLE = rf"variable\s+({_NAME})\s*\{{\s*{_TYPE}\s*\}}"
_CPT = rf"probability\s*\(\s*({_NAME})(?!/)\s*+\|?({_NAMES})\)\s*\{{\s*+([^}}]*+)\}}"
_BLOCK = re.compile(rf"\s*+(?:{_VARIABLE}|{_CPT}|[\s\S]+)")
_ROW = re.compile(r"\(([^)]*+)\)([^;]*+);\s*+|[\s\S]+")
"""Like `_BLOCK`, it ends with a match that has no groups if it meets anything else."""


def read(text: str) -> FileContent:
    try:
        if len(text) <= MAX_FILE_WORDS and (content := _read_blocks(text)):
            return content
    except (ModelError, NoNumberError):
        pass
    from jtree.formats.bif.grammar import read_words

    return read_words(text)


def _read_blocks(text: str) -> FileContent | None:
    if not (network := _NETWORK.match(text)):
        return None
    blocks = _BLOCK.findall(text[network.end() :].replace(",", " ").rstrip())
    if not (blocks and any(blocks[-1])):
        return None
    with NetBuilder(network[1].strip('"')) as builder:
        for name, size, listing, child, parents, rows in blocks:
            if name and size == str(len(states := listing.split())):
                builder.add_node(name, states)
            elif name or not _add_cpt(builder, child, parents.split(), rows):
                return None
    builder.details["tables"] = list(builder.given)
    return builder.finish()


def _add_cpt(builder: NetBuilder, name: str, parents: list[str], text: str) -> bool:
    """Add a CPT if its `text` has just one row for each case, or one `table` with no parents."""
    shape = builder.start_table(name, parents)
    height, width = prod(shape[:-1]), shape[-1]
    if parents:
        listed = _ROW.findall(text)
        rows = {tuple(label.split()): numbers for label, numbers in listed}
        cases = product(*map(builder.states.__getitem__, parents)) if len(listed) == height else ()
        words = " ; ".join(map(rows.get, cases, repeat(""))).split()
        words.append(";")
    else:
        words = text.removeprefix("table ").replace(";", " ;").split()
    if len(words) != height * (width + 1) or words[width :: width + 1].count(";") != height:
        return False
    del words[width :: width + 1]

    def add() -> None:
        builder.add_table(name, parents, shape, parse_numbers(words, wide=True))

    builder.add_words((*parents, name), shape, words, add)
    return True
