"""A grid of coloured rectangles: heat maps, tiles, answer grids."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import filming, on_screen, screen, words
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import rgba


class Cells(Artist):
    """A grid of `colours`, (rows, columns, 4) bytes from the top down. A `gap` parts each `tile` of cells."""

    def __init__(
        self,
        rect: Rect,
        shape: tuple[int, ...],
        background: str,
        gap: float = 0,
        tile: tuple[int, ...] = (1, 1),
    ) -> None:
        super().__init__()
        self.rows = _spans(rect.top, rect.height, shape[0], gap, tile[0])
        self.columns = _spans(rect.left, rect.width, shape[1], gap, tile[1])
        self.colours: Array = np.tile(rgba(background), (*shape, 1))
        # One more column holds the colour of the gaps.
        self._padded = words(np.tile(rgba(background), (shape[0], shape[1] + 1, 1)))
        self._lookup: tuple[Array, Array, slice, Array] | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        if filming(renderer, self):
            down, rows, across, columns = self._lookup = self._lookup or self._places(renderer)
            self._padded[:, :-1] = words(self.colours)
            screen(renderer)[down, across] = self._padded.take(columns, axis=1).take(rows, axis=0)
            return
        outlines, colours = self._outlines()
        cells = PathCollection(outlines, facecolors=colours / 255, linewidths=0)
        cells.set(transform=self.get_transform(), figure=self.figure, snap=False)
        cells.draw(renderer)

    def _outlines(self) -> tuple[list[Path], Array]:
        """The cells' outlines and colours. They are as few as will do, since each is an element of an SVG."""
        same = words(self.colours)
        columns, rows = _overlapping(self.columns), _overlapping(self.rows)
        joined = (same[:, 1:] == same[:, :-1]) & np.isclose(self.columns[:-1, 1], self.columns[1:, 0])
        down, firsts = np.nonzero(~np.pad(joined, [(0, 0), (1, 0)]))
        lasts = np.nonzero(~np.pad(joined, [(0, 0), (0, 1)]))[1]
        xs = np.column_stack([columns[firsts, 0], columns[lasts, 1]])[:, [0, 1, 1, 0]]
        ys = rows[down][:, [0, 0, 1, 1]]
        corners = np.stack([xs, ys], axis=-1)
        colours = self.colours[down, firsts]
        if not (np.array_equal(columns, self.columns) and np.array_equal(rows, self.rows)):
            return [Path(own) for own in corners], colours  # they overlap, so their order matters
        shades, kinds = np.unique(words(colours), return_inverse=True)
        outlines = [Path.make_compound_path_from_polys(corners[kinds == n]) for n in range(len(shades))]
        return outlines, shades[:, None].view(np.uint8)

    def _places(self, renderer: RendererAgg) -> tuple[Array, Array, slice, Array]:
        """The lines of pixels with the row of each, and the pixels across with the column of each."""
        down, rows = self._owners(renderer, 1)
        lines = np.flatnonzero(rows < len(self.rows))  # names may stand between rows, so those gaps are left
        return down.start + lines, rows[lines], *self._owners(renderer, 0)

    def _owners(self, renderer: RendererAgg, axis: int) -> tuple[slice, Array]:
        """The pixels covered along one axis, and the cell that each belongs to."""
        spans = self.rows if axis else self.columns
        ends = on_screen(self, renderer, np.repeat(spans.reshape(-1, 1), 2, axis=1))[:, axis]
        ends = np.rint(ends).astype(int)
        after = np.searchsorted(ends, np.arange(ends[0], ends[-1]), side="right")
        return slice(ends[0], ends[-1]), np.where(after % 2, after // 2, len(spans))


def _spans(start: float, length: float, count: int, gap: float, tile: int) -> Array:
    """(count, 2): where each cell begins and ends."""
    cells = np.arange(count)[:, None]
    size = (length - gap * ((count - 1) // tile)) / count
    return np.asarray(start + (cells + np.arange(2)) * size + cells // tile * gap)


def _overlapping(spans: Array) -> Array:
    """Run each cell on under a touching neighbour, or viewers show hairlines between them."""
    touching = np.append(np.isclose(spans[:-1, 1], spans[1:, 0]), False)
    starts, ends = spans.T
    return np.column_stack([starts, np.where(touching, ends + (ends - starts) / 2, ends)])
