"""Setting a line of maths with stacked scripts, in sizes that the back row can read.

matplotlib's mathtext has one colour to a formula, and shrinks scripts below the smallest size allowed.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from netviz.drawing.canvas import SMALL, Canvas
from netviz.wording.numbers import lowered, raised

type Piece = str | tuple[str, str]
"""Maths such as `w^{1}_{2,3}`, alone or with its colour. Users' text never goes in one."""

_PARTS = re.compile(r"( *)([^_^]*)(?:\^\{(.*?)\})?(?:_\{(.*?)\})?")


class _Letters(NamedTuple):
    """A run of text at its place in a formula."""

    x: float
    y: float
    text: str
    size: float
    colour: str


class Formula:
    """A line of maths, measured and ready to be written."""

    def __init__(self, canvas: Canvas, pieces: Sequence[Piece], size: float = 20) -> None:
        self._canvas = canvas
        self._letters: list[_Letters] = []
        x, small = 0.0, max(SMALL, 0.7 * size)
        for piece in pieces:
            markup, colour = (piece, canvas.theme.text) if isinstance(piece, str) else piece
            for space, base, above, below in _PARTS.findall(markup):
                x += canvas.advance(space, size)
                self._letters.append(_Letters(x, 0, base.rstrip(), size, colour))
                x += canvas.advance(base, size)
                self._letters.append(_Letters(x, -0.52 * canvas.sized(small), above, small, colour))
                self._letters.append(_Letters(x, 0.52 * canvas.sized(small), below, small, colour))
                x += max(canvas.advance(above, small), canvas.advance(below, small))
        self.width = x

    def write(self, x: float, y: float) -> float:
        """Write it from `x`, centred on the height `y`. Returns where it ends."""
        for right, down, text, size, colour in self._letters:
            if text:
                self._canvas.text(x + right, y + down, text, size, colour, changing=True)
        return x + self.width


def plain(pieces: Sequence[Piece]) -> str:
    """A formula as ordinary text, with Unicode's small letters for the scripts."""
    markup = "".join(piece if isinstance(piece, str) else piece[0] for piece in pieces)
    parts = _PARTS.findall(re.sub(" {2,}", ",  ", markup))
    return "".join(
        space + base + raised(above) + lowered(below) for space, base, above, below in parts
    ).strip()


def fraction_rise(canvas: Canvas) -> float:
    return max(18, canvas.sized(24))


def fraction(canvas: Canvas, x: float, y: float, over: str, under: str, colour: str) -> float:
    """Write a fraction from `x`, with its bar at the height `y`. Returns where it ends."""
    parts = [Formula(canvas, [(text, colour)], 24) for text in (over, under)]
    width = max(part.width for part in parts) + 8
    rise = fraction_rise(canvas)
    for part, down in zip(parts, (-rise, rise), strict=True):
        part.write(x + (width - part.width) / 2, y + down)
    canvas.line([x, x + width], [y, y], colour, 1.5)
    return x + width
