"""A page of formulas and matrices, written from the top down and uncovered bit by bit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netviz.arrays import Array
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import NORMAL, SMALL, Align, Canvas
from netviz.drawing.explain.formula import Formula, Piece
from netviz.drawing.geometry import Rect
from netviz.drawing.scale import colours, levels
from netviz.drawing.theme import mix
from netviz.wording.numbers import cells, factor, number

GUTTER, NARROWEST_CELL = 88, 60
WORDS = 220
"""The height of all that is not a matrix, on the fullest page."""

Term = tuple[str, float, float]
"""A product in symbols, and its two numbers."""
Bias = tuple[str, float] | None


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
        return len(self.shown) + self.partial


def among(matrix: Array, rows: Units, columns: Units) -> Array:
    return np.asarray(matrix[np.ix_(rows.shown, columns.shown)])


class _Patch(Sprite):
    """A part of a page that is uncovered at once."""

    def set_animated(self, b: bool) -> None:
        """The parts take their fast paths too: hundreds of numbers are quick only from cached digits."""
        super().set_animated(b)
        for part in self.parts:
            part.set_animated(b)


class Page:
    """A page of an explanation. Each method writes at the height `y` and moves it down."""

    def __init__(self, canvas: Canvas, rect: Rect, slots: int = 1) -> None:
        self.canvas, self.rect, self.theme = canvas, rect, canvas.theme
        self.y = rect.top
        self.cell = min(88, (rect.width - GUTTER) / slots)
        self.pitch = min(38, (rect.height - WORDS) / (max(slots, 4) + 6))
        self.air = 0.42 * self.pitch
        self.size = float(np.clip(min(self.cell / 4.3, self.pitch / 1.6), SMALL, 19))
        self.left = rect.left + GUTTER
        self._patches: list[tuple[Sprite, float, float]] = []
        self._first, self._top = len(canvas.figure.artists), self.y

    def reveal(self, start: float = 0, stop: float = 0) -> None:
        """What was written since the last call is uncovered from the left between these times."""
        canvas = self.canvas
        parts = canvas.figure.artists[self._first :]
        taken = set(parts)
        canvas.changing[:] = [artist for artist in canvas.changing if artist not in taken]
        area = Rect(self.rect.left - 4, self._top - 6, self.rect.right + 8, self.y + 6)
        self._patches.append((canvas.add(_Patch(parts, area), changing=True), start, stop))
        self._first, self._top = len(canvas.figure.artists), self.y

    def show(self, progress: float | None) -> None:
        """From 0 to 1, or None to hide the page."""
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

    def heading(self, text: str, size: float = 22, colour: str | None = None) -> None:
        colour = colour or self.theme.text
        self.text(self.rect.left, self.y + 0.6 * size, text, size, colour, bold=True, width=self.rect.width)
        self.y += 1.55 * size

    def note(self, text: str, colour: str | None = None) -> None:
        """A sentence, wrapped."""
        lines = [""]
        for word in text.split():
            if lines[-1] and self.canvas.measure(f"{lines[-1]} {word}", NORMAL) > self.rect.width:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".strip()
        for line in lines:
            self.text(self.rect.left, self.y + 11, line, NORMAL, colour, width=self.rect.width)
            self.y += 23

    def formula(self, *pieces: Piece, size: float = 22, indent: float = 0) -> None:
        """One line of maths, set smaller if it would not fit."""
        formula = Formula(self.canvas, pieces, size)
        if size > SMALL and formula.width > self.rect.width - indent:
            return self.formula(*pieces, size=size - 1, indent=indent)
        formula.write(self.rect.left + indent, self.y + 0.85 * size)
        self.y += 1.75 * size
        return None

    def worked_sum(
        self, name: str, terms: Sequence[Term], count: int, total: float, bias: Bias = None
    ) -> None:
        """A sum of `count` products, written out by the two largest of `terms`."""
        largest = sorted(terms, key=lambda term: -abs(term[1] * term[2]))[:2]
        written = [(term[0], f"{factor(term[1])} × {factor(term[2])}") for term in terms if term in largest]
        written += [("⋯", "⋯")] * (count > 2) + ([(bias[0], factor(bias[1]))] if bias else [])
        symbols, numbers = (" + ".join(line) for line in zip(*written, strict=True))
        self.y += self.air
        self.formula(f"{name} = {symbols}", size=18)
        self.formula(
            f" = {numbers} = {number(total)}", size=18, indent=Formula(self.canvas, [name], 18).width
        )

    def row(self, name: str, values: Array, units: Units, colour: str | None = None) -> None:
        """A matrix of one row, from all the units' values."""
        self._grid(name, [cells(values.ravel()[units.shown])], units, colour or self.theme.text)

    def matrix(
        self, name: str, values: Array, rows: Units, columns: Units, limit: float, letters: str
    ) -> None:
        """With rows and columns numbered by two `letters`, and cells tinted like the diagram's lines."""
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
        texts = np.reshape(cells(values), values.shape).tolist() + [["⋮"] * width] * rows.partial
        self._grid(name, texts, columns, self.theme.text)

    def _grid(self, name: str, texts: list[list[str]], columns: Units, colour: str) -> None:
        top, bottom = self.y, self.y + len(texts) * self.pitch
        Formula(self.canvas, [(name, colour)], 18).write(self.rect.left, (top + bottom) / 2)
        for row, line in enumerate(texts):
            for place, text in enumerate(line + ["⋯"] * columns.partial):
                x, y = self.left + (place + 0.5) * self.cell, top + (row + 0.5) * self.pitch
                self.text(x, y, text, self.size, colour, "center")
        for x, lip in ((self.left - 2, 6), (self.left + columns.slots * self.cell + 2, -6)):
            ys = [top - 1, top - 1, bottom + 1, bottom + 1]
            self.canvas.line([x + lip, x, x, x + lip], ys, self.theme.muted, 1.4)
        self.y = bottom + self.air
