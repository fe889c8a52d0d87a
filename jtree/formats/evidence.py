"""Files of evidence, and the UAI competition's query files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from io import StringIO
from typing import Any, Protocol

from jtree.domain.labels import Label, LabelIndex, nearest
from jtree.errors import FormatError
from jtree.formats.source import FilePath, as_text, naming, read_bytes

_NAME_LETTERS = 1000
"""How far a name that holds "=" is looked for. Each try takes time in proportion to its length."""


class HasVariables(Protocol):
    """A model, compiled or not."""

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]: ...


def load_evidence(path: FilePath, model: HasVariables) -> dict[Label, Any]:
    """Read evidence on `model`, as a mapping from its variables to a state or a set of states.

    The file holds a JSON object of states or lists of states, or lines of `NAME=STATE`, or the
    numbers of a UAI evidence file, which count variables and states in declared order.
    """
    with naming(path):
        data = read_bytes(path)
        text = as_text(data)
        findings = _Findings(model)
        first = next((line for _, line in _lines(text)), "")
        if first.startswith("{") or (first.startswith("[") and "=" not in first):
            for name, states in _json_pairs(text):
                if states is not None:
                    findings.add(name, states, None)
        elif "=" in first.partition("#")[0]:
            for number, line in _lines(text):
                findings.add_assignment(line, number)
        elif first:
            _read_uai(data, findings)
        elif not text.strip() and os.path.isfile(path) and not _is_evid(path):
            # Among UAI files, an empty one is a usual way to give no evidence.
            raise FormatError("the file is empty; to give no evidence, write {} in it")
        return findings.evidence


def load_query(path: FilePath, model: HasVariables) -> list[Label]:
    """Read a UAI query file, a count and then that many variables by number."""
    from jtree.formats.tokens import Tokens
    from jtree.formats.uai import SYNTAX, counted_list

    with naming(path):
        data = read_bytes(path)
        if not data.strip():
            return []
        tokens = Tokens(data, SYNTAX)
        numbers = counted_list(tokens, "query variables", "a variable's number")
        if tokens.peek():
            raise tokens.unexpected(f"the end of the file after {len(numbers)} variables")
        names = list(model.variables)
        if numbers and max(numbers) >= len(names):
            raise tokens.error(f"there is no variable {max(numbers)}; the model has {len(names)}")
        return [names[number] for number in numbers]


def split_assignment(text: str, names: LabelIndex) -> tuple[str, str]:
    """The two sides of `NAME=VALUE`. Either may hold "=" itself, as in `age=>=65`."""
    cuts = (at for at, letter in enumerate(text[:_NAME_LETTERS]) if letter == "=")
    cut = next((at for at in cuts if names.find(text[:at]) is not None), text.index("="))
    return text[:cut], text[cut + 1 :]


class _Findings:
    """Evidence under construction, in the model's own labels."""

    def __init__(self, model: HasVariables) -> None:
        self.states = model.variables
        self.names = LabelIndex(list(self.states))
        self.evidence: dict[Label, Any] = {}

    def add(self, name: object, states: Any, line: int | None) -> None:
        variable = _find(self.names, name, "the model has no variable", line)
        index, missing = LabelIndex(self.states[variable]), f"{variable!r} has no state"
        found: Label | set[Label]
        if isinstance(states, list):
            found = {_find(index, state, missing, line) for state in states}
        else:
            found = _find(index, states, missing, line)
        if self.evidence.setdefault(variable, found) != found:
            raise FormatError(f"{variable!r} is given twice, with different states", line=line)

    def add_assignment(self, text: str, line: int) -> None:
        if "=" not in text:
            raise FormatError(f"expected NAME=STATE, found {text[:40]!r}", line=line)
        name, value = split_assignment(text, self.names)
        variable = _find(self.names, _as_typed(name, self.names), "the model has no variable", line)
        if (state := _as_typed(value, LabelIndex(self.states[variable]))) != "":
            self.add(variable, state, line)


def _is_evid(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".evid", ".evid.gz"))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    for number, line in enumerate(StringIO(text), 1):
        if (line := line.strip()) and line[0] != "#":
            yield number, line


def _as_typed(text: str, index: LabelIndex) -> str:
    """`text` less quotes around it and a comment after it, unless they are part of a label."""
    if index.find(text) is None:
        text = text.partition(" #")[0].strip()
    if index.find(text) is None:
        text = text.strip("\"'")
    return text.strip()


def _find(index: LabelIndex, value: object, missing: str, line: int | None) -> Label:
    position = index.find(value)
    if position is None:
        shown = str(value)[:100]
        raise FormatError(f"{missing} {shown!r}; {nearest(shown, index.labels)}", line=line)
    return index.labels[position]


def _json_pairs(text: str) -> tuple[tuple[str, Any], ...]:
    import json

    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise FormatError(f"not valid JSON: {error.msg}", line=error.lineno) from None
    except (RecursionError, ValueError):
        raise FormatError("the JSON nests too deeply or holds too long a number") from None
    if not isinstance(pairs, tuple):
        raise FormatError('JSON evidence must be one object, such as {"rain": "yes"}')
    return pairs


def _read_uai(data: bytes, findings: _Findings) -> None:
    from jtree.formats.tokens import Tokens
    from jtree.formats.uai import SYNTAX

    tokens = Tokens(data, SYNTAX)
    first = tokens.count("NAME=STATE, a JSON object or the count of a UAI evidence file")
    if len(tokens.words) != 1 + 2 * first:
        # The older form starts with a number of samples.
        observed = tokens.count("the number of observed variables") if first == 1 else -1
        if len(tokens.words) != 2 + 2 * observed:
            raise tokens.error(
                f"expected {first} pairs of variable and state after the count, found "
                f"{len(tokens.words) - 1} numbers; a file may hold only one sample"
            )
    names = findings.names.labels
    while tokens.peek():
        variable, state = tokens.count("a variable's number"), tokens.count("a state's number")
        if variable >= len(names):
            raise tokens.error(f"there is no variable {variable}; the model has {len(names)}")
        states = findings.states[names[variable]]
        if state >= len(states):
            raise tokens.error(f"variable {variable} has no state {state}; it has {len(states)}")
        if findings.evidence.setdefault(names[variable], states[state]) != states[state]:
            raise tokens.error(f"variable {variable} is given twice, with different states")
