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
from netviz.recording.statistics import norm, summary
from netviz.recording.tensors import fetch
from netviz.recording.weights import Weight, as_real
from netviz.runfile.header import STATISTICS, ParameterInfo

SMALL = 50_000
"""Up to this many values are copied at every step, so the last step is safe whatever happens after it."""
HELD = 10_000_000
"""Up to this many gradient values are kept alive from one step to the next, in case it was the last."""


class Stage:
    """One snapshot in the making, on the model's device: a row of values and a row of gradients.

    `clear`, `hold_gradients` and `copy_small` run at every step, so they do as little as they can.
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
        self._sources: dict[Optimizer | None, list[Tensor]] = {}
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
        self._plain = all(weight.is_plain() for weight in self._weights)
        self.step: int | None = None
        """Whose values are staged."""
        self.clear()

    def follow(self) -> None:
        """Move to where the model is now."""
        if (device := self._weights[0].value().device) != self._device:
            self._allocate(device)

    def clear(self) -> None:
        """Forget the gradients."""
        self._held: list[tuple[Tensor, Any, int]] = []
        self._present: set[int] = set()

    def hold_gradients(self, optimizer: Optimizer | None) -> None:
        """Remember an optimizer's gradients, in case a snapshot of this step is wanted after all."""
        sources = self._sources.get(optimizer) or self._find_sources(optimizer)
        self._held += [
            (source, gradient if self._strong else weakref.ref(gradient), gradient._version)
            for source in sources
            if (gradient := source.grad) is not None
        ]

    def copy_gradients(self, optimizer: Optimizer | None) -> None:
        self._copy_gradients({id(source): source.grad for source in self._find_sources(optimizer)})

    def _find_sources(self, optimizer: Optimizer | None) -> list[Tensor]:
        moved = (
            {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
            if optimizer
            else None
        )
        sources = [
            source for weight in self._weights if (source := weight.source()) is not None and source.is_leaf
        ]
        self._sources[optimizer] = [source for source in sources if moved is None or id(source) in moved]
        return self._sources[optimizer]

    def _copy_gradients(self, by_source: dict[int, Tensor | None]) -> None:
        found = ((n, by_source.get(id(weight.source()))) for n, weight in enumerate(self._weights))
        if gradients := {n: as_real(gradient) for n, gradient in found if gradient is not None}:
            self._copy(self._gradients, gradients, norm, slice(-1, None))
            self._present.update(gradients)

    def copy_values(self, step: int) -> None:
        self._copy(
            self._values, {n: weight.value() for n, weight in enumerate(self._weights)}, summary, slice(-1)
        )
        self.step = step

    def copy_small(self, step: int) -> None:
        """`copy_values` without its checks, for tensors that are stored as they are."""
        tensors = [find(attribute) for find, attribute in self._places]
        if not self._plain or id(None) in map(id, tensors):
            self.copy_values(step)
            return
        tracking = torch.is_grad_enabled()
        try:
            torch._C._set_grad_enabled(False)  # `with torch.no_grad()` costs as much as the copy
            torch._foreach_copy_(self._values, tensors)  # type: ignore[arg-type]
            self.step = step
        finally:
            torch._C._set_grad_enabled(tracking)

    def _copy(
        self,
        views: list[Tensor],
        tensors: dict[int, Tensor],
        measure: Callable[[Tensor], Tensor],
        columns: slice,
    ) -> None:
        with torch.no_grad():
            for row, n in enumerate(self._partial):
                if n in tensors:
                    self._statistics[row, columns] = measure(tensors[n])
                    for axis, indices in self._indices[n]:
                        tensors[n] = tensors[n].index_select(axis, indices.to(tensors[n].device))
            dense = [tensor.to_dense() if tensor.is_sparse else tensor for tensor in tensors.values()]
            torch._foreach_copy_([views[n] for n in tensors], dense)

    def snapshot(self, step: int) -> Callable[[], dict[str, Array]]:
        """What is staged, as one row of each table, to be collected once the device has delivered it."""
        if self._held:
            self._copy_gradients(dict(self._unchanged_gradients()))
            self._held = []
        present = np.array([n in self._present for n in range(len(self._infos))])
        rows, statistics = fetch(self._rows), fetch(self._statistics) if self._partial else None

        def collect() -> dict[str, Array]:
            row = {"steps": np.array(step, np.int64), "snapshots": rows()}
            if not present.all():
                row["snapshots"][1, np.repeat(~present, self._sizes)] = np.nan
            if statistics:
                row["statistics"] = statistics()
                row["statistics"][~present[self._partial], -1] = np.nan
            return {name: array[None] for name, array in (row | {"has_gradient": present}).items()}

        return collect

    def _unchanged_gradients(self) -> Iterable[tuple[int, Tensor]]:
        for source, held, version in self._held:
            gradient = held if self._strong else held()
            if gradient is not None and gradient._version == version:
                yield id(source), gradient
