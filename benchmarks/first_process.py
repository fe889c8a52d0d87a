"""A process that loads a network, compiles it, and asks for marginals and the MPE, all by default.

It is timed with no kernel in the cache, as in a new container, and with all of them there. Bytecode
is cached, as after an installation. The yardstick is a process that only imports numpy.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks import common

NETWORKS = ("hepar2", "pigs", "munin2", "munin4", "munin1")

SCRIPT = """
import sys, jtree
compiled = jtree.compile(jtree.load(sys.argv[1]))
compiled.marginals()
compiled.mpe()
"""


def path_of(name: str) -> Path:
    """A network of the reference data, or else one of pgmpy's examples."""
    if name in common.networks():
        return common.networks()[name]
    pgmpy = find_spec("pgmpy")
    assert pgmpy is not None and pgmpy.origin is not None  # noqa: PT018
    return Path(pgmpy.origin).parent / "utils" / "example_models" / f"{name}.bif.gz"


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("networks", nargs="*", default=NETWORKS)
    options.add_argument("--runs", type=int, default=3)
    arguments, rows = options.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(*code: str | Path, empty: bool = False) -> float:
            cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if empty else {}
            command = [sys.executable, "-c", *code]
            run = partial(subprocess.run, command, env=environment | cache, check=True)
            return common.seconds(run)

        seconds("import jtree; jtree.warm_up()")
        for name in arguments.networks:
            job = partial(seconds, SCRIPT, path_of(name))
            job()
            turns = [
                (seconds("import numpy"), job(empty=True), job()) for _ in range(arguments.runs)
            ]
            numpy, empty, full = map(median, zip(*turns, strict=True))
            times = {"numpy_seconds": numpy, "no_cache_seconds": empty, "cache_seconds": full}
            ratios = {"no_cache_times_numpy": empty / numpy, "cache_times_numpy": full / numpy}
            rows.append({"network": name, **times, **ratios})
    common.report(rows, arguments.json)


if __name__ == "__main__":
    main()
