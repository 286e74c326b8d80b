"""Many straight lines whose ends never move."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import LineCollection

from netviz.arrays import Array
from netviz.drawing.artists.pixels import filming, on_screen, screen, words
from netviz.drawing.scale import Pen
from netviz.drawing.theme import mix

_DISTANCES = 32
_CHUNK = 1 << 16  # pairs per look-up, to stay in the cache


class Strokes(Artist):
    """Straight lines, styled by their `levels`. The fast path paints over whatever lies beneath them."""

    def __init__(self, segments: Array, pen: Pen, background: str) -> None:
        super().__init__()
        self.segments, self.pen, self.background = segments, pen, background
        self.levels: Array = np.zeros(len(segments), np.uint8)
        self._raster: _Raster | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not (self.get_visible() and len(self.segments)):
            return
        if filming(renderer, self):
            self._raster = self._raster or _Raster(self, renderer)
            self._raster.paint(self.levels, screen(renderer))
            return
        order = np.argsort(self.levels, kind="stable")  # the strongest last, so on top
        pen, levels = self.pen, self.levels[order]
        colours = np.column_stack([pen.colours[levels, :3] / 255, pen.opacities[levels]])
        lines = LineCollection(list(self.segments[order]), colors=colours, linewidths=pen.widths[levels])
        lines.set(transform=self.get_transform(), figure=self.figure, snap=False)
        lines.draw(renderer)


class _Raster:
    """Each pixel's distance to each nearby line, found once. A frame is then a look-up of how much
    ink each line leaves there and a maximum, so crossings keep the stronger colour and never turn grey."""

    def __init__(self, strokes: Strokes, renderer: RendererAgg) -> None:
        pen, (height, width) = strokes.pen, screen(renderer).shape
        half = pen.widths[:, None] * renderer.dpi / 72 / 2
        reach = half.max() + 0.5
        distance = (np.arange(_DISTANCES) + 0.5) * reach / _DISTANCES
        cover = np.clip(np.minimum(distance + 0.5, half) - np.maximum(distance - 0.5, -half), 0, 1)
        ink = np.rint(cover * pen.opacities[:, None] * 255).astype(np.uint16)
        self.marks = ink << 8 | np.arange(256, dtype=np.uint16)[:, None]
        self.colours = words(mix(strokes.background, pen.colours, np.arange(256)[:, None] / 255)).ravel()

        ends = on_screen(strokes, renderer, strokes.segments.reshape(-1, 2)).reshape(-1, 4)
        counts = np.zeros(height * width, np.uint16)
        found = []
        for line in ends.tolist():
            pixels, distances = _near(line, reach, width)
            ranks = counts.take(pixels, mode="clip")
            counts.put(pixels, ranks + 1, mode="clip")
            found.append((pixels, ranks, distances))

        # With the busiest pixels first, the pixels that have an n-th line are one run from the start.
        touched = np.flatnonzero(counts)
        self.pixels = touched[np.argsort(~counts[touched], kind="stable")]
        place = np.zeros(len(counts), np.int32)
        place[self.pixels] = np.arange(len(touched))
        sizes = len(touched) - np.cumsum(np.bincount(counts[touched], minlength=1))[:-1]
        starts = np.cumsum(sizes) - sizes
        pairs = np.zeros(sizes.sum(), np.intp)
        for number, (pixels, ranks, distances) in enumerate(found):
            pairs[starts.take(ranks) + place.take(pixels, mode="clip")] = distances + np.intp(
                number * _DISTANCES
            )
        self.runs = [
            (
                slice(first, min(first + _CHUNK, size)),
                pairs[start + first : start + min(first + _CHUNK, size)],
            )
            for start, size in zip(starts, sizes, strict=True)
            for first in range(0, size, _CHUNK)
        ]

    def paint(self, levels: Array, target: Array) -> None:
        marks = self.marks.take(levels, axis=0).ravel()
        strongest = np.zeros(len(self.pixels), np.uint16)
        for run, pairs in self.runs:
            np.maximum(strongest[run], marks.take(pairs, mode="wrap"), out=strongest[run])
        target.ravel()[self.pixels] = self.colours.take(strongest, mode="wrap")


def _near(line: list[float], reach: float, width: int) -> tuple[Array, Array]:
    """The flat positions of the pixels within `reach` of a line, and their distances in steps."""
    x0, y0, x1, y1 = line
    along_stride, across_stride = 1, width
    if abs(y1 - y0) > abs(x1 - x0):
        x0, y0, x1, y1, along_stride, across_stride = y0, x0, y1, x1, width, 1
    slope = (y1 - y0) / ((x1 - x0) or 1)
    span = reach * (1 + slope**2) ** 0.5
    along = np.arange(round(min(x0, x1)), round(max(x0, x1)), dtype=np.float32)
    centre = (along + (0.5 - x0)) * slope + (y0 - 0.5)
    across = np.ceil(centre - span) + np.arange(int(2 * span) + 1, dtype=np.float32)[:, None]
    distances = (np.abs(across - centre) * (_DISTANCES / span)).ravel()
    pixels = (across * across_stride + along * along_stride).ravel()
    near = distances < _DISTANCES
    return pixels[near].astype(np.int32), distances[near].astype(np.uint8)
