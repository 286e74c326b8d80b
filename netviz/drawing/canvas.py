"""A Figure to draw on in the pixels of a 1280×720 slide, whatever its real size."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from io import BytesIO
from math import sqrt
from typing import Any, Literal, TypeVar

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from netviz.arrays import Array
from netviz.drawing.artists.label import Label
from netviz.drawing.fonts import advance, font
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import Theme

A = TypeVar("A", bound=Artist)
Align = Literal["left", "center", "right"]

SMALL, NORMAL, HEADING, TITLE = 14, 16, 18, 30
"""Text sizes. Nothing is smaller than SMALL, so that the back row can read it."""


def own_settings() -> AbstractContextManager[None]:
    """Build and draw scenes inside this, so that the user's rcParams neither matter nor change."""
    settings: dict[Any, Any] = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    return matplotlib.rc_context(settings | {"svg.fonttype": "none", "pdf.fonttype": 42})


class NotebookFigure(Figure):
    """A Figure that shows itself in a notebook."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, bytes]:
        """A notebook shows a plain Figure only if pyplot is in use and it has Axes."""
        with own_settings():
            self.savefig(file := BytesIO(), format="png")
        return {"image/png": file.getvalue()}


class Canvas:
    """A Figure in slide pixels. Other shapes than 16:9 have the same area, and one unit is one point."""

    def __init__(self, size: tuple[int, int], theme: Theme) -> None:
        self.size, self.theme = size, theme
        self.zoom = sqrt(size[0] * size[1] / (1280 * 720))
        self.rect = Rect(0, 0, size[0] / self.zoom, size[1] / self.zoom)
        dpi = 72 * self.zoom
        # The crumb keeps rounding from losing a row of pixels.
        inches = ((size[0] + 1e-9) / dpi, (size[1] + 1e-9) / dpi)
        self.figure = NotebookFigure(inches, dpi=dpi, facecolor=theme.background)
        self._agg = FigureCanvasAgg(self.figure)
        flip = Affine2D().scale(1 / self.rect.width, -1 / self.rect.height).translate(0, 1)
        self.transform = flip + self.figure.transFigure
        self.changing: list[Artist] = []
        """What the frame loop draws anew, in order, over everything else."""
        self.inks = {theme.text, theme.muted}
        """The flat colours in use, from which a GIF's palette is built."""
        self.ramps: dict[str, Array] = {}
        """The colour scales in use, for the same."""
        self.free_areas: list[Rect] = []
        """Where any colour may turn up, as in a photograph."""
        self._ruler = RendererAgg(1, 1, dpi)

    def add(self, artist: A, *, changing: bool = False) -> A:
        artist.set_transform(self.transform)
        artist.set_zorder(1 + changing)
        self.figure.add_artist(artist)
        if changing:
            self.changing.append(artist)
        return artist

    def png(self, part: Rect | None = None) -> bytes:
        """Of all of it, or of a `part` from its top left corner."""
        import imageio.v3 as iio  # films do without it

        self._agg.draw()
        pixels, dpi = np.asarray(self._agg.buffer_rgba())[..., :3], self.figure.dpi
        if part:
            pixels = pixels[: round(part.bottom * self.zoom), : round(part.right * self.zoom)]
        return iio.imwrite("<bytes>", pixels, extension=".png", plugin="pillow", dpi=(dpi, dpi))

    def ink(self, colour: str | None) -> str:
        """Note a colour as used; None is the colour of secondary text."""
        colour = colour or self.theme.muted
        self.inks.add(colour)
        return colour

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = SMALL,
        colour: str | None = None,
        align: Align = "left",
        *,
        bold: bool = False,
        mono: bool = False,
        width: float | None = None,
        changing: bool = False,
    ) -> Text:
        """One line, as typed, centred on the height `y` and cut to `width`. A changing text takes its
        fonts from the first `text`."""
        text = one_line(text) if width is None else self.fit([text], width, size, bold=bold)
        artist = (Label if changing else Text)(
            x,
            y + 0.36 * size,
            text,
            color=self.ink(colour),
            fontproperties=font(text, size, bold=bold, mono=mono),
            horizontalalignment=align,
            parse_math=False,
            usetex=False,
        )
        return self.add(artist, changing=changing)

    def measure(self, text: str, size: float = SMALL, *, bold: bool = False, mono: bool = False) -> float:
        text = one_line(text)
        properties = font(text, size, bold=bold, mono=mono)
        return float(self._ruler.get_text_width_height_descent(text, properties, False)[0]) / self.zoom

    def advance(self, text: str, size: float, *, mono: bool = False) -> float:
        """Like `measure`, but with the spaces at its ends."""
        return advance(self._ruler, text, font(text, size, mono=mono)) / self.zoom if text else 0.0

    def fit(self, wordings: Iterable[str], width: float, size: float = SMALL, *, bold: bool = False) -> str:
        """The first wording that fits, or else the last one cut short with an ellipsis."""
        text, needed = "", 0.0
        for text in map(one_line, wordings):
            if (needed := self.measure(text[:400], size, bold=bold)) <= width:
                return text
        if not text:
            return text
        text = text[: int(min(len(text), 400) * width / needed) + 2]
        while text and self.measure(text + "…", size, bold=bold) > width:
            text = text[:-1]
        # Half a number would be a wrong one.
        return re.sub(r"\s+[−\d.,]*$", "", text) + "…"

    def line(
        self,
        xs: ArrayLike,
        ys: ArrayLike,
        colour: str | None = None,
        width: float = 1,
        *,
        changing: bool = False,
        **style: Any,
    ) -> Line2D:
        style = {"solid_capstyle": "butt"} | style
        return self.add(
            Line2D(xs, ys, color=colour or self.theme.faint, lw=width, **style), changing=changing
        )

    def marks(
        self, xs: ArrayLike, ys: ArrayLike, colour: str | None, size: float, marker: str = "o", **style: Any
    ) -> Line2D:
        style.setdefault("markeredgewidth", 0)
        return self.line(xs, ys, self.ink(colour), linestyle="none", marker=marker, markersize=size, **style)

    def box(
        self, rect: Rect, fill: str = "none", outline: str = "none", *, changing: bool = False
    ) -> Rectangle:
        patch = Rectangle((rect.left, rect.top), rect.width, rect.height, facecolor=fill, edgecolor=outline)
        return self.add(patch, changing=changing)


def one_line(text: str) -> str:
    """Line breaks would overlap other text, and control characters are illegal in SVG."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def short_name(canvas: Canvas, name: str, width: float) -> str:
    """A layer's name, losing its front first, as the end says the most."""
    parts = name.split(".")
    tails = [".".join(parts[n:]) for n in range(1, len(parts))]
    if parts[-1].isdigit() and not any(canvas.measure(f"…{tail}") <= width for tail in tails[:-1]):
        tails = [name[-n:] for n in range(min(len(name) - 1, 40), 0, -1)]  # a bare number would say nothing
    return canvas.fit([name, *(f"…{tail}" for tail in tails)], width)
