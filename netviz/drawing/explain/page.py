"""A page of formulas and matrices, written from the top down and uncovered bit by bit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import NORMAL, SMALL, Align, Canvas, wrapped
from netviz.drawing.explain.formula import Formula, Piece, plain
from netviz.drawing.geometry import Rect
from netviz.drawing.scale import colours, levels
from netviz.drawing.theme import mix
from netviz.wording.numbers import cells, factor, number

GUTTER, NARROWEST_CELL, ROOMY = 88, 60, 350
WORDS = 220
"""The height of all that is not a matrix, on the fullest page."""
OTHER_ROWS, LINE = 5.3, 32
"""The rows that vectors and gaps add to a matrix, and the height of a formula on a compact page."""
TIGHTEST_CELL, TIGHTEST_ROW, EASY_ROW = 56, 16, 18.5

type Term = tuple[str, float, float]
"""A product in symbols, and its two numbers."""
type Bias = tuple[str, float] | None


@dataclass(frozen=True)
class Units:
    """The units of a column that there is room for."""

    shown: Array
    total: int

    @property
    def partial(self) -> bool:
        return len(self.shown) < self.total

    @property
    def slots(self) -> int:
        return len(self.shown) + (1 if self.partial else 0)


def among(matrix: Array, rows: Units, columns: Units) -> Array:
    return np.asarray(matrix[np.ix_(rows.shown, columns.shown)])


def with_ellipses(texts: list[list[str]], rows: Units, columns: Units) -> list[list[str]]:
    """A matrix's texts, with marks for the rows and columns that are left out."""
    if rows.partial:
        texts = [*texts, ["⋮"] * len(texts[0])]
    return [[*line, "⋯"] for line in texts] if columns.partial else texts


def most_slots(canvas: Canvas, rect: Rect) -> int:
    """The side of the largest matrix that a compact page holds, if it has nothing that it can do without."""
    rows = (rect.height - _least_words(canvas)) / TIGHTEST_ROW - OTHER_ROWS
    return int(min(rows, (rect.width - GUTTER) / TIGHTEST_CELL))


def _least_words(canvas: Canvas) -> float:
    """The height of a formula and a matrix's labels, and of the heading unless a slide has that."""
    return 52 if canvas.framed else 88


class _Patch(Sprite):
    """A part of a page that is uncovered at once."""

    def set_animated(self, b: bool) -> None:
        """Let the parts take their fast paths too: hundreds of numbers are quick only from cached digits."""
        super().set_animated(b)
        for part in self.parts:
            part.set_animated(b)


