"""A panel's title, and the changing figures beside it."""

from collections.abc import Sequence

from matplotlib.text import Text

from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.geometry import Rect

ROW, SPACE = 22, 13


def heading(
    canvas: Canvas, rect: Rect, title: str, readouts: Sequence[tuple[str, str]]
) -> tuple[list[Text], Rect]:
    """Each readout is (its widest text, its colour). Returns their labels and the room left beneath."""
    title = canvas.fit([title], rect.width, HEADING, bold=True)
    canvas.text(rect.left, rect.top + 10, title, HEADING, canvas.theme.text, bold=True)
    widths = [canvas.measure(text, NORMAL) + SPACE for text, _ in readouts]
    beside = rect.width - canvas.measure(title, HEADING, bold=True)
    # All beside the title, or else in even columns beneath it.
    across = len(readouts)
    row = int(sum(widths) > beside)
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
    rows = 1 + (row + (len(readouts) - 1) // across if readouts else 0)
    return labels, rect.inset(top=rows * ROW + 12)
