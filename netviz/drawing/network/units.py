"""The dots and squares that stand for units."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from netviz.drawing.canvas import Canvas
from netviz.drawing.theme import rgba
from netviz.runfile.table import Array

# Inputs are square, and a neuron without a bias is hollow, so neither looks like a bias of zero.
DOT = Path.unit_circle()
SQUARE = Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5).scale(1.6))
RING = Path.make_compound_path(DOT, DOT.transformed(Affine2D().scale(0.78, -0.78)))


class Units:
    """Shapes at (x, y, radius), grey until they are painted."""

    def __init__(
        self, canvas: Canvas, shapes: Sequence[Path], circles: Array, *, changing: bool = True
    ) -> None:
        paths = [
            Path(np.asarray(shape.vertices) * radius + (x, y), shape.codes)
            for shape, (x, y, radius) in zip(shapes, circles, strict=True)
        ]
        theme = canvas.theme
        self._colours = np.tile(rgba(theme.tint(theme.muted, 0.75)) / 255, (len(paths), 1))
        self._shapes = canvas.add(
            PathCollection(paths, facecolors=self._colours, linewidths=0), changing=changing
        )

    def paint(self, which: Array, colours: Array) -> None:
        self._colours[which] = colours / 255
        self._shapes.set_facecolor(self._colours)  # type: ignore[arg-type]


def segments(starts: Array, ends: Array) -> Array:
    """(lines, 2, 2) between (x, y, radius) circles, stopping a little short of each."""
    direction = ends[:, :2] - starts[:, :2]
    direction /= np.hypot(*direction.T)[:, None]
    start, end = (circles[:, 2:] + np.minimum(circles[:, 2:] / 4, 3) for circles in (starts, ends))
    return np.stack([starts[:, :2] + direction * start, ends[:, :2] - direction * end], axis=1)
