"""Small filled shapes that change colour and never move."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import blank, filming, on_screen, screen, words
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import mix, rgba

_COVERS = 16
_SHARES = np.linspace(0, 1, _COVERS)


class Shapes(Artist):
    """Outlines around the origin, placed at (x, y, radius) circles. Set `colours` to (shapes, 4) bytes.

    A circle may have two radii, across and down.
    """

    def __init__(self, outlines: Sequence[Path], circles: Array, colour: str, background: str) -> None:
        super().__init__()
        self.circles, self.background = circles, rgba(background)
        self.colours: Array = np.tile(rgba(colour), (len(circles), 1))
        self.paths = [
            Path(np.asarray(outline.vertices) * radius + (x, y), outline.codes)
            for outline, (x, y, *radius) in zip(outlines, circles, strict=True)
        ]
        self._lookup: tuple[Array, Array] | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not (self.get_visible() and self.paths):
            return
        if not filming(renderer, self):
            self._draw_paths(renderer)
            return
        pixels, shades = self._lookup = self._lookup or self._measure(renderer)
        table = words(mix(self.background, self.colours[:, None], _SHARES))
        screen(renderer).ravel()[pixels] = table.take(shades)

    def _draw_paths(self, renderer: RendererBase) -> None:
        shapes = PathCollection(self.paths, facecolors=self.colours / 255, linewidths=0)
        shapes.set(transform=self.get_transform(), figure=self.figure)
        shapes.draw(renderer)

    def _measure(self, renderer: RendererAgg) -> tuple[Array, Array]:
        """The pixels covered, and for each which shape covers it and how much."""
        alone = blank(renderer)
        self._draw_paths(alone)
        owners = np.zeros(screen(alone).shape, np.uint16)
        centres, radii = self.circles[:, :2], self.circles[:, 2:]
        starts, ends = (on_screen(self, renderer, corners) for corners in (centres - radii, centres + radii))
        for before, after in ((-1, 2), (0.5, 0.5)):  # a shape's fringe yields to its neighbour's inside
            boxes = np.hstack([starts + before, ends + after]).clip(0).astype(int)
            for number, (left, top, right, bottom) in enumerate(boxes.tolist()):
                owners[top:bottom, left:right] = number
        least_alpha = 255 // (2 * _COVERS - 2) + 1  # anything fainter rounds to no cover
        pixels = np.flatnonzero(screen(alone) >= least_alpha << 24)
        cover = np.rint((screen(alone).take(pixels) >> 24) * ((_COVERS - 1) / 255)).astype(np.intp)
        return pixels, owners.take(pixels).astype(np.intp) * _COVERS + cover


def tiles(rects: Sequence[Rect], background: str, corner: float = 5) -> Shapes:
    """Rectangles with rounded corners."""
    outlines, arc = [], np.linspace(0, np.pi / 2, 5)
    for rect in rects:
        radius = min(corner, rect.width / 5, rect.height / 5) / np.array([rect.width / 2, rect.height / 2])
        quarter = 1 - radius + radius * np.column_stack([np.cos(arc), np.sin(arc)])
        half = np.concatenate([quarter, quarter[::-1] * [-1, 1]])
        outlines.append(Path(np.concatenate([half, -half])))
    circles = np.array([(rect.x, rect.y, rect.width / 2, rect.height / 2) for rect in rects]).reshape(-1, 4)
    return Shapes(outlines, circles, background, background)
