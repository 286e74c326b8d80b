"""Copying weights and gradients out of a running training, at little cost and with no wait for the device."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from netviz.recording.capture.measures import distance, norm, summary
from netviz.recording.capture.optimizers import OptimizerRounds, loss_scale, tensor_ids
from netviz.recording.model.weights import Weight, as_real
from netviz.recording.tensors import fetch
from netviz.recording.torch_private import copy_all, version
from netviz.runfile.header import MEASURES, ParameterInfo
from netviz.runfile.series import (
    DISTANCES,
    HAS_GRADIENT,
    SNAPSHOTS,
    STATISTICS,
    STEPS,
)
from netviz.runfile.writing.records import Rows

SMALL = 50_000
"""Up to this many values are copied at every step, so the last step is safe whatever happens after it."""
HELD = 10_000_000
"""Up to this many gradient values are kept alive from one step to the next, in case it was the last."""
REMEMBERED = 12_000_000
"""Up to this many values of tensors stored in part are kept as they began, to measure how far they move."""
NONE: frozenset[int] = frozenset()

type Sources = list[tuple[int, Tensor]]
"""Positions of weights, with the tensors that hold their gradients."""


class SnapshotBuffer:
    """One snapshot in the making, on the model's device: a row of values and a row of gradients.

    `clear`, `take_gradients` and a small model's `copy_values` run at every step, so they do little.
    """

    def __init__(self, weights: Sequence[Weight], infos: Sequence[ParameterInfo], double: bool) -> None:
        self._infos = infos
        self._sizes = [info.stored_size for info in infos]
        self._spans = [slice(*ends) for ends in pairwise(accumulate(self._sizes, initial=0))]
        self.is_double = double
        self._dtype = torch.float64 if double else torch.float32
        self._partial = [n for n, info in enumerate(infos) if info.kept]
        self.size = size = sum(prod(info.shape) for info in infos)
        self.small = size <= SMALL and not self._partial
        self.snapshot_bytes = 2 * sum(self._sizes) * self._dtype.itemsize
        self._strong = size <= HELD
        self._starts: dict[int, Tensor] | None = None
        self.bind(weights)
        self._allocate(self._weights[0].device)

    def bind(self, weights: Sequence[Weight]) -> None:
        """Read these weights from now on. They are found by name."""
        by_name = {weight.name: weight for weight in weights}
        self._weights = [by_name[info.name] for info in self._infos]
        plain = not self._partial and all(weight.is_plain() for weight in self._weights)
        self._plain = [weight.tensor for weight in self._weights] if plain else None
        self._sources: dict[int, tuple[Sources, Sources]] = {}

    def _allocate(self, device: torch.device) -> None:
        self._device = device
        self._rows = torch.empty(2, sum(self._sizes), dtype=self._dtype, device=device)
        self._value_row = self._rows[0]
        self._values = self._views_of(self._rows[0])
        self._gradients = self._views_of(self._rows[1])
        self._statistics = torch.empty(len(self._partial), len(MEASURES), dtype=self._dtype, device=device)
        self._distances = torch.full_like(self._statistics[:, 0], np.nan)
        self._indices = {
            n: [(axis, torch.tensor(kept, device=device)) for axis, kept in enumerate(info.kept) if kept]
            for n, info in enumerate(self._infos)
            if info.kept
        }
        self.step: int | None = None
        """Whose values are buffered."""
        self.clear()

    def _views_of(self, row: Tensor) -> list[Tensor]:
        """Each weight's part of a row, in its stored shape."""
        parts = torch.split(row, self._sizes)
        return [part.view(info.stored_shape) for part, info in zip(parts, self._infos, strict=True)]

    def follow(self) -> None:
        """Move to where the model is now."""
        if (device := self._weights[0].device) != self._device:
            self._allocate(device)

    def regroup(self) -> None:
        """Forget which optimizer holds what."""
        self._sources.clear()

    def clear(self) -> None:
        """Forget the gradients."""
        self._held: list[tuple[int, Any, int]] = []
        self._present = NONE
        self._after_update = False

    def take_gradients(
        self,
        optimizer: Optimizer | None,
        rounds: OptimizerRounds,
        *,
        copy: bool,
        kept: Mapping[int, Tensor] | None = None,
    ) -> None:
        """An optimizer's gradients and those that no optimizer holds. Without one, all that are left.

        Unless `copy`, they are only remembered, in case a snapshot of this step is wanted after all.
        Those that were `kept`, by their tensors' ids, stand in for what the tensors hold now.
        """
        own, strays = self._sources.get(id(optimizer)) or self._find_sources(optimizer, rounds)
        found = ((n, source.grad if kept is None else kept.get(id(source))) for n, source in own)
        gradients = {n: gradient for n, gradient in found if gradient is not None}
        if stray := {n: s.grad for n, s in strays if s.requires_grad and s.grad is not None}:
            scale = loss_scale()  # a GradScaler unscales only the optimizer's own
            gradients |= stray if scale is None else {n: g / scale.to(g.device) for n, g in stray.items()}
        self._after_update = optimizer is None
        if copy:
            self._copy_gradients(gradients)
        else:
            strong = self._strong
            self._held += [(n, g if strong else weakref.ref(g), version(g)) for n, g in gradients.items()]

    def hold_gradients(self, optimizer: Optimizer, rounds: OptimizerRounds) -> None:
        """As `clear` and `take_gradients` without a copy, in the little time that most steps can spare."""
        own, strays = self._sources.get(id(optimizer)) or self._find_sources(optimizer, rounds)
        if not self._strong or (strays and any(source.requires_grad for _, source in strays)):
            self.clear()
            self.take_gradients(optimizer, rounds, copy=False)
        else:
            self._present = NONE
            self._held = [
                (n, found, version(found)) for n, source in own if (found := source.grad) is not None
            ]

    def _find_sources(self, optimizer: Optimizer | None, rounds: OptimizerRounds) -> tuple[Sources, Sources]:
        sources = [(n, w.source) for n, w in enumerate(self._weights) if w.source is not None]
        own, strays = [(n, source) for n, source in sources if source.is_leaf], []
        if optimizer is not None:
            moved = tensor_ids(optimizer)
            held = moved | rounds.held_by_others(optimizer)
            strays = [(n, source) for n, source in own if id(source) not in held]
            own = [(n, source) for n, source in own if id(source) in moved]
        self._sources[id(optimizer)] = own, strays
        return own, strays

    def _copy_gradients(self, gradients: dict[int, Tensor]) -> None:
        if gradients:
            real = {n: as_real(gradient) for n, gradient in gradients.items()}
            self._copy(self._gradients, real, norm, slice(-1, None))
            self._present = self._present.union(gradients)

    def lies_as(self, tensors: list[Tensor]) -> bool:
        """Whether the row of values is just these tensors, flattened and joined."""
        return self._plain is not None and list(map(id, self._plain)) == list(map(id, tensors))

    def copy_values(self, step: int, row: Tensor | None = None) -> None:
        if row is not None:
            self._value_row.copy_(row)
        elif self._plain:
            copy_all(self._values, self._plain)
        else:
            values = dict(enumerate(map(Weight.value, self._weights)))
            self._measure_distances(values)
            self._copy(self._values, values, summary, slice(-1))
        self.step = step

    def _measure_distances(self, values: dict[int, Tensor]) -> None:
        """Measure how far tensors are from their first copy. The smallest that learn are remembered first."""
        if self._starts is None:
            learning = [n for n in self._partial if values[n].requires_grad and not values[n].is_sparse]
            learning.sort(key=lambda n: values[n].numel())
            totals = accumulate(values[n].numel() for n in learning)
            kept = [n for n, total in zip(learning, totals, strict=True) if total <= REMEMBERED]
            self._starts = {n: values[n].detach().clone() for n in kept}
        for row, n in enumerate(self._partial):
            if n in self._starts:
                start = self._starts[n] = self._starts[n].to(values[n].device)
                self._distances[row] = distance(values[n].detach(), start)

    def forget_start(self) -> None:
        """Stop measuring distances, because the run began before these weights."""
        self._starts = {}
        self._distances.fill_(np.nan)

    def _copy(
        self,
        views: list[Tensor],
        tensors: dict[int, Tensor],
        measure: Callable[[Tensor], Tensor],
        columns: slice,
    ) -> None:
        """Copy tensors into their views.

        For those stored in part, `measure` fills `columns` of statistics.
        """
        for row, n in enumerate(self._partial):
            if n in tensors:
                tensor = tensors[n].detach()
                self._statistics[row, columns] = measure(tensor)
                for axis, indices in self._indices[n]:
                    tensor = tensor.index_select(axis, indices.to(tensor.device))
                tensors[n] = tensor
        dense = [tensor.to_dense() if tensor.is_sparse else tensor for tensor in tensors.values()]
        copy_all([views[n] for n in tensors], dense)

    def snapshot(self, step: int) -> Callable[[], Rows]:
        """What is buffered, as one row of each table, to be collected once the device has delivered it."""
        if self._held:
            self._copy_gradients(dict(self._unchanged_gradients()))
            self._held = []
            self._after_update = True
        found, after_update = self._present, self._after_update
        rows = fetch(self._rows)
        statistics = fetch(self._statistics) if self._partial else None
        distances = fetch(self._distances) if self._partial else None

        def collect() -> Rows:
            snapshot = rows()
            present = np.array([n in found for n in range(len(self._infos))])
            if after_update:  # the loop may have cleared them by then
                present &= any(snapshot[1, self._spans[n]].any() for n in found)
            if not present.all():
                snapshot = snapshot.copy()  # it may be collected twice
                snapshot[1, ~np.repeat(present, self._sizes)] = np.nan
            tables: Rows = {
                STEPS: np.array([step], np.int64),
                SNAPSHOTS: snapshot[None],
                HAS_GRADIENT: present[None],
            }
            if statistics and distances:
                tables[DISTANCES] = distances()[None]
                tables[STATISTICS] = statistics()[None]
                tables[STATISTICS][0, ~present[self._partial], -1] = np.nan
            return tables

        return collect

    def _unchanged_gradients(self) -> Iterable[tuple[int, Tensor]]:
        for n, held, before in self._held:
            gradient = held if self._strong else held()
            if gradient is not None and version(gradient) == before:
                yield n, gradient
