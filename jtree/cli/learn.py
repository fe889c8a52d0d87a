"""`jtree learn`: a Bayes net, learnt from a file of cases."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count
from typing import Any
from unicodedata import normalize

import click

from jtree.cli.fit import check_output
from jtree.cli.options import CaseSource, cases_options, json_option, protect
from jtree.cli.printing import print_facts, print_json
from jtree.domain.labels import Label, nearest
from jtree.domain.variables import Domain
from jtree.errors import EvidenceError, FormatError
from jtree.formats import WRITABLE
from jtree.models import BayesNet
from jtree.query import triangulate
from jtree.storage import save


@click.command("learn", context_settings={"show_default": True})
@cases_options
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="The net.")
@click.option("--to", metavar="NAME", help=f"Its format: {', '.join(WRITABLE)}.")
@click.option("--max-width", type=int, metavar="N", help="The net compiles within this width.")
@click.option("--effort", default="auto", metavar="SECONDS", help="The longest search.")
@click.option("--required", multiple=True, metavar="A,B", help="An arc from A to B. Repeatable.")
@click.option("--forbidden", multiple=True, metavar="A,B", help="No arc from A to B. Repeatable.")
@click.option(
    "--bins",
    multiple=True,
    metavar="[COLUMN=]N|EDGES",
    help="A count, edges such as 0,18,65,inf, or none for a state for each value. Repeatable.",
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave it out. Repeatable.")
@click.option("--weights", metavar="COLUMN", help="Weighs each row; by default NumCases.")
@click.option("--prior", default=1.0, help="The pseudo-count of each entry of the tables.")
@click.option("--seed", default=0, metavar="N", help="For the moves of the search.")
@json_option
def command(
    cases: CaseSource,
    output: str,
    to: str | None,
    effort: str,
    required: tuple[str, ...],
    forbidden: tuple[str, ...],
    bins: tuple[str, ...],
    ignore: tuple[str, ...],
    weights: str | None,
    as_json: bool,
    **steering: Any,
) -> None:
    """Learn a Bayes net's variables, arcs and tables from CASES.

    CASES is a CSV, Parquet or Excel file with a header, or - for standard input. Each column
    becomes a variable, and cells may be empty. Ctrl-C ends the search and writes the best net.
    """
    from jtree.learn.structure import learn_structure

    protect(output, cases=cases.file)
    with cases.open(Domain({})) as file:
        frame = file.to_pandas()
    columns = list(frame.columns)
    frame = frame.drop(columns=[_column(name, columns, "--ignore") for name in ignore])
    if weights is not None:
        steering["weights"] = frame.pop(_column(weights, list(frame.columns), "--weights"))
    steering["effort"] = effort if effort == "auto" else click.FLOAT(effort)
    steering["required"] = [_arc(text, columns, "--required") for text in required]
    steering["forbidden"] = [_arc(text, columns, "--forbidden") for text in forbidden]
    try:
        steering["bins"] = _bins(bins, columns)
        needs_identifiers = _needs_identifiers(frame, steering["bins"], output, to)
        result = learn_structure(frame, **steering)
    except EvidenceError as error:
        advice = str(error).replace("leave it out", "leave it out with --ignore")
        raise EvidenceError(f"{cases.file}: {advice}") from None
    net = _with_identifiers(result.model) if needs_identifiers else result.model
    save(net, output, to)
    arcs = [[parent, child] for child in net.variables for parent in net.parents(child)]
    counts = {"rows": len(frame), "variables": len(net.variables), "arcs": len(arcs)}
    counts["width"] = triangulate(net).width
    if as_json:
        scores = {name: getattr(result, name) for name in ("log_likelihood", "bic", "converged")}
        return print_json(counts | scores | {"arcs": arcs})
    print_facts(counts | {"log likelihood": result.log_likelihood, "BIC": result.bic})


def _needs_identifiers(frame: Any, bins: Any, output: str, to: str | None) -> bool:
    """Whether the format cannot hold the names as they are. Any other fault shows now."""
    with warnings.catch_warnings(action="ignore"):  # The real run gives the same ones.
        net = BayesNet.from_data(frame, bins=bins)
        with suppress(FormatError):
            check_output(net, output, to)
            return False
        check_output(_with_identifiers(net), output, to)
    warnings.warn(
        f"{output}: this format cannot hold some names, so they become identifiers and are kept as "
        "titles; a .jtree file holds any name",
        stacklevel=1,
    )
    return True


def _with_identifiers(net: BayesNet) -> BayesNet:
    net = net.copy()
    for name, states in list(net.variables.items()):
        texts = [state for state in states if isinstance(state, str) and name not in net.scales]
        if renamed := _identifiers(texts):
            net.rename_states(name, renamed)
            net.metadata[name]["state_titles"] = list(map(str, states))
    renamed = _identifiers(list(net.variables))
    net.rename(renamed)
    for old, new in renamed.items():
        net.metadata[new]["title"] = old
    return net


def _identifiers(names: Sequence[Label]) -> dict[Label, Label]:
    """Distinct new names for those that are not ASCII words."""
    renamed: dict[Label, Label] = {}
    taken = set(names)
    for name in names:
        plain = normalize("NFKD", str(name)).encode("ascii", "ignore").decode()
        word = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W+", "_", plain).strip("_"))
        if word != name:
            numbered = (f"{word}_{number}" for number in count(2))
            renamed[name] = next(new for new in chain([word], numbered) if new not in taken)
            taken.add(renamed[name])
    return renamed


def _column(name: str, columns: Sequence[Label], option: str) -> str:
    if name.strip() not in columns:
        cause = f"there is no column {name!r}; {nearest(name, columns)}"
        raise click.BadParameter(cause, param_hint=option)
    return name.strip()


def _arc(text: str, columns: Sequence[Label], option: str) -> tuple[str, str]:
    """Two names, set apart by a comma or by an arrow. They may hold commas of their own."""
    pairs = [(text[: m.start()], text[m.end() :]) for m in re.finditer(",|->", text)]
    if not pairs:
        raise click.BadParameter(f"write an arc as PARENT,CHILD, not {text!r}", param_hint=option)
    parent, child = max(pairs, key=lambda pair: sum(name.strip() in columns for name in pair))
    return _column(parent, columns, option), _column(child, columns, option)


def _bins(texts: Sequence[str], columns: Sequence[Label]) -> dict[Any, Any]:
    """As `from_data` takes them: by column, and under `...` for the other columns."""
    rules: dict[Any, Any] = {}
    for text in texts:
        name, _, rule = text.rpartition("=")
        key = _column(name, columns, "--bins") if name else ...
        try:
            edges = "," in rule and list(map(float, rule.split(",")))
            rules[key] = edges or (None if rule.strip().lower() == "none" else int(rule))
        except ValueError:
            cause = f"{rule!r} is neither a count nor edges such as 0,18,65,inf"
            raise click.BadParameter(cause, param_hint="--bins") from None
    return rules
