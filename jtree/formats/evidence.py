"""Files of evidence, and the UAI competition's query files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import StringIO
from typing import Any, Protocol

from jtree.domain.cells import UNKNOWN, UNOBSERVED, readings, state_of
from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, FormatError
from jtree.formats.source import FilePath, as_text, naming, read_bytes
from jtree.formats.tokens import UAI_SYNTAX, Tokens

_MAX_NAME_CHARACTERS = 1000
"""How far a name that holds "=" is looked for. Each try takes time in proportion to its length."""

_COMMENT = re.compile(r"\s#|^#(?!\d)")

_HUGIN_START = re.compile(r'%[^=]*$|[\w.]+\s*:\s*("|[^=%]*(%|$))')
_HUGIN_FINDING = re.compile(
    r'(?P<name>[\w.]+)\s*:\s*("(?P<label>[^"]*)"|(?P<word>[^\s%]+))\s*(%.*)?'
)


class Modelled(Protocol):
    """A model, compiled or not."""

    @property
    def variables(self) -> Mapping[Label, tuple[Label, ...]]: ...


def domain_of(model: Modelled) -> Domain:
    """A compiled model holds its domain, and a network makes it."""
    domain = getattr(model, "domain", None) or Domain(model.variables)
    return domain() if callable(domain) else domain


def load_evidence(path: FilePath, model: Modelled, encoding: str | None = None) -> dict[Label, Any]:
    """Read evidence on `model`, as a mapping from its variables to a state or a set of states.

    The file at `path` holds a JSON object of states or lists of states, or lines of `NAME=STATE`,
    or a Hugin case, or the numbers of a UAI evidence file, which count variables and states
    in declared order. It is UTF-8, unless `encoding` is given.

    >>> import jtree
    >>> model = jtree.load("docs/examples/espresso.bif")
    >>> jtree.load_evidence("docs/examples/today.txt", model)
    {'taste': 'sour', 'noise': 'loud'}
    """
    findings = WrittenFindings(domain_of(model))
    findings.add_file(path, encoding)
    return findings.evidence


def load_query(path: FilePath, model: Modelled) -> list[Label]:
    """Read a UAI query file, a count and then that many variables by number.

    The numbers in the file at `path` count the variables of `model` from zero.

    >>> import pathlib, tempfile
    >>> from jtree.testing import garden
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "garden.query")
    ...     _ = path.write_text("2 0 2")
    ...     load_query(path, garden())
    ['rain', 'wet']
    """
    with naming(path):
        text = as_text(read_bytes(path))
        if not text.strip():
            return []
        tokens = Tokens(text, UAI_SYNTAX)
        numbers = tokens.counted("query variables", "a variable's number")
        tokens.expect_end(f"{len(numbers)} variables")
        names = list(model.variables)
        if numbers and max(numbers) >= len(names):
            raise tokens.error(f"there is no variable {max(numbers)}; the model has {len(names)}")
        return [names[number] for number in numbers]


class WrittenFindings:
    """Gathers findings from files and command lines, as `evidence` in the model's own labels."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.evidence: dict[Label, Any] = {}

    def add_file(self, path: FilePath, encoding: str | None = None) -> None:
        with naming(path), _on_line(None):
            text = as_text(read_bytes(path), encoding)
            first = next((line for _, line in _lines(text)), "")
            if first.startswith("{") or (first.startswith("[") and "=" not in first):
                for name, states in _json_pairs(text):
                    self.add(self.domain.variable(name), states)
            elif _HUGIN_START.match(first):
                for number, line in _lines(text):
                    with _on_line(number):
                        self._add_hugin(line)
            elif "=" in first.partition("#")[0]:
                for number, line in _lines(text):
                    with _on_line(number):
                        self.add_assignment(line)
            elif first:
                _read_uai(text, self)
            elif not text.strip() and os.path.isfile(path) and not _is_evid(path):
                # Among UAI files, an empty one is a usual way to give no evidence.
                raise FormatError("the file is empty; to give no evidence, write {} in it")

    def add_assignment(self, text: str) -> None:
        """Add `NAME=STATE`, or `NAME=A,B` for "one of these".

        Quotes, commas and a comment are taken as such only if they are not part of a state.
        """
        variable, value = self.split(text, "NAME=STATE")
        bare = _COMMENT.split(value.strip())[0].strip()
        index = self.domain.state_indexes[variable]
        for state in value, bare, _unquoted(bare):
            if state_of(index, state) != UNKNOWN:
                return self.add(variable, state)
        if index.scale and index.scale.bins and readings(bare):
            return self.add(variable, bare)  # It is refused as one number, and not as a list.
        return self.add(variable, list(map(_unquoted, bare.strip("{}").split(","))))

    def _add_hugin(self, line: str) -> None:
        finding = _HUGIN_FINDING.fullmatch(line)
        if finding is not None:
            self.add(self.domain.variable(finding["name"]), finding["label"] or finding["word"])
        elif not line.startswith("%"):
            raise EvidenceError(f"expected NAME: STATE, found {line[:40]!r}")

    def split(self, text: str, form: str) -> tuple[int, str]:
        """The variable and value of `NAME=VALUE`. Either may hold "=", as in `age=>=65`."""
        if "=" not in text:
            raise EvidenceError(f"expected {form}, found {text[:40]!r}")
        for cut in re.finditer("=", text[:_MAX_NAME_CHARACTERS]):
            if (variable := self.domain.shown.find(text[: cut.start()])) is not None:
                return variable, text[cut.end() :]
        name, _, value = text.partition("=")
        return self.domain.variable(_unquoted(name)[:_MAX_NAME_CHARACTERS]), value

    def add(self, variable: int, value: Any) -> None:
        """Add a state, or a list for "one of these". A missing value adds nothing."""
        name, labels = self.domain.names[variable], self.domain.states[variable]
        values = value if isinstance(value, list) else [value]
        states = {self.domain.state(variable, each, or_missing=True) for each in values}
        if states == {UNOBSERVED}:
            return
        if UNOBSERVED in states:
            raise EvidenceError(f"a state of {name!r} is missing from {value!r:.100}")
        found = labels[states.pop()] if len(states) == 1 else {labels[state] for state in states}
        if self.evidence.setdefault(name, found) != found:
            raise EvidenceError(
                f"{name!r} is given twice, as {self.evidence[name]!r} and {found!r}; give it once, "
                'with NAME=A,B for "one of these"'
            )


