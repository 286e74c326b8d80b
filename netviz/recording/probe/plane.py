"""A grid over the inputs of a model that has one or two, for its fitted curve or decision boundary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.arrays import Array

SIDES = {1: 200, 2: 64}
MOST_OUTPUTS = 16
MARGIN = 0.1


@dataclass(frozen=True)
class Plane:
    """A grid of inputs over the range of the examples."""

    span: tuple[float, ...]
    """(low, high) for each input."""
    sides: tuple[int, ...]
    points: Tensor
    """Shaped like the examples, with the first input changing fastest."""


def plane_over(inputs: Any, stored: Array | None, outputs: int, affordable: int) -> Plane | None:
    """`stored` is `inputs` on the host. A model that cannot afford the full grid gets a coarser one."""
    if not isinstance(inputs, Tensor) or stored is None or stored.dtype.kind != "f" or stored.ndim > 2:
        return None
    columns = stored.reshape(len(stored), -1).astype(float)
    count = columns.shape[1]
    if count not in SIDES or outputs > MOST_OUTPUTS or not np.isfinite(columns).all():
        return None
    side = SIDES[count] if SIDES[count] ** count <= affordable else SIDES[count] // 2
    low, high = columns.min(axis=0), columns.max(axis=0)
    margin = np.where(high > low, MARGIN * (high - low), np.maximum(1, np.abs(low)))
    span = np.stack([low - margin, high + margin], axis=1)
    grid = np.stack(np.meshgrid(*(np.linspace(start, stop, side) for start, stop in span)), axis=-1)
    points = torch.from_numpy(grid).reshape(-1, *inputs.shape[1:]).to(inputs.dtype).to(inputs.device)
    return Plane(tuple(span.ravel().tolist()), (side,) * count, points)
