"""Between the user's units and the model's, which sees (raw − centre) / spread in each column."""

import numpy as np

from netviz.basics.arrays import Array

type Scaling = tuple[tuple[float, float], ...] | None
"""(centre, spread) for each column, or None where nothing is scaled."""


def scaled(raw: Array, scaling: Scaling) -> Array:
    centre, spread = np.transpose(scaling or [(0.0, 1.0)])
    return np.asarray((raw - centre) / spread)


def unscaled(values: Array, scaling: Scaling) -> Array:
    centre, spread = np.transpose(scaling or [(0.0, 1.0)])
    return np.asarray(values * spread + centre)
