"""Text that changes from frame to frame."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import filming, on_screen, stamp, words
from netviz.drawing.fonts import FilmRenderer, advance

_PAD = 4


class Label(Text):
    """A Text that films draw from cached pictures of single digits and of the runs between them.

    Digits are never kerned, so the words keep all their kerning.
    """

    _drawn: tuple[object, Array, int, int] | None = None
    _anchor: tuple[object, list[float]] | None = None
    _piece: Callable[[str], tuple[Array, float]] | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not filming(renderer, self):
            return super().draw(renderer)
        if not (self.get_visible() and self.get_text()):
            return None
        position = self.get_position()
        state = (self.get_text(), self.get_color(), self.get_alpha(), position)
        if self._drawn is None or self._drawn[0] != state:
            image, width = self._compose(renderer.dpi)
            if self._anchor is None or self._anchor[0] != position:
                self._anchor = (position, on_screen(self, renderer, [position])[0].tolist())
            x, y = self._anchor[1]
            x -= width * {"left": 0, "center": 0.5, "right": 1}[self.get_horizontalalignment()]
            self._drawn = (state, image, round(x) - _PAD, round(y) - _baseline(len(image)))
        return stamp(renderer, *self._drawn[1:])

    def _compose(self, dpi: float) -> tuple[Array, float]:
        piece = self._piece = self._piece or _pieces(self.get_fontproperties(), dpi)
        pieces = [piece(text) for text in re.findall(r"[0-9]|[^0-9]+", self.get_text())]
        width = sum(step for _, step in pieces)
        cover = np.zeros((len(pieces[0][0]), int(width) + 2 * _PAD + 2), np.uint8)
        x = 0.0
        for picture, step in pieces:
            place = cover[:, round(x) : round(x) + picture.shape[1]]
            np.maximum(place, picture, out=place)
            x += step
        shades = _shades(to_rgba(self.get_color(), self.get_alpha()))
        image = shades.take(cover)[..., None].view(np.uint8)
        return image, width


def _baseline(height: int) -> int:
    return height * 3 // 4


@lru_cache(maxsize=64)
def _shades(colour: tuple[float, ...]) -> Array:
    """RGBA words by coverage."""
    shades: Array = np.rint(
        np.column_stack([np.tile(colour[:3], (256, 1)) * 255, np.arange(256) * colour[3]])
    )
    return words(shades.astype(np.uint8))


@lru_cache(maxsize=64)
def _pieces(font: FontProperties, dpi: float) -> Callable[[str], tuple[Array, float]]:
    """A cached `_piece` for one font. Each font has its own cache, as fonts are slow to compare."""
    return lru_cache(maxsize=512)(partial(_piece, font, dpi))


def _piece(font: FontProperties, dpi: float, text: str) -> tuple[Array, float]:
    """The coverage of a piece of text, and how far it moves the pen."""
    step = max(0, advance(text, font, dpi))
    height = int(font.get_size_in_points() * dpi / 72 * 1.5) + 2
    renderer = FilmRenderer(int(step) + 2 * _PAD, height, dpi)
    renderer.draw_text(renderer.new_gc(), _PAD, _baseline(height), text, font, 0)
    return np.array(renderer.buffer_rgba())[..., 3].copy(), step
