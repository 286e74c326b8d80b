"""A Figure to draw on in the pixels of a 1280×720 slide, whatever its real size."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from math import sqrt
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from netviz.basics.arrays import Array
from netviz.drawing.artists.label import Label
from netviz.drawing.artists.marks import Marks
from netviz.drawing.fonts import OWN_FAMILIES, FilmRenderer, advance, font, ink_width, require_chinese
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import choose_theme
from netviz.options import PAPER_DPI, SLIDE_AREA, Options

Align = Literal["left", "center", "right"]

SMALL, NORMAL, HEADING, TITLE = 14, 16, 18, 30
"""Text sizes. Nothing is smaller than SMALL, so that the back row can read it."""
LARGE = 22
"""What SMALL becomes in large text. Everything else grows with it, so the page holds less."""
ON_PAPER = 7
"""What it becomes in a figure for a paper, in points. Journals ask for no less."""


def own_settings() -> AbstractContextManager[None]:
    """The context in which to build and draw scenes, where the user's rcParams neither matter nor change."""
    settings: dict[Any, Any] = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    return matplotlib.rc_context(settings | {"svg.fonttype": "none", "pdf.fonttype": 42})


class NotebookFigure(Figure):
    """A Figure that shows itself in a notebook."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, bytes]:
        """The figure as a PNG. A notebook shows a plain Figure only if pyplot is in use and it has Axes."""
        file = BytesIO()
        with own_settings():
            self.savefig(file, format="png")
        return {"image/png": file.getvalue()}


class Canvas:
    """A Figure in slide pixels. Other shapes than 16:9 have the same area.

    For large text, and where it fills only part of a slide, the units are larger and `rect` is smaller.
    """

    def __init__(self, options: Options) -> None:
        self.size = size = options.size
        self.theme = theme = choose_theme(options)
        self.points = (LARGE / SMALL if options.text == "large" else 1) / sqrt(options.slide_share)
        """matplotlib's points in one unit."""
        dpi = 72 * sqrt(size[0] * size[1] / SLIDE_AREA)
        if options.on_paper:
            self.points = self.points * ON_PAPER / SMALL
            dpi = PAPER_DPI
        self.on_paper = options.on_paper
        self.zoom = self.points * dpi / 72
        """Pixels in one unit."""
        self.rect = Rect(0, 0, size[0] / self.zoom, size[1] / self.zoom)
        self.compact = options.compact
        """It saves on margins and headings."""
        self.framed = options.framed
        """It goes under a slide's own title."""
        if options.lang == "zh":
            require_chinese()
        # A changing text takes its fonts from its first words, which may be none.
        self._script = "字" if options.lang == "zh" else ""
        # The crumb keeps rounding from losing a row of pixels.
        inches = ((size[0] + 1e-9) / dpi, (size[1] + 1e-9) / dpi)
        self.figure = NotebookFigure(inches, dpi=dpi, facecolor=theme.background)
        self._agg = FigureCanvasAgg(self.figure)
        flip = Affine2D().scale(1 / self.rect.width, -1 / self.rect.height).translate(0, 1)
        self.transform = flip + self.figure.transFigure
        self.changing: list[Artist] = []
        """What the frame loop draws anew, in order, over everything else."""
        self.foreseers: list[Callable[[list[float]], None]] = []
        """Told the times of the next few frames, for work that is quicker in bulk."""
        self.inks = {theme.text, theme.muted}
        """The flat colours in use, from which a GIF's palette is built."""
        self.ramps: dict[str, Array] = {}
        """The colour scales in use, for the same."""
        self.free_areas: list[Rect] = []
        """Where any colour may turn up, as in a photograph."""
        self.notes: list[tuple[str, ...]] = []
        """What the panels have for the small print."""
        self._families: set[str] = set()
        self._dpi = dpi

    @property
    def page(self) -> Rect:
        """What lies within the margins."""
        if self.on_paper:
            return self.rect.inset(4, 6, 20, 4)
        if self.framed:
            return self.rect.inset(14, 4, 20, 4)
        return self.rect.inset(24, 10, 24, 8) if self.compact else self.rect.inset(44, 20, 44, 14)

    def note(self, *wordings: str) -> None:
        """Add to the small print, in ever briefer wordings. If the last is empty, it may be left out."""
        if wordings[0]:
            self.notes.append(wordings)

    def sized(self, size: float) -> float:
        """The units that text of this size takes. On a compact page, large text is not much above small."""
        if not self.compact:
            return size
        shorter_side = min(self.rect.width, self.rect.height)
        share = min(1, max(0.45, (shorter_side - 280) / 440))
        return SMALL + share * (size - SMALL)

    def font(self, text: str, size: float, bold: bool = False, mono: bool = False) -> FontProperties:
        found = font(text + self._script, self.sized(size) * self.points, bold=bold, mono=mono)
        self._families.update(found.get_family())
        return found

    def add[A: Artist](self, artist: A, *, changing: bool = False) -> A:
        artist.set_transform(self.transform)
        artist.set_zorder(2 if changing else 1)
        self.figure.add_artist(artist)
        if changing:
            self.changing.append(artist)
        return artist

    def renderer(self) -> RendererAgg:
        """A clear screen for a film."""
        return FilmRenderer(*self.size, self._dpi)

    def png(self) -> bytes:
        import imageio.v3 as iio  # films do without it

        self._agg.draw()
        pixels = np.asarray(self._agg.buffer_rgba())[..., :3]
        dpi = self.figure.dpi
        return iio.imwrite("<bytes>", pixels, extension=".png", plugin="pillow", dpi=(dpi, dpi))

    @contextmanager
    def pdf(self, path: Path) -> Iterator[Callable[[], None]]:
        """Open a PDF, and yield a function that adds the picture, as it is then, as a page."""
        from matplotlib.backends.backend_pdf import PdfPages

        # matplotlib embeds any font as TrueType, and viewers refuse those that are not, such as Noto's.
        kind = 42 if self._families <= OWN_FAMILIES else 3
        with matplotlib.rc_context({"pdf.fonttype": kind}), PdfPages(path) as pages:
            yield lambda: pages.savefig(self.figure)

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
        """Add one line of text, as typed, centred on the height `y` and cut to `width`.

        A changing text takes its fonts from the first `text`.
        """
        text = one_line(text) if width is None else self.fit([text], width, size, bold=bold)
        artist = (Label if changing else Text)(
            x,
            y + 0.36 * self.sized(size),
            text,
            color=self.ink(colour),
            fontproperties=self.font(text, size, bold, mono),
            horizontalalignment=align,
            parse_math=False,
            usetex=False,
        )
        return self.add(artist, changing=changing)

    def measure(self, text: str, size: float = SMALL, *, bold: bool = False, mono: bool = False) -> float:
        text = one_line(text)
        return ink_width(text, self.font(text, size, bold, mono), self._dpi) / self.zoom

    def advance(self, text: str, size: float, *, mono: bool = False) -> float:
        """The width of a text with the spaces at its ends, which `measure` leaves out."""
        return advance(text, self.font(text, size, mono=mono), self._dpi) / self.zoom if text else 0.0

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

    def largest_size(self, title: str, width: float, sizes: Sequence[float]) -> float:
        """The first of the sizes at which a bold title fits, or else the last."""
        return next(
            (size for size in sizes if self.measure(title[:200], size, bold=True) <= width), sizes[-1]
        )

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
        kind = Marks if changing and style.get("linestyle") == "none" else Line2D
        line = kind(xs, ys, color=colour or self.theme.faint, lw=width * self.points, **style)
        line.set_markersize(line.get_markersize() * self.points)
        line.set_markeredgewidth(line.get_markeredgewidth() * self.points)
        return self.add(line, changing=changing)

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
    """The text with spaces for line breaks, which overlap other text, and for what is illegal in SVG."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def wrapped(canvas: Canvas, text: str, width: float, size: float) -> list[str]:
    """Lines that break at spaces, and between Chinese characters but not before their punctuation."""
    lines = [""]
    for word in re.findall(r"\s*(?:[\u3400-\u9fff]|[^\s\u3400-\u9fff，。；：、）]+)[，。；：、）]*", text):
        if lines[-1] and canvas.measure(lines[-1] + word, size) > width:
            lines.append("")
        lines[-1] = (lines[-1] + word).lstrip()
    return lines


def short_name(canvas: Canvas, name: str, width: float) -> str:
    """A layer's name, losing whole words from its front, as the end says the most."""
    tails = [name[found.end() :] for found in re.finditer(r"[._ ]+(?=[^._ ])", name)]
    numbers = re.findall(r"(?<=[^\W\d_])\d\w*$", name)  # the 3a of inception3a
    return canvas.fit([name, *tails, *numbers], width)
