"""Many small tables end to end in one tensor, so that one operation serves them all."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np
import torch
from torch import Tensor


def on_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """The one way to the device. On the CPU, the tensor may share the array's memory."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(np.require(array, requirements=("C", "W")))
    elif array.device == device:
        return array
    return array.to(device, non_blocking=device.type != "cpu")


class Segments:
    """The layout of tables of these lengths along the second axis of a tensor (rows, entries)."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self._bounds = np.cumsum([0, *lengths])
        self.entries = int(self._bounds[-1])
        self.owners = on_device(np.arange(len(lengths)).repeat(np.diff(self._bounds)), device)
        """The table of each entry."""

    def positions(self, tables: np.ndarray) -> np.ndarray:
        """The entries of some tables, end to end."""
        starts, stops = self._bounds[tables], self._bounds[tables + 1]
        lengths = stops - starts
        return np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)

    def peaks(self, log_weights: Tensor) -> Tensor:
        """(rows, tables): the largest log weight of each, or zero if it has no weight."""
        peaks = log_weights.new_full((len(log_weights), len(self._bounds) - 1), -inf)
        peaks.scatter_reduce_(1, self.owners.expand_as(log_weights), log_weights, "amax")
        return peaks.masked_fill_(peaks == -inf, 0)

    def shifted(self, log_weights: Tensor) -> tuple[Tensor, Tensor]:
        """The tables less their peaks, and the peaks."""
        peaks = self.peaks(log_weights)
        return log_weights - peaks[:, self.owners], peaks