@contextmanager
def _on_line(line: int | None) -> Iterator[None]:
    try:
        yield
    except EvidenceError as error:
        raise FormatError(str(error), line=line) from None


def _unquoted(text: str) -> str:
    return text.strip().strip("\"'")


def _is_evid(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".evid", ".evid.gz"))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    for number, line in enumerate(StringIO(text), 1):
        if (line := line.strip()) and line[0] != "#":
            yield number, line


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


def _read_uai(text: str, findings: WrittenFindings) -> None:
    tokens = Tokens(text, UAI_SYNTAX)
    first = tokens.count("NAME=STATE, a JSON object or the count of a UAI evidence file")
    if tokens.size != 1 + 2 * first:
        # The older form starts with a number of samples.
        observed = tokens.count("the number of observed variables") if first == 1 else -1
        if tokens.size != 2 + 2 * observed:
            raise tokens.error(
                f"expected {first} pairs of variable and state after the count, found "
                f"{tokens.size - 1} numbers; a file may hold only one sample"
            )
    domain = findings.domain
    while tokens.peek():
        variable, state = tokens.count("a variable's number"), tokens.count("a state's number")
        if variable >= domain.visible:
            raise tokens.error(f"there is no variable {variable}; the model has {domain.visible}")
        if state >= (size := domain.sizes[variable]):
            raise tokens.error(f"variable {variable} has no state {state}; it has {size}")
        findings.add(variable, domain.states[variable][state])
