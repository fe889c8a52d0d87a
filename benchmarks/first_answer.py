"""From a BIF file to the first answer, in a running process, beside pyAgrum.

The answer is all marginals, with half the leaves observed. Both sides read the same unzipped file.
"""

from __future__ import annotations

import gzip
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyagrum

import jtree
from benchmarks import common, evidence


def compare(name: str, path: Path) -> dict[str, Any]:
    compiled = jtree.compile(jtree.load(path))
    names, (findings,) = list(compiled.variables), evidence.findings(compiled, "leaves", 1)

    def ours() -> np.ndarray:
        return jtree.compile(jtree.load(path)).marginals(evidence=findings).to_numpy()

    def theirs() -> np.ndarray:
        engine = pyagrum.LazyPropagation(pyagrum.loadBN(str(path)))
        engine.setEvidence(findings)
        engine.makeInference()
        return np.concatenate([engine.posterior(variable).toarray() for variable in names])

    def time_theirs() -> tuple[float, np.ndarray]:
        answers = []
        times = common.each_seconds(lambda _: answers.append(theirs()), range(200), 0.5, least=1)
        return median(times), answers[0]

    seconds = common.median_seconds(ours)
    peer, answer = common.isolated(time_theirs, 60) or (None, None)
    if peer is not None:
        np.testing.assert_allclose(ours(), answer, atol=1e-3)  # pyAgrum reads float32, unnormalised
    return {"network": name, "jtree_seconds": seconds, "pyAgrum_seconds": peer,
            "ratio": common.ratio(peer, seconds)}  # fmt: skip


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("networks", nargs="*")
    arguments = options.parse_args()
    jtree.warm_up()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, path in common.networks(arguments.networks).items():
            plain, content = Path(folder, f"{name}.bif"), path.read_bytes()
            plain.write_bytes(gzip.decompress(content) if path.suffix == ".gz" else content)
            rows.append(compare(name, plain))
    common.report(rows, arguments.json)
    print(f"\ngeometric mean {common.geometric_mean(row['ratio'] for row in rows):.3g}")


if __name__ == "__main__":
    main()
