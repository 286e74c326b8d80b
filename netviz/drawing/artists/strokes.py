"""Many straight lines whose ends never move."""

from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import LineCollection

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import filming, on_screen, screen, words
from netviz.drawing.scale import Pen
from netviz.drawing.theme import mix

_DISTANCES, _LINES = 32, 32
_CHUNK = 1 << 14  # pairs per look-up, to stay in the cache


class Strokes(Artist):
    """Straight lines, styled by their `levels`. The fast path paints over whatever lies beneath them."""

    def __init__(self, segments: Array, pen: Pen, background: str) -> None:
        super().__init__()
        self.segments, self.pen, self.background = segments, pen, background
        self.levels: Array = np.zeros(len(segments), np.uint8)
        self._raster: _Raster | None = None
        self._expected = self.levels[None][:0]
        self._marks: dict[bytes, Array] = {}

    def expect(self, levels: Array) -> None:
        """Announce (frames, lines) levels that are about to be drawn, so that one look-up serves them all."""
        self._expected = levels

    def draw(self, renderer: RendererBase) -> None:
        if not (self.get_visible() and len(self.segments)):
            return
        if filming(renderer, self):
            raster = self._raster = self._raster or _Raster(self, renderer)
            if (key := self.levels.tobytes()) not in self._marks:
                is_expected = (self._expected == self.levels).all(axis=1).any()
                batch = self._expected if is_expected else self.levels[None]
                self._marks = dict(zip(map(np.ndarray.tobytes, batch), raster.strongest(batch), strict=True))
            raster.paint(self._marks[key], screen(renderer))
            return
        order = np.argsort(self.levels, kind="stable")  # the strongest last, so on top
        pen, levels = self.pen, self.levels[order]
        colours = np.column_stack([pen.colours[levels, :3] / 255, pen.opacities[levels]])
        lines = LineCollection(list(self.segments[order]), colors=colours, linewidths=pen.widths[levels])
        lines.set(transform=self.get_transform(), figure=self.figure, snap=False)
        lines.draw(renderer)


class _Raster:
    """Each pixel's distance to each nearby line, found once.

    A frame is then a look-up of how much ink each line leaves there, and a maximum. So crossings keep the
    stronger colour and never turn grey.
    """

    def __init__(self, strokes: Strokes, renderer: RendererAgg) -> None:
        pen = strokes.pen
        height, width = screen(renderer).shape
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
        for first in range(0, len(ends), _LINES):
            lines, pixels, distances = _near(ends[first : first + _LINES], reach, width, height)
            ranks = np.empty(len(pixels), np.uint16)
            for start, stop in pairwise(lines.searchsorted(np.arange(_LINES + 1)).tolist()):
                own = pixels[start:stop]
                counts[own] = counts.take(own, out=ranks[start:stop], mode="wrap") + 1
            found.append((pixels.astype(np.int32), ranks, (first + lines) * _DISTANCES + distances))

        # With the busiest pixels first, the pixels that have an n-th line are one run from the start.
        touched = np.flatnonzero(counts)
        self.pixels = touched[np.argsort(~counts[touched], kind="stable")]
        place = np.zeros(len(counts), np.int32)
        place[self.pixels] = np.arange(len(touched))
        sizes = len(touched) - np.cumsum(np.bincount(counts[touched], minlength=1))[:-1]
        starts = np.cumsum(sizes) - sizes
        pairs = np.zeros(sizes.sum(), np.intp)
        for pixels, ranks, own in found:
            pairs[starts.take(ranks) + place.take(pixels)] = own
        runs = np.split(pairs, starts[1:])
        self.chunks = {
            first: [run[first : first + _CHUNK] for run in runs if len(run) > first]
            for first in range(0, len(touched), _CHUNK)
        }

    def strongest(self, levels: Array) -> Array:
        """(frames, pixels) marks, from (frames, lines) levels."""
        marks = np.ascontiguousarray(self.marks.take(levels, axis=0).reshape(len(levels), -1).T)
        found = np.empty((len(levels), len(self.pixels)), np.uint16)
        for first, (pairs, *further) in self.chunks.items():
            best = marks.take(pairs, axis=0, mode="wrap")
            for pairs in further:
                own = best[: len(pairs)]
                np.maximum(own, marks.take(pairs, axis=0, mode="wrap"), out=own)
            found[:, first : first + _CHUNK] = best.T
        return found

    def paint(self, marks: Array, target: Array) -> None:
        for first in range(0, len(marks), 4 * _CHUNK):
            part = slice(first, first + 4 * _CHUNK)
            target.ravel()[self.pixels[part]] = self.colours.take(marks[part], mode="wrap")


def _near(ends: Array, reach: float, width: int, height: int) -> tuple[Array, Array, Array]:
    """For each pixel within `reach` of a line: the line, its flat position, and its distance in steps."""
    steep = np.abs(ends[:, 3] - ends[:, 1]) > np.abs(ends[:, 2] - ends[:, 0])
    x0, y0, x1, y1 = np.where(steep[:, None], ends[:, [1, 0, 3, 2]], ends).T
    slope = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)
    span = reach * np.sqrt(1 + slope**2)
    first, last = (np.rint(extreme(x0, x1)).astype(np.int32) for extreme in (np.minimum, np.maximum))
    lengths = last - first

    def each(values: Array, kind: type = np.float32) -> Array:
        """Repeat each line's value for every column of pixels that it crosses."""
        return values.astype(kind).repeat(lengths)

    along = np.arange(lengths.sum(), dtype=np.int32) + each(last - lengths.cumsum(), np.int32)
    centre = (along.astype(np.float32) + each(0.5 - x0)) * each(slope) + each(y0 - 0.5)
    lowest = np.ceil(centre - each(span))
    steps = np.arange(int(2 * span.max()) + 1, dtype=np.int32)
    stride = each(np.where(steep, 1, width), np.int32)
    scale = each(_DISTANCES / span)
    start = lowest.astype(np.int32) * stride + along * each(np.where(steep, width, 1), np.int32)
    distances = np.stack([np.abs(lowest - centre + np.float32(step)) * scale for step in steps], axis=1)
    near = np.flatnonzero(distances < _DISTANCES)
    pixels = np.stack([start + step * stride for step in steps], axis=1).take(near)
    pixels = pixels.clip(0, width * height - 1)
    lines = each(np.arange(len(ends)), np.int32).take(near // len(steps))
    return lines, pixels.astype(np.intp), distances.take(near).astype(np.uint8)
