"""jtree on PyTorch: the backend "torch", and the differentiable layers `CRF` and `ChainCRF`.

jtree loads every plugin when it starts, so torch is imported only once it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jtree import Factor, PluginError
from jtree.plugin import Backend, Program, Resources, Runner, Semiring, hookimpl

if TYPE_CHECKING:
    from jtree_torch.chain import ChainCRF
    from jtree_torch.layer import CRF

__all__ = ["CRF", "ChainCRF", "TorchBackend"]

jtree_contract = 1

_LAYERS = {"CRF": "jtree_torch.layer", "ChainCRF": "jtree_torch.chain"}


class TorchBackend(Backend):
    """Runs in float64 on `device`; by default on CUDA if there is any, and else on the CPU.

    `name` is what `backend=` selects once it is registered. `fused` says whether to run Triton
    kernels in place of torch operations; by default, wherever they can run. The backend gives no
    estimate of its time, so `auto` leaves it to be asked for.

    >>> import jtree
    >>> model = jtree.MarkovNet()
    >>> model.add_variable("coin", 2)
    >>> model.add_factor(["coin"], [3, 1])
    >>> jtree.compile(model, TorchBackend(device="cpu")).mpe().assignment
    {'coin': 0}
    """

    startup_seconds = 2.0

    def __init__(
        self, name: str = "torch", device: str | None = None, fused: bool | None = None
    ) -> None:
        self.name, self.device, self.fused = name, device, fused

    def supports(self, program: Program, semiring: Semiring) -> str | None:
        if semiring.reduction is None:
            return f"the values of the {semiring.name} semiring are not weights"
        return super().supports(program, semiring)

    def peak_bytes(self, program: Program, factors: Sequence[Factor]) -> int:
        return working_bytes(program)

    def prepare(
        self, program: Program, semiring: Semiring, factors: Sequence[Factor], resources: Resources
    ) -> Runner:
        import torch

        from jtree_torch.runner import TorchRunner

        name = self.device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            device = torch.empty(0, dtype=torch.float64, device=name).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise PluginError(f"torch has no float64 tensors on {name!r}: {error}") from error
        return TorchRunner(program, semiring, factors, resources, device, self.fused)


def working_bytes(program: Program) -> int:
    """The live tables of one case, and a step's copies of its operands and pieces of product."""
    return 8 * (program.peak_entries + 6 * max(program.entries))


@hookimpl
def jtree_backends() -> list[Backend]:
    return [TorchBackend()]


def __getattr__(name: str) -> Any:
    if name not in _LAYERS:
        raise AttributeError(f"module 'jtree_torch' has no attribute {name!r}")
    return getattr(import_module(_LAYERS[name]), name)
