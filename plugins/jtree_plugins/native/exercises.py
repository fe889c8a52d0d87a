"""Small queries that between them load, or compile, every kernel of the backend."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations

import jtree
from jtree.compilable import compiler
from jtree.plugin import Backend
from jtree_plugins.native.overrides import Overrides


def exercise(backend: Callable[[Overrides], Backend], first: str = "") -> None:
    """Run every engine, starting with the one whose package holds the module `first`."""
    engines: dict[str, Callable[[], None]] = {
        "circuit": partial(_ask_clique, backend(Overrides(engine="circuit")), 3),
        "tiled": partial(_ask_clique, backend(Overrides(engine="tiled")), 18),
        "looped": partial(_ask_chain, backend(Overrides())),
        "translated": _translate_all,
    }
    for name in sorted(engines, key=lambda name: name not in first.split(".")):
        engines[name]()


def _translate_all() -> None:
    from jtree_plugins.native.translated import translate

    for function in compiler.functions:
        if function not in compiler.machine_code:
            compiler.machine_code[function] = translate(function)


def _ask_clique(backend: Backend, variables: int) -> None:
    """Zeros, large tables and weights out of range each have kernels of their own."""
    model = jtree.MarkovNet()
    for variable in range(variables):
        model.add_variable(variable, 2)
    for pair in combinations(range(variables), 2):
        model.add_factor(pair, [[1e200, 1e-200], [1, 0]])
    compiled = jtree.compile(model, backend, threads=1)
    compiled.marginals()
    compiled.mpe()


def _ask_chain(backend: Backend) -> None:
    jtree.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[1.0], [1.0]], backend=backend).viterbi([0, 0])
