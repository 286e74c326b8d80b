"""The outlines of units, and where lines meet them."""

import numpy as np
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from netviz.arrays import Array

# Inputs are square, and a neuron without a bias is hollow, so neither looks like a bias of zero.
DOT = Path.unit_circle()
SQUARE = Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5).scale(1.6))
RING = Path.make_compound_path(DOT, DOT.transformed(Affine2D().scale(0.78, -0.78)))


def segments(starts: Array, ends: Array) -> Array:
    """(lines, 2, 2) between (x, y, radius) circles, stopping a little short of each."""
    direction = ends[:, :2] - starts[:, :2]
    direction /= np.hypot(*direction.T)[:, None]
    start, end = (circles[:, 2:] + np.minimum(circles[:, 2:] / 4, 3) for circles in (starts, ends))
    return np.stack([starts[:, :2] + direction * start, ends[:, :2] - direction * end], axis=1)


def sides(starts: Array, ends: Array) -> Array:
    """The same between the facing sides of tiles: aimed at a centre, a line would pass behind other tiles."""
    return np.stack([starts[:, :2] + starts[:, 2:] * [1, 0], ends[:, :2] - ends[:, 2:] * [1, 0]], axis=1)
