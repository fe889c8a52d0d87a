"""`jtree sample`: exact samples, as a file of cases."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from jtree.cli.evidence import TypedEvidence, evidence_options
from jtree.cli.options import ModelSource, model_options, output_option, protect
from jtree.progress import progress_bar


@click.command("sample")
@model_options
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@evidence_options
@click.option("-n", "--count", type=click.IntRange(0), default=10, show_default=True, metavar="N")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes the samples repeatable.")
@output_option
def command(
    source: ModelSource,
    variables: tuple[str, ...],
    findings: TypedEvidence,
    count: int,
    seed: int | None,
    output: str | None,
) -> None:
    """Draw exact, independent samples of each VARIABLE, or of all."""
    from jtree.data.columns import arrow_states
    from jtree.data.files import write_tables
    from jtree.data.scoring import asked

    protect(output, model=source.path)
    compiled = source.compile()
    numbers = list(asked(compiled.domain, variables or None))
    blocks = compiled.sample_blocks(count, seed, *findings.read(compiled))

    def tables() -> Iterator[Any]:
        with progress_bar("sampling", total=count, unit=" rows", unit_scale=True) as bar:
            for codes in blocks:
                yield arrow_states(compiled.domain, numbers, codes[numbers])
                bar.update(codes.shape[1])

    write_tables(tables(), output, compiled.threads)
