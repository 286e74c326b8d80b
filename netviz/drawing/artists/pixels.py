"""Direct access to what Agg has drawn."""

from functools import cache
from typing import TypeGuard

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from numpy.typing import ArrayLike

from netviz.basics.arrays import Array


def words(rgba: Array) -> Array:
    """(..., 4) bytes as (...) 32-bit words, which move four times as fast."""
    return np.ascontiguousarray(rgba).view("<u4")[..., 0]


def screen(renderer: RendererAgg) -> Array:
    """(height, width) words that can be written to."""
    return words(np.asarray(renderer.buffer_rgba()))


def blank(renderer: RendererAgg) -> RendererAgg:
    """A clear screen of the same size."""
    return type(renderer)(renderer.width, renderer.height, renderer.dpi)


def on_screen(artist: Artist, renderer: RendererAgg, points: ArrayLike) -> Array:
    """(n, 2) canvas points as pixels from the top left."""
    placed: Array = artist.get_transform().transform(points) * [1, -1] + [0, int(renderer.height)]
    return placed


@cache
def _plain_context() -> GraphicsContextBase:
    return GraphicsContextBase()


def stamp(renderer: RendererAgg, rgba: Array, left: int, top: int) -> None:
    """Blend an image over the screen."""
    if rgba.size:
        renderer.draw_image(_plain_context(), left, int(renderer.height) - top - len(rgba), rgba[::-1])


def filming(renderer: RendererBase, artist: Artist) -> TypeGuard[RendererAgg]:
    """Whether the frame loop is drawing this artist. Only there do size and background never change."""
    return artist.get_animated() and isinstance(renderer, RendererAgg)
