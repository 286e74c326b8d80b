"""Copying weights and gradients out of a running training, at little cost and with no wait for the device."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from netviz.arrays import Array
from netviz.recording.capture.statistics import norm, summary
from netviz.recording.model.weights import Weight, as_real
from netviz.recording.tensors import fetch
from netviz.runfile.header import STATISTICS, ParameterInfo

SMALL = 50_000
"""Up to this many values are copied at every step, so the last step is safe whatever happens after it."""
HELD = 10_000_000
"""Up to this many gradient values are kept alive from one step to the next, in case it was the last."""
NONE: frozenset[int] = frozenset()


class Stage:
    """One snapshot in the making, on the model's device: a row of values and a row of gradients.

    `clear`, `hold_gradients` and a small model's `copy_values` run at every step, so they do little.
    """

    def __init__(self, weights: Sequence[Weight], infos: Sequence[ParameterInfo], double: bool) -> None:
        self._weights, self._infos = weights, infos
        self._sizes = [info.stored_size for info in infos]
        self._dtype = torch.float64 if double else torch.float32
        self._partial = [n for n, info in enumerate(infos) if info.kept]
        size = sum(prod(info.shape) for info in infos)
        self.small = size <= SMALL and not self._partial
        self.snapshot_bytes = 2 * sum(self._sizes) * self._dtype.itemsize
        self._strong = size <= HELD
        self._places = [(weight.tensors.get, weight.attribute) for weight in weights]
        self._sources: dict[Optimizer | None, list[tuple[int, Tensor]]] = {}
        self._allocate(weights[0].value().device)

    def _allocate(self, device: torch.device) -> None:
        self._device = device
        self._rows = torch.empty(2, sum(self._sizes), dtype=self._dtype, device=device)
        self._values, self._gradients = (
            [
                part.view(i.stored_shape)
                for part, i in zip(torch.split(row, self._sizes), self._infos, strict=True)
            ]
            for row in self._rows
        )
        self._statistics = torch.empty(len(self._partial), len(STATISTICS), dtype=self._dtype, device=device)
        self._indices = {
            n: [(axis, torch.tensor(kept, device=device)) for axis, kept in enumerate(info.kept) if kept]
            for n, info in enumerate(self._infos)
            if info.kept
        }
        self._plain = not self._partial and all(weight.is_plain() for weight in self._weights)
        self.step: int | None = None
        """Whose values are staged."""
        self.clear()

    def follow(self) -> None:
        """Move to where the model is now."""
        if (device := self._weights[0].value().device) != self._device:
            self._allocate(device)

    def clear(self) -> None:
        """Forget the gradients."""
        self._held: list[tuple[int, Any, int]] = []
        self._present = NONE

    def hold_gradients(self, optimizer: Optimizer | None) -> None:
        """Remember an optimizer's gradients, in case a snapshot of this step is wanted after all."""
        for n, source in self._sources.get(optimizer) or self._find_sources(optimizer):
            if (gradient := source.grad) is not None:
                self._held.append((n, gradient if self._strong else weakref.ref(gradient), gradient._version))

    def copy_gradients(self, optimizer: Optimizer | None) -> None:
        sources = self._find_sources(optimizer)
        self._copy_gradients({n: found for n, source in sources if (found := source.grad) is not None})

    def _find_sources(self, optimizer: Optimizer | None) -> list[tuple[int, Tensor]]:
        """The positions of the weights that an optimizer moves, and the tensors that hold their gradients."""
        moved = optimizer and {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
        sources = self._sources[optimizer] = [
            (n, source)
            for n, weight in enumerate(self._weights)
            if (source := weight.source()) is not None and (id(source) in moved if moved else source.is_leaf)
        ]
        return sources

    def _copy_gradients(self, gradients: dict[int, Tensor]) -> None:
        if gradients:
            real = {n: as_real(gradient) for n, gradient in gradients.items()}
            self._copy(self._gradients, real, norm, slice(-1, None))
            self._present = self._present.union(gradients)

    def copy_values(self, step: int) -> None:
        tensors = [find(attribute) for find, attribute in self._places]
        if self._plain and id(None) not in map(id, tensors):
            _copy_all(self._values, tensors)
        else:
            self._copy(self._values, dict(enumerate(map(Weight.value, self._weights))), summary, slice(-1))
        self.step = step

    def _copy(
        self,
        views: list[Tensor],
        tensors: dict[int, Tensor],
        measure: Callable[[Tensor], Tensor],
        columns: slice,
    ) -> None:
        """Of tensors that are stored in part, `measure` fills these `columns` of the statistics."""
        for row, n in enumerate(self._partial):
            if n in tensors:
                tensor = tensors[n].detach()
                self._statistics[row, columns] = measure(tensor)
                for axis, indices in self._indices[n]:
                    tensor = tensor.index_select(axis, indices.to(tensor.device))
                tensors[n] = tensor
        dense = [tensor.to_dense() if tensor.is_sparse else tensor for tensor in tensors.values()]
        _copy_all([views[n] for n in tensors], dense)

    def snapshot(self, step: int) -> Callable[[], dict[str, Array]]:
        """What is staged, as one row of each table, to be collected once the device has delivered it."""
        if self._held:
            self._copy_gradients(dict(self._unchanged_gradients()))
            self._held = []
        found, rows = self._present, fetch(self._rows)
        statistics = fetch(self._statistics) if self._partial else None

        def collect() -> dict[str, Array]:
            present = [n in found for n in range(len(self._infos))]
            tables = {
                "steps": np.array([step], np.int64),
                "snapshots": rows()[None],
                "has_gradient": np.array([present]),
            }
            if statistics:
                tables["statistics"] = statistics()[None]
                tables["statistics"][0, [not present[n] for n in self._partial], -1] = np.nan
            if not all(present):
                tables["snapshots"][0, 1, ~np.repeat(present, self._sizes)] = np.nan
            return tables

        return collect

    def _unchanged_gradients(self) -> Iterable[tuple[int, Tensor]]:
        for n, held, version in self._held:
            gradient = held if self._strong else held()
            if gradient is not None and gradient._version == version:
                yield n, gradient


def _copy_all(targets: list[Tensor], sources: list[Any]) -> None:
    tracking = torch.is_grad_enabled()
    try:
        torch._C._set_grad_enabled(False)  # `with torch.no_grad()` costs as much as a small model's copy
        torch._foreach_copy_(targets, sources)
    finally:
        torch._C._set_grad_enabled(tracking)
