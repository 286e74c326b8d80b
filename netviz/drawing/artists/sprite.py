"""Fixed artists that lie over changing ones, or are uncovered from left to right."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.transforms import Bbox, TransformedBbox

from netviz.drawing.artists import filming
from netviz.drawing.artists.pixels import on_screen, screen, stamp
from netviz.drawing.geometry import Rect
from netviz.runfile.table import Array


class Sprite(Artist):
    """Takes over `parts` from the canvas and shows what they draw inside `rect`, up to `edge`."""

    def __init__(self, parts: Sequence[Artist], rect: Rect) -> None:
        super().__init__()
        self.parts, self.rect, self.edge = parts, rect, rect.right
        self._picture: Array | None = None
        for part in parts:
            part.remove()

    def get_children(self) -> list[Artist]:
        return list(self.parts)

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        rect = self.rect
        if not filming(renderer, self):
            self._draw_parts(renderer, self.edge)
            return
        corners = on_screen(
            self, renderer, [(rect.left, rect.top), (rect.right, rect.bottom), (self.edge, 0)]
        )
        (left, top), (right, bottom), (edge, _) = np.rint(corners).astype(int).clip(0).tolist()
        if self._picture is None:
            height, width = screen(renderer).shape
            blank = RendererAgg(width, height, renderer.dpi)
            self._draw_parts(blank, rect.right)
            self._picture = np.asarray(blank.buffer_rgba())[top:bottom, left:right].copy()
        stamp(renderer, self._picture[:, : max(0, edge - left)], left, top)

    def _draw_parts(self, renderer: RendererBase, edge: float) -> None:
        window = Bbox.from_extents(self.rect.left, self.rect.top, edge, self.rect.bottom)
        for part in self.parts:
            part.set(figure=self.figure, clip_box=TransformedBbox(window, self.get_transform()))
            part.draw(renderer)
