"""Between the user's values and the model's: scaled columns, and whole numbers as bits."""

from collections.abc import Iterable

import numpy as np

from netviz.basics.arrays import Array

type Scaling = tuple[tuple[float, float], ...] | None
"""(centre, spread) for each column, or None. The model sees (raw − centre) / spread."""


def scaled(raw: Array, scaling: Scaling) -> Array:
    centre, spread = np.transpose(scaling or [(0.0, 1.0)])
    return np.asarray((raw - centre) / spread)


def unscaled(values: Array, scaling: Scaling) -> Array:
    centre, spread = np.transpose(scaling or [(0.0, 1.0)])
    return np.asarray(values * spread + centre)


def bits_of(numbers: Array, width: int) -> Array:
    """The bits of whole numbers, lowest first: (rows,) → (rows, width)."""
    return (numbers[:, None] >> np.arange(width)) & 1


def number_of(bits: Iterable[float]) -> int:
    """The whole number that these bits spell, lowest first."""
    return sum(int(bit) << place for place, bit in enumerate(bits))
