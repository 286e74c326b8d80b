"""Copying weights and gradients out of a running training, at little cost and with no wait for the device."""

import weakref
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from netviz.recording.tensors import fetch, widened
from netviz.recording.weights import Weight, as_real
from netviz.runfile.header import ParameterInfo
from netviz.runfile.table import Array

SMALL = 50_000
"""Up to this many values are copied at every step, so the last step is safe whatever happens after it."""
HELD = 10_000_000
"""Up to this many gradient values are kept alive from one step to the next, in case it was the last."""
CHUNK = 1 << 22


class Stage:
    """One snapshot in the making, on the model's device: a row of values and a row of gradients."""

    def __init__(self, weights: Sequence[Weight], infos: Sequence[ParameterInfo], double: bool) -> None:
        self.weights, self._infos = weights, infos
        self._dtype = torch.float64 if double else torch.float32
        size = sum(torch.Size(info.shape).numel() for info in infos)
        self._partial = [n for n, info in enumerate(infos) if info.kept]
        self.small = size <= SMALL and not self._partial
        self._hold = size <= HELD
        self._waiting: dict[int, tuple[Callable[[], Tensor | None], int]] = {}
        self._present: set[int] = set()
        self._allocate(weights[0].value().device)

    @property
    def snapshot_bytes(self) -> int:
        return self._rows.nbytes

    def _allocate(self, device: torch.device) -> None:
        infos = self._infos
        self._device = device
        self._rows = torch.empty(2, sum(info.stored_size for info in infos), dtype=self._dtype, device=device)
        self._values, self._gradients = (
            [
                part.view(info.stored_shape)
                for part, info in zip(row.split([i.stored_size for i in infos]), infos, strict=True)
            ]
            for row in self._rows
        )
        self._statistics = torch.empty(len(self._partial), 5, dtype=self._dtype, device=device)
        self._indices = {
            n: [
                (axis, torch.tensor(kept, device=device))
                for axis, kept in enumerate(infos[n].kept or ())
                if kept
            ]
            for n in self._partial
        }
        self._slots = dict(zip(self._partial, self._statistics, strict=True))
        self.step: int | None = None
        """Whose values are staged."""

    def clear(self) -> None:
        """Forget the gradients, and move to where the model is now."""
        self._waiting, self._present = {}, set()
        source = self.weights[0].source()
        if source is not None and source.device != self._device:
            self._allocate(source.device)

    def note_gradients(self, positions: Iterable[int], now: bool) -> None:
        """Copy the gradients of some weights now, or remember them in case a snapshot is wanted after all."""
        sources = [(n, self.weights[n].source()) for n in positions]
        found = {n: s.grad for n, s in sources if s is not None and s.is_leaf and s.grad is not None}
        if now or self.small:
            self._copy_gradients(found)
        else:
            self._waiting |= {n: (self._keep(gradient), gradient._version) for n, gradient in found.items()}

    def _keep(self, gradient: Tensor) -> Callable[[], Tensor | None]:
        return (lambda: gradient) if self._hold else weakref.ref(gradient)

    def copy_values(self, step: int) -> None:
        self._copy(
            self._values, dict(enumerate(weight.value() for weight in self.weights)), _summarise, slice(4)
        )
        self.step = step

    def _copy_gradients(self, gradients: dict[int, Tensor]) -> None:
        if gradients:
            self._copy(self._gradients, {n: as_real(g) for n, g in gradients.items()}, _norm, slice(4, 5))
            self._present.update(gradients)

    def _copy(
        self,
        views: list[Tensor],
        tensors: dict[int, Tensor],
        measure: Callable[[Tensor], Tensor],
        columns: slice,
    ) -> None:
        with torch.no_grad():
            for n in self._partial:
                if n in tensors:
                    self._slots[n][columns] = measure(tensors[n])
                    for axis, indices in self._indices[n]:
                        tensors[n] = tensors[n].index_select(axis, indices.to(tensors[n].device))
            dense = [tensor.to_dense() if tensor.is_sparse else tensor for tensor in tensors.values()]
            torch._foreach_copy_([views[n] for n in tensors], dense)

    def snapshot(self, step: int) -> Callable[[], dict[str, Array]]:
        """What is staged, as one row of each table, to be collected once the device has delivered it."""
        waiting = {n: (held(), version) for n, (held, version) in self._waiting.items()}
        self._copy_gradients(
            {n: g for n, (g, version) in waiting.items() if g is not None and g._version == version}
        )
        self._waiting = {}
        present = np.array([n in self._present for n in range(len(self._infos))])
        rows, statistics = fetch(self._rows), fetch(self._statistics) if self._partial else None

        def collect() -> dict[str, Array]:
            values, gradients = rows()
            if not present.all():
                gradients[np.repeat(~present, [info.stored_size for info in self._infos])] = np.nan
            tables = {
                "steps": np.array(step, np.int64),
                "values": values,
                "gradients": gradients,
                "has_gradient": present,
            }
            if statistics:
                tables["statistics"] = statistics()
                tables["statistics"][~present[self._partial], -1] = np.nan
            return {name: row[None] for name, row in tables.items()}

        return collect


def _chunks(tensor: Tensor) -> Iterable[Tensor]:
    """Pieces small enough that the temporaries of their arithmetic cost little memory."""
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    rows = max(1, CHUNK * len(tensor) // max(1, tensor.numel()))
    return (widened(chunk if chunk.is_floating_point() else chunk.float()) for chunk in tensor.split(rows))


def _summarise(tensor: Tensor) -> Tensor:
    """Mean, standard deviation, least and greatest."""
    sums, lows, highs = torch.stack([torch.stack([c.sum(), *c.aminmax()]) for c in _chunks(tensor)]).T
    mean = sums.sum() / tensor.numel()
    spread = torch.stack([(chunk - mean).square_().sum() for chunk in _chunks(tensor)]).sum() / tensor.numel()
    return torch.stack([mean, spread.sqrt(), lows.min(), highs.max()])


def _norm(tensor: Tensor) -> Tensor:
    return torch.stack([chunk.square().sum() for chunk in _chunks(tensor)]).sum().sqrt()
