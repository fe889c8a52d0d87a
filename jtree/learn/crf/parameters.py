"""The parameters of a CRF, in the manner of scikit-learn."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, fields
from inspect import signature
from numbers import Integral
from operator import attrgetter
from typing import Any, Self
from warnings import warn

from jtree.domain.arguments import check_amount, check_count
from jtree.domain.labels import Label, nearest
from jtree.domain.sequences import is_series
from jtree.errors import ModelError
from jtree.runtime.options import Options

_TRAINING = "l1", "l2", "min_count", "max_iter", "tol", "all_possible_states"
"""They steer `fit`, and nothing after it."""

_ONE_ALGORITHM = "leave it out: training is always by L-BFGS"
_CRFSUITE = {
    "c1": "call it l1",
    "c2": "call it l2",
    "max_iterations": "call it max_iter",
    "min_freq": "call it min_count",
    **dict.fromkeys(["epsilon", "delta", "period"], "tol says when to stop"),
    "all_possible_transitions": "leave it out: every pair of labels has a weight",
    "verbose": "leave it out: a slow fit shows its progress, and `history` keeps it",
    **dict.fromkeys(["model_filename", "keep_tempfiles"], "use jtree.save and jtree.load"),
    **dict.fromkeys(["algorithm", "num_memories", "linesearch", "max_linesearch"], _ONE_ALGORITHM),
    **dict.fromkeys(["pa_type", "c", "error_sensitive", "averaging"], _ONE_ALGORITHM),
    **dict.fromkeys(["variance", "gamma", "trainer_cls"], _ONE_ALGORITHM),
    **{
        f"calibration_{name}": _ONE_ALGORITHM
        for name in ("eta", "rate", "samples", "candidates", "max_trials")
    },
}
"""What to do with each argument of sklearn-crfsuite."""


@dataclass(eq=False, repr=False)
class Hyperparameters:
    """`CRF` describes each. They are stored as given, and checked when they are used."""

    order: int = 1
    edges: Any = None
    l2: float = 0.1
    max_iter: int = 100
    tol: float = 1e-8
    edge_features: Any = None
    forbidden: Iterable[Sequence[Label | None]] | None = None
    all_possible_states: bool = False
    backend: str = "auto"
    threads: int | None = None
    max_memory: float | None = None
    max_seconds: float | None = None
    l1: float = 0.0
    min_count: int = 1

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        if parameters.keys() & _CRFSUITE.keys():  # A subclass may have those names itself.
            _check_names(parameters, signature(cls.__init__).parameters)
        return super().__new__(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every parameter by name. `deep` is for scikit-learn, and changes nothing.

        >>> from jtree import CRF
        >>> CRF(l2=2.0).get_params()["l2"]
        2.0
        """
        return {parameter.name: getattr(self, parameter.name) for parameter in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Change some `parameters`, and return this CRF.

        >>> from jtree import CRF
        >>> CRF().set_params(l2=2.0)
        CRF(l2=2.0)
        """
        _check_names(parameters, self.get_params())
        vars(self).update(parameters)
        return self

    def _checked_options(self) -> Options:
        """Check every parameter, and return those that steer the runtime."""
        if not (isinstance(self.order, Integral) and self.order in (1, 2)):
            raise ModelError(
                f"order must be 1 or 2, not {self.order!r}; use edges for other graphs"
            )
        if self.order == 2 and self.edges is not None:
            raise ModelError("edges takes the place of the chain, so it cannot go with order=2")
        for name in "edges", "edge_features", "forbidden":
            value = getattr(self, name)
            function = callable(value) and name != "forbidden"
            if not (value is None or function or hasattr(value, "__len__")):
                raise ModelError(
                    f"{name} must be a list{' or a function' * (name[0] == 'e')}, not {value!r}"
                )
        for name in "l1", "l2", "tol":
            check_amount(getattr(self, name), name)
        for name in "max_iter", "min_count":
            check_count(getattr(self, name), name)
        return Options(
            self.backend, "auto", self.max_memory, self.threads, max_seconds=self.max_seconds
        )

    def _check_changes(self, fitted_with: dict[str, Any]) -> None:
        """Refuse, or warn of, changes that the fitted weights cannot follow."""
        now = self._as_json()
        for name in "order", "edge_features", *_TRAINING:
            if now[name] == fitted_with[name] or None in (now[name], fitted_with[name]):
                continue
            change = f"this CRF was fitted with {name}={fitted_with[name]!r}, not {now[name]!r}"
            if name not in _TRAINING:
                raise ModelError(f"{change}; fit it again, or set that back")
            warn(f"{change}, and its weights stay until it is fitted again", stacklevel=4)

    def _as_json(self) -> dict[str, Any]:
        """Every parameter as plain data. A function becomes None."""
        return {name: _plain(value) for name, value in self.get_params().items()}

    def _snapshot(self) -> tuple[Any, ...]:
        """What `values_of` gives, until a parameter is set or edited in place."""
        return tuple(deepcopy(v) if isinstance(v, Collection) else v for v in values_of(self))

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this. A CRF is no classifier to it: a sample has many labels."""
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def __repr__(self) -> str:
        changed = [f for f in fields(self) if repr(getattr(self, f.name)) != repr(f.default)]
        return f"CRF({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in changed)})"


values_of = attrgetter(*(parameter.name for parameter in fields(Hyperparameters)))


def _check_names(given: Iterable[str], names: Collection[str]) -> None:
    """Name every stranger at once, since a script for CRFsuite has several."""
    advice = [
        f"{name!r} ({_CRFSUITE.get(name) or nearest(name, names)})"
        for name in given
        if name not in names
    ]
    if advice:
        raise ModelError(f"a CRF has no parameter {', '.join(advice)}")


def _plain(value: Any) -> Any:
    if callable(value):
        return None
    return list(map(_plain, value)) if is_series(value) or isinstance(value, Set) else value
