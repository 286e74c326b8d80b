"""The words around a panel: its title and changing figures above, and its small print beneath."""

from collections.abc import Sequence

import numpy as np
from matplotlib.text import Text

from netviz.analysis.curves import Curve
from netviz.arrays import Array, latest
from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.wording.curves import sample_note
from netviz.words import tr

ROW, SPACE = 22, 13
SMALL_PRINT = 18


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


class SmallPrint:
    """A chart's small print. It takes room only if some figure needs it at some time of the film."""

    def __init__(self, curves: Sequence[Curve], ticks: Array) -> None:
        """`ticks` are all the steps that the film's counter may show."""
        self._curves, self._sample = curves, sample_note(curves)
        self._dated = [c for c in curves if not np.isin(ticks[ticks >= c.steps[0]], c.steps).all()]
        self.height = SMALL_PRINT if self._sample or self._dated else 0

    def build(self, canvas: Canvas, rect: Rect) -> None:
        self._canvas, self._width = canvas, rect.width
        self._label = canvas.text(rect.right, rect.bottom - 8, "", align="right", changing=True)
        self._texts: dict[tuple[str, ...], str] = {}

    def show(self, t: float) -> None:
        when, brief = self._when(t)
        parts = ((self._sample, when), (self._sample, brief), (self._sample and tr("sampled"), brief))
        wordings = tuple(" · ".join(filter(None, pair)) for pair in parts)
        if wordings not in self._texts:
            self._texts[wordings] = self._canvas.fit(wordings, self._width)
        self._label.set_text(self._texts[wordings])

    def _are_held_out(self, chosen: list[bool]) -> bool:
        """Whether these are the held-out curves, beside others."""
        return not all(chosen) and chosen == [curve.held_out for curve in self._curves]

    def _when(self, t: float) -> tuple[str, str]:
        """In full, and in brief."""

        def step(curve: Curve) -> str:
            point = latest(curve.steps, t)
            return f"{curve.steps[point]:,}" if point >= 0 else "–"

        steps = set(map(step, self._dated))
        if steps <= {"–"}:
            return "", ""
        brief = tr("at step {step}", step=min(steps))
        if len(steps) == 1 and self._are_held_out([id(c) in map(id, self._dated) for c in self._curves]):
            named = self._are_held_out([bool(curve.sample) for curve in self._curves])
            return brief if named else tr("held-out: at step {step}", step=min(steps)), brief
        if len(set(map(step, self._curves))) > 1:
            brief = tr("at steps {steps}", steps=" | ".join(map(step, self._curves)))
        return brief, brief


type Key = list[tuple[str, str | None]]
"""Texts and their colours."""


def key_beneath(canvas: Canvas, rect: Rect, key: Key) -> Rect:
    """Returns the room above it."""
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
