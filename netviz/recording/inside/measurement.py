"""What every measurement of a model's inside does, and the parts of the probe that it sees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.probe.sampling import Part
from netviz.recording.tensors import named_tensors
from netviz.runfile.series import Series

type Notes[T] = Mapping[str, list[T]]
"""By layer, what was noted of each use of it."""
type Pending = dict[Series, Callable[[], Array]]
"""One row of each series, once the device has delivered it."""


class Measurement[Heard](Protocol):
    """One measurement inside a model.

    It notes a little of each use of a layer, and makes rows of the notes.
    """

    def note(self, heard: Heard, part: WatchedPart) -> Any:
        """What is kept of one use, or None if that does not concern it."""

    def rows(self, notes: Notes[Any]) -> Pending: ...


@dataclass(eq=False)
class WatchedPart:
    """A batch of the probe whose pass is watched."""

    part: Part
    examples: Array
    """The places in it of the examples that are followed one by one."""
    samples: int
    """How many positions of a layer it adds to that layer's statistics."""
    _indices: dict[object, tuple[Tensor, ...]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.part.rows)

    def of_examples(self, tensor: Tensor) -> Tensor:
        """The followed examples' rows of a tensor that has one for each example."""
        [places] = self._index("examples", tensor.device, lambda: (self.examples,))
        return tensor.detach()[places].float()

    def sample(self, values: Tensor) -> Tensor:
        """(samples, units) of (..., units), always at the same positions."""
        shape = values.shape[:-1]
        if not shape:
            return values[None].clone()
        return values[self._index(shape, values.device, lambda: self._positions(shape))]

    def _positions(self, shape: tuple[int, ...]) -> tuple[Array, ...]:
        """The positions to sample. They leave out the padding, where the batch says which that is."""
        count = int(np.prod(shape))
        mask = dict(named_tensors(self.part.batch)).get("attention_mask")
        among = np.arange(count)
        if mask is not None and mask.numel() == count and len(shape) <= 2:
            among = np.flatnonzero(mask.cpu().numpy())
        chosen = np.random.default_rng(0).choice(among, min(len(among), self.samples), replace=False)
        return np.unravel_index(np.sort(chosen), shape)

    def _index(
        self, key: object, device: torch.device, make: Callable[[], tuple[Array, ...]]
    ) -> tuple[Tensor, ...]:
        """An index that is kept on the device, since a copy to a GPU makes the training wait."""
        if (key, device) not in self._indices:
            self._indices[key, device] = tuple(torch.tensor(axis, device=device) for axis in make())
        return self._indices[key, device]
