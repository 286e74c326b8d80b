"""The words around a panel: its title and changing figures above, and its key beneath."""

from collections.abc import Sequence
from math import ceil

from matplotlib.text import Text

from netviz.basics.arrays import Array
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import HEADING, NORMAL, SMALL, Canvas
from netviz.drawing.geometry import Rect

ROW, SPACE = 22, 13
NARROWEST_SCALE, WIDEST_SCALE = 135, 190


def heading(
    canvas: Canvas, rect: Rect, title: str, readouts: Sequence[tuple[str, str]]
) -> tuple[list[Text], Rect]:
    """Draw a panel's title, and a changing label for each readout.

    Each readout is (its widest text, its colour). Returns their labels and the room left beneath.
    """
    size = canvas.largest_size(title, rect.width, (HEADING, NORMAL, SMALL))
    canvas.text(rect.left, rect.top + 10, title, size, canvas.theme.text, bold=True, width=rect.width)
    widths = [canvas.measure(text, NORMAL) + SPACE for text, _ in readouts]
    beside = rect.width - canvas.measure(title[:200], size, bold=True)
    # All beside the title, or else in even columns beneath it.
    across = len(readouts)
    row = 1 if sum(widths) > beside else 0
    if row and sum(widths) > rect.width + SPACE:
        across = max(1, min(2, int((rect.width + SPACE) // max(widths))))
        widths = [max(widths)] * len(widths)
    labels = []
    for number, (text, colour) in enumerate(readouts):
        line, first = row + number // across, number - number % across
        x = rect.right - sum(widths[number + 1 : first + across])
        labels.append(
            canvas.text(x, rect.top + 10 + line * ROW, text, NORMAL, colour, "right", changing=True)
        )
    rows = row + ceil(len(readouts) / across) if readouts else 1
    return labels, rect.inset(top=rows * ROW + 12)


def heading_with_scale(canvas: Canvas, rect: Rect, title: str) -> tuple[Rect, Rect]:
    """Draw a title. Returns the room for a colour scale, beside it or else at the foot, and the rest."""
    _, body = heading(canvas, rect, title, [])
    spare = rect.width - canvas.measure(title, HEADING, bold=True) - 2 * SPACE
    if spare >= NARROWEST_SCALE:
        return Rect(rect.right - min(spare, WIDEST_SCALE), rect.top, rect.right, rect.top + 20), body
    return Rect(rect.right - WIDEST_SCALE, rect.bottom - 20, rect.right, rect.bottom), body.inset(bottom=ROW)


def draw_scale(canvas: Canvas, rect: Rect, colours: Array, low: str, high: str) -> None:
    """A bar of (shades, 4) colours between the values at its ends."""
    bar = rect.inset(canvas.measure(low) + 7, 4, canvas.measure(high) + 7, 4)
    canvas.add(Cells(bar, (1, len(colours)), canvas.theme.background)).colours = colours[None]
    canvas.text(rect.left, rect.y, low)
    canvas.text(rect.right, rect.y, high, align="right")


type Key = list[tuple[str, str | None]]
"""Texts and their colours."""


def key_beneath(canvas: Canvas, rect: Rect, key: Key) -> Rect:
    """Draw a key along the bottom. Returns the room above it."""
    x, row, places = 0.0, 0, []
    for text, _ in key:
        width = min(canvas.measure(text), rect.width / 2)
        if x + width > rect.width:
            x, row = 0, row + 1
        places.append((x, row))
        x += width + 12
    top = rect.bottom - 18 * (row + 1)
    for (text, ink), (x, row) in zip(key, places, strict=True):
        canvas.text(rect.left + x, top + 18 * row + 11, text, colour=ink, width=rect.width / 2)
    return rect.inset(bottom=rect.bottom - top)
