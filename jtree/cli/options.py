"""The options that commands share: which model, how to compile it, and where answers go."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from jtree.domain.labels import Label
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, FormatError
from jtree.formats.evidence import WrittenFindings
from jtree.models import Model
from jtree.query import CompiledModel, compile
from jtree.query.base import intervenable
from jtree.storage import load

if TYPE_CHECKING:
    from jtree.data.files import CaseFile

Command = Callable[..., Any]


class Size(click.ParamType):
    """A number of bytes, such as 500M or 2GiB."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d+\.?\d*(?:e\d\d?)?) *([kmgt]?)(i?)b?", str(value).strip().lower())
        if not match:
            self.fail(f"{value!r} is not a size such as 500M or 2GiB", param, ctx)
        number, prefix, binary = match.groups()
        return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


class ModelSource(NamedTuple):
    """The MODEL argument, with the options for reading and compiling it."""

    path: str
    format: str | None = None
    model_encoding: str | None = None
    backend: str | None = None
    effort: float | None = None
    max_memory: int | None = None
    max_seconds: float | None = None
    threads: int | None = None
    interventions: tuple[str, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments for `compile` that were typed."""
        names = ("backend", "effort", "max_memory", "max_seconds", "threads")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def load(self, allow_undefined: bool = False) -> tuple[Model, dict[str, Any]]:
        """The model under `--do`, and the arguments for `compile`."""
        model, settings = self._read(allow_undefined)
        if not self.interventions:
            return model, settings
        settings.pop("order", None)
        return intervenable(model).do(self._set_states(model)), settings

    def _set_states(self, model: Model) -> dict[Label, Any]:
        findings = WrittenFindings(model.domain())
        for text in self.interventions:
            findings.add_assignment(text)
            name = findings.domain.names[findings.split(text, "NAME=STATE")[0]]
            if name not in findings.evidence or isinstance(findings.evidence[name], set):
                raise EvidenceError(f"--do sets a variable to one state, unlike {text!r}")
        return findings.evidence

    def _read(self, allow_undefined: bool = False) -> tuple[Model, dict[str, Any]]:
        """The model, and arguments for `compile`: those saved with it, under those typed."""
        loaded = load(self.path, self.format, self.model_encoding, allow_undefined=allow_undefined)
        settings: dict[str, Any] = {}
        if isinstance(loaded, CompiledModel):
            document = loaded.to_document()
            settings = dict(document.meta)
            if self.effort is None and "order" in document.arrays:
                settings["order"] = loaded.clique_tree.order
            loaded = loaded.model
        if not isinstance(loaded, Model):
            raise FormatError(f"it holds a {type(loaded).__name__}, not a network", self.path)
        return loaded, settings | self.settings

    def compile(self, *, once: bool = False, executor: Any = None) -> CompiledModel:
        """The compiled model. `once` suits a single question, as in `jtree.compile`."""
        model, settings = self._read()
        compiled = compile(model, **settings, once=once, executor=executor)
        return compiled.do(self._set_states(model)) if self.interventions else compiled


class CaseSource(NamedTuple):
    """The CASES argument, with the options for reading it."""

    file: str
    encoding: str | None
    separator: str | None
    header: int | None
    decimal: str | None
    sheet: str | None

    def open(
        self, domain: Domain, asked: Container[int] = (), weights: str | None = None
    ) -> AbstractContextManager[CaseFile]:
        from jtree.data.files import CaseOptions, open_cases

        options = CaseOptions(
            self.encoding, self.separator, self.header, self.decimal, self.sheet, weights=weights
        )
        return open_cases(self.file, domain, options, asked)


def bundled(name: str, kind: Any, *parameters: Callable[[Command], Command]) -> Any:
    """A decorator that adds click parameters, and passes them on as one named tuple, `name`."""

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(**values: Any) -> Any:
            bundle = kind(**{key: values.pop(key) for key in kind._fields if key in values})
            return function(**values, **{name: bundle})

        result: Command = command
        for parameter in reversed(parameters):
            result = parameter(result)
        return result

    return decorate


def _model_options(*encoding_flags: str) -> Any:
    return bundled(
        "source",
        ModelSource,
        click.argument("path", metavar="MODEL", type=click.Path()),
        click.option("--format", metavar="NAME", help="MODEL's, if its suffix does not say."),
        click.option(
            *encoding_flags, "model_encoding", metavar="NAME", help="MODEL's, if not UTF-8."
        ),
        click.option("--backend", metavar="NAME", help="A backend from `jtree plugins`."),
        click.option("--effort", type=float, metavar="SECONDS", help="Time to find a small tree."),
        click.option("--max-memory", type=Size(), help="A limit for tables, such as 2G."),
        click.option("--max-seconds", type=float, help="Refuse more work; an hour by default."),
        click.option("--threads", type=int, metavar="N", help="By default, one for each core."),
    )


do_option = click.option(
    "--do",
    "interventions",
    multiple=True,
    metavar="NAME=STATE",
    help="Set a variable, whatever its causes. Repeat for each.",
)


def model_options(command: Command) -> Command:
    """Adds the MODEL argument and its options. The command receives `source`, a `ModelSource`."""
    return _model_options("--encoding", "--model-encoding")(do_option(command))


cases_options = bundled(
    "cases",
    CaseSource,
    click.argument("file", metavar="CASES", type=click.Path(allow_dash=True)),
    click.option("--encoding", metavar="NAME", help="Of CASES, if not Unicode or Windows-1252."),
    click.option("--separator", metavar="MARK", help="Between cells: a character, tab or space."),
    click.option("--header", type=click.IntRange(1), metavar="LINE", help="The header's line."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)


def model_and_cases_options(command: Command) -> Command:
    """Adds MODEL, CASES and their options. The command receives `source` and `cases`."""
    return _model_options("--model-encoding")(cases_options(command))


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="A .csv, .tsv or .parquet file. By default, CSV goes to standard output.",
)

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers share the job."
)


def protect(output: str | None, **inputs: str) -> None:
    """Refuse an output file that is one of the inputs, of which `-` is standard input."""
    if output is None or not os.path.isfile(output):
        return
    for name, path in inputs.items():
        with suppress(OSError):
            if os.path.samestat(os.stat(0 if path == "-" else path), os.stat(output)):
                raise click.UsageError(f"the output would replace the {name}; name another file")


@contextmanager
def executor_at(scheduler: str | None) -> Iterator[Any]:
    """A Dask client for the value of --scheduler, or None without one."""
    if scheduler is None:
        yield None
        return
    from jtree.runtime.workers import connect

    with connect(scheduler) as client:
        yield client
