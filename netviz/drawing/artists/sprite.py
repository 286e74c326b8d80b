"""Fixed artists that lie over changing ones, or are uncovered from left to right."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.transforms import Bbox, TransformedBbox

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import blank, filming, on_screen, stamp
from netviz.drawing.geometry import Rect


class Sprite(Artist):
    """Artists that are taken off the canvas, and shown inside `rect` up to `edge`."""

    def __init__(self, parts: Sequence[Artist], rect: Rect) -> None:
        super().__init__()
        self.parts, self.rect, self.edge = parts, rect, rect.right
        self._drawn: tuple[Array, int, int] | None = None
        for part in parts:
            part.remove()

    def set_figure(self, fig: Figure | SubFigure) -> None:
        super().set_figure(fig)
        for part in self.parts:
            part.set_figure(fig)

    def get_children(self) -> list[Artist]:
        return list(self.parts)

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        if not filming(renderer, self):
            self._draw_parts(renderer, self.edge)
            return
        picture, left, top = self._drawn = self._drawn or self._draw_once(renderer)
        uncovered = round((self.edge - self.rect.left) / self.rect.width * picture.shape[1])
        stamp(renderer, picture[:, : max(0, uncovered)], left, top)

    def _draw_once(self, renderer: RendererAgg) -> tuple[Array, int, int]:
        rect = self.rect
        corners = on_screen(self, renderer, [(rect.left, rect.top), (rect.right, rect.bottom)])
        (left, top), (right, bottom) = np.rint(corners).astype(int).clip(0).tolist()
        alone = blank(renderer)
        self._draw_parts(alone, rect.right)
        return np.asarray(alone.buffer_rgba())[top:bottom, left:right].copy(), left, top

    def _draw_parts(self, renderer: RendererBase, edge: float) -> None:
        window = Bbox.from_extents(self.rect.left, self.rect.top, edge, self.rect.bottom)
        for part in self.parts:
            part.set_clip_box(TransformedBbox(window, self.get_transform()))
            part.draw(renderer)
