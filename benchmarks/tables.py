"""Scoring tables of cases. Half the cells are empty, and rows are distinct where they can be.

`peer`: all posteriors of 100,000 rows, DataFrame in and out, beside a loop over pyAgrum. That is
the best of two engines at one and two threads, timed on the first rows and scaled up.
`single`: the time per row in a table, beside one `marginals` call for each of the same rows.
`numeric`: scoring columns of measured values, beside the same rows as categoricals or labels.
`stream`: the time and peak memory of `jtree score` on a long file.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyagrum
import pyarrow as pa
import pyarrow.parquet as pq

import jtree
from benchmarks import common
from benchmarks.pyagrum_queries import peer, to_pyagrum

ROWS, PEER_ROWS = 100_000, 300


def cases(compiled: jtree.CompiledModel, rows: int) -> pd.DataFrame:
    """Up to `rows` distinct rows, as categoricals."""
    samples = compiled.sample(rows + rows // 5, seed=0)
    hidden = np.random.default_rng(0).random(samples.shape) < 0.5
    return samples.mask(hidden).drop_duplicates().head(rows)


def as_evidence(table: pd.DataFrame) -> list[dict[str, str]]:
    return [{n: s for n, s in row.items() if pd.notna(s)} for row in table.to_dict("records")]


def beside_pyagrum(name: str) -> list[dict[str, Any]]:
    model = jtree.load(common.networks([name])[name])
    compiled, net = jtree.compile(model), to_pyagrum(model)
    table = cases(compiled, ROWS)
    assert len(table) == ROWS
    queries = [(None, evidence) for evidence in as_evidence(table.head(PEER_ROWS))]
    ours, loops = compiled.predict_proba(table).to_numpy(), []
    engines = [pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference]
    for engine, threads in product(engines, [1, 2]):
        answer = peer(net, list(model.variables), engine, threads)
        loops.append(ROWS * mean(common.each_seconds(answer, queries)))
        theirs = [np.concatenate(answer(query)) for query in queries[:20]]
        np.testing.assert_allclose(ours[:20], theirs, atol=1e-9)
    rows = []
    for kind in ("category", "string", "object"):
        typed = table.astype(kind)
        seconds = common.median_seconds(lambda: compiled.predict_proba(typed))  # noqa: B023
        times = {"jtree_seconds": seconds, "pyAgrum_seconds": min(loops)}
        rows.append({"network": name, "columns": kind, **times, "ratio": min(loops) / seconds})
    return rows


def beside_single_queries(name: str, path: Path) -> dict[str, Any]:
    compiled = jtree.compile(jtree.load(path))
    table = cases(compiled, 2000)
    evidence = as_evidence(table.head(500))
    first = compiled.marginals(evidence=evidence[0]).to_numpy()
    times = common.each_seconds(lambda e: compiled.marginals(evidence=e).to_numpy(), evidence, 1.0)
    table = table.head(int(2 / mean(times)) + 3)
    if len(table) < 2000 and compiled.info.table_entries < 10_000:
        # A small network has too few distinct rows to make a table.
        table = table.sample(2000, replace=True, random_state=0).sort_index()
    np.testing.assert_allclose(compiled.predict_proba(table.head(3)).iloc[0], first, atol=1e-12)
    each = common.seconds(lambda: compiled.predict_proba(table)) / len(table)
    times_row = {"in_a_table_seconds": each, "alone_seconds": mean(times)}
    return {"network": name, "rows": len(table), **times_row, "ratio": mean(times) / each}


def numeric(columns: int, bins: int, rows: int = 2 * ROWS) -> list[dict[str, Any]]:
    """A class with some measurements below it, of which a tenth are missing."""
    generator, model = np.random.default_rng(0), jtree.BayesNet()
    model.add_variable("class", 3)
    model.add_cpt("class")
    names = [f"x{column}" for column in range(columns)]
    for name in names:
        model.add_variable(name, bins=np.linspace(0, 100, bins + 1))
        model.add_cpt(name, generator.dirichlet(np.ones(bins), 3), ["class"])
    numbers = pd.DataFrame(generator.uniform(0, 100, (rows, columns)).round(2), columns=names)
    numbers = numbers.mask(generator.random(numbers.shape) < 0.1)
    numbers.insert(0, "id", np.arange(rows))
    compiled = jtree.compile(model)
    with tempfile.TemporaryDirectory() as folder:
        numbers.to_csv(f"{folder}/numbers.csv", index=False)
        labels = jtree.read_cases(f"{folder}/numbers.csv", model)
        labels.to_csv(f"{folder}/labels.csv", index=False)
        np.testing.assert_array_equal(*map(compiled.score_samples, [numbers, labels]))
        jobs = {
            "DataFrame": (lambda table: table, numbers, labels),
            "CSV": (
                lambda name: jtree.read_cases(f"{folder}/{name}.csv", model),
                "numbers",
                "labels",
            ),
        }
        results = []
        for source, (read, *inputs) in jobs.items():
            measured, labelled = (
                common.median_seconds(lambda: compiled.predict_proba(read(given), "class"))  # noqa: B023
                for given in inputs
            )
            times = {"numeric_seconds": measured, "categorical_seconds": labelled}
            shape = {"columns": columns, "bins": bins, "source": source}
            results.append({**shape, **times, "ratio": measured / labelled})
    return results


def streamed(rows: int) -> list[dict[str, Any]]:
    path = common.networks(["alarm"])["alarm"]
    compiled = jtree.compile(jtree.load(path))
    table, repeats = cases(compiled, ROWS), rows // ROWS
    expected = compiled.score_samples(table).sum() * repeats
    table.insert(0, "id", np.arange(ROWS))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        text = table.to_csv(index=False, header=False)
        with open(f"{folder}/cases.csv", "w") as file:
            file.writelines([",".join(table.columns) + "\n", *[text] * repeats])
        block = pa.Table.from_pandas(table, preserve_index=False)
        whole = pa.concat_tables([block] * repeats)
        pq.write_table(whole, f"{folder}/cases.parquet", row_group_size=len(whole))
        for suffix, read in [("csv", pd.read_csv), ("parquet", pd.read_parquet)]:
            files = [f"{folder}/cases.{suffix}", "-o", output := f"{folder}/scores.{suffix}"]
            seconds, peak = watched(["score", os.fspath(path), *files, "HYPOVOLEMIA", "LVFAILURE"])
            np.testing.assert_allclose(read(output)["log_probability"].sum(), expected)
            usage = {"jtree_seconds": seconds, "peak_MB": peak / 1e6}
            results.append({"format": suffix, "rows": repeats * ROWS, **usage})
    return results


def watched(arguments: list[str]) -> tuple[float, int]:
    """The time and the peak resident bytes of a command.

    Memory is polled, since the kernel's own figure for a child starts from this process's.
    """
    sizes = [0]

    def run() -> None:
        process = psutil.Popen([sys.executable, "-m", "jtree", *arguments])
        while process.poll() is None:
            sizes.append(process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)

    return common.seconds(run), max(sizes)


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--only", choices=["peer", "single", "numeric", "stream"])
    options.add_argument("--networks", nargs="*", default=[], help="for `single`")
    options.add_argument("--rows", type=int, default=10_000_000, help="for `stream`")
    arguments = options.parse_args()
    parts = {
        "peer": lambda: [*beside_pyagrum("alarm"), *beside_pyagrum("hailfinder")],
        "single": lambda: [
            beside_single_queries(*network)
            for network in common.networks(arguments.networks).items()
        ],
        "numeric": lambda: [*numeric(1, 4), *numeric(20, 10), *numeric(5, 50)],
        "stream": lambda: streamed(arguments.rows),
    }
    figures = {}
    for name in [arguments.only] if arguments.only else parts:
        figures[name] = parts[name]()
        common.report(figures[name])
        print()
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