class Page:
    """A page of an explanation. Each method writes at the height `y` and moves it down."""

    def __init__(self, canvas: Canvas, rect: Rect, slots: int = 1, *, is_headed: bool = True) -> None:
        """Begin an empty page. Unless it `is_headed`, it goes on a slide, whose title is its heading."""
        self._is_headed = is_headed
        self.canvas, self.rect, self.theme = canvas, rect, canvas.theme
        self.y = rect.top
        self.cell = min(88, (rect.width - GUTTER) / slots)
        rows = max(slots, 3) + OTHER_ROWS
        spare = rect.height - EASY_ROW * rows
        self.roomy = rect.height >= ROOMY and (spare >= 190 or not canvas.compact)
        """Otherwise asides are left to the speaker, and a worked sum gets one line at most."""
        self.ease = float(np.clip((rect.height - 260) / 400, 0.1, 1)) if canvas.compact else 1
        """The share of the usual gaps that there is room for."""
        if canvas.compact:
            least = _least_words(canvas)
            words = least
            if self.roomy:
                words = 190
            elif spare >= least + LINE:
                words = least + LINE
            self.pitch = min(34, (rect.height - words) / rows)
        else:
            self.pitch = min(38, (rect.height - WORDS) / (max(slots, 4) + 6))
        self.air = (0.26 if canvas.compact else 0.42) * self.pitch
        self.size = float(np.clip(min(self.cell / 4.3, self.pitch / 1.6), SMALL, 19))
        self.title = ""
        self.script: list[str] = []
        """What a speaker might say to it: its sentences and formulas as plain text."""
        self.left = rect.left + GUTTER
        self._patches: list[tuple[Sprite, float, float]] = []
        self._first, self._top = len(canvas.figure.artists), self.y

    def begin(self, title: str) -> None:
        self.title = title
        if self._is_headed:
            self.heading(title)
        self.script.clear()

    def reveal(self, start: float = 0, stop: float = 0) -> None:
        """Have what was written since the last call uncovered from the left between these times."""
        canvas = self.canvas
        parts = canvas.figure.artists[self._first :]
        taken = set(parts)
        canvas.changing[:] = [artist for artist in canvas.changing if artist not in taken]
        area = Rect(self.rect.left - 4, self._top - 6, self.rect.right + 8, self.y + 6)
        self._patches.append((canvas.add(_Patch(parts, area), changing=True), start, stop))
        self._first, self._top = len(canvas.figure.artists), self.y

    def show(self, progress: float | None) -> None:
        """Show the page as it is at this progress, from 0 to 1. None hides it."""
        for sprite, start, stop in self._patches:
            sprite.set_visible(progress is not None and progress >= start)
            share = 1 if progress is None or progress >= stop else (progress - start) / (stop - start or 1)
            sprite.edge = sprite.rect.left + share * sprite.rect.width

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float,
        colour: str | None = None,
        align: Align = "left",
        *,
        bold: bool = False,
        width: float | None = None,
    ) -> None:
        self.canvas.text(x, y, text, size, colour, align, bold=bold, width=width, changing=True)

    def gap(self, height: float) -> None:
        self.y += height * self.ease

    def heading(self, text: str, size: float = 22, colour: str | None = None) -> None:
        colour = colour or self.theme.text
        height = self.canvas.sized(size)
        self.text(self.rect.left, self.y + 0.6 * height, text, size, colour, bold=True, width=self.rect.width)
        self.y += 1.55 * height
        self.script.append(text)

    def note(self, text: str, colour: str | None = None) -> None:
        """A sentence, wrapped."""
        size = SMALL if self.canvas.compact else NORMAL
        for line in wrapped(self.canvas, text, self.rect.width, size):
            self.text(self.rect.left, self.y + 11, line, size, colour, width=self.rect.width)
            self.y += 1.44 * size
        self.script.append(text.strip())

    def aside(self, text: str) -> None:
        """A note that the page can do without."""
        if self.roomy:
            self.note(text)
        else:
            self.script.append(text.strip())

    def formula(self, *pieces: Piece, size: float = 22, indent: float = 0, aside: bool = False) -> None:
        """One line of maths, set smaller if it would not fit."""
        formula = Formula(self.canvas, pieces, size)
        while size > SMALL and formula.width > self.rect.width - indent:
            size -= 1
            formula = Formula(self.canvas, pieces, size)
        self.script.append(plain(pieces))
        if (self.roomy and formula.width <= self.rect.width - indent + 4) or not aside:
            height = max(self.canvas.sized(size), 17 if self.canvas.compact else 0)
            formula.write(self.rect.left + indent, self.y + 0.85 * height)
            self.y += 1.75 * height

    def worked_sum(
        self, name: str, terms: Sequence[Term], count: int, total: float, bias: Bias = None
    ) -> None:
        """A sum of `count` products, written out by the largest of `terms`."""
        most = 2 if self.rect.width > 540 else 1
        largest = sorted(terms, key=lambda term: -abs(term[1] * term[2]))[:most]
        written = [(term[0], f"{factor(term[1])} × {factor(term[2])}") for term in terms if term in largest]
        if count > most:
            written.append(("⋯", "⋯"))
        if bias:
            written.append((bias[0], factor(bias[1])))
        symbols, numbers = (" + ".join(line) for line in zip(*written, strict=True))
        self.y += self.air if self.roomy else 0
        self.formula(f"{name} = {symbols}", size=18, aside=True)
        indent = Formula(self.canvas, [name], 18).width
        self.formula(f" = {numbers} = {number(total)}", size=18, indent=indent, aside=True)
        if not self.roomy:
            line = Formula(self.canvas, [f"{name} = {numbers} = {number(total)}"], 18)
            if self.y + LINE <= self.rect.bottom + self.air and line.width <= self.rect.width:
                line.write(self.rect.left, self.y + LINE / 2)
                self.y += LINE

    def row(self, name: str, values: Array, units: Units, colour: str | None = None) -> None:
        """A matrix of one row, from all the units' values."""
        texts = cells(values.ravel()[units.shown])
        self._grid(name, [[*texts, "⋯"] if units.partial else texts], colour or self.theme.text)

    def matrix(
        self, name: str, values: Array, rows: Units, columns: Units, limit: float, letters: str
    ) -> None:
        """Write a matrix, numbered by two `letters` and tinted like the diagram's lines."""
        values = among(values, rows, columns)
        self.text(self.left - 9, self.y + 8, letters[0], SMALL, align="right")
        for place, unit in enumerate(columns.shown):
            label = f"{letters[1]} = {unit + 1}" if place == 0 else str(unit + 1)
            self.text(self.left + (place + 0.5) * self.cell, self.y + 8, label, SMALL, align="center")
        self.y += 20
        for place, unit in enumerate(rows.shown):
            self.text(self.left - 9, self.y + (place + 0.5) * self.pitch, str(unit + 1), SMALL, align="right")
        height, width = values.shape
        area = Rect(self.left, self.y, self.left + width * self.cell, self.y + height * self.pitch)
        tints = self.canvas.add(Cells(area.inset(2, 1, 2, 1), values.shape, self.theme.background, gap=2))
        strength = 0.4 * np.minimum(np.abs(values) / limit, 1) ** 0.7
        tints.colours = mix(self.theme.background, colours(self.theme)[levels(values, limit)], strength)
        texts = np.reshape(cells(values), values.shape).tolist()
        self._grid(name, with_ellipses(texts, rows, columns), self.theme.text)

    def _grid(self, name: str, texts: list[list[str]], colour: str) -> None:
        area = Rect(
            self.left, self.y, self.left + len(texts[0]) * self.cell, self.y + len(texts) * self.pitch
        )
        Formula(self.canvas, [(name, colour)], 18).write(self.rect.left, area.y)
        self.bracketed(area, texts, colour)
        self.y = area.bottom + self.air

    def bracketed(self, area: Rect, texts: list[list[str]], colour: str) -> None:
        """A matrix that fills `area`."""
        for row, line in zip(area.rows([1] * len(texts)), texts, strict=True):
            for cell, text in zip(row.columns([1] * len(line)), line, strict=True):
                self.text(cell.x, cell.y, text, self.size, colour, "center")
        for x, lip in ((area.left - 2, 6), (area.right + 2, -6)):
            ys = [area.top - 1, area.top - 1, area.bottom + 1, area.bottom + 1]
            self.canvas.line([x + lip, x, x, x + lip], ys, self.theme.muted, 1.4)
