"""The probabilities of an example's classes, as bars."""

import numpy as np

from netviz.analysis.inside.journey import Journey
from netviz.basics.arrays import Array
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import NORMAL, SMALL, Canvas
from netviz.drawing.geometry import Rect, centred
from netviz.drawing.theme import rgba

LARGEST_PITCH = 64


class ChanceBars:
    """A bar for each class. That of the example's own class has a bold name and a colour of its own."""

    def __init__(self, canvas: Canvas, rect: Rect, journey: Journey, classes: Array) -> None:
        theme, probe = canvas.theme, journey.record.probe
        assert journey.chances is not None
        self._chances = journey.chances[:, classes]
        pitch = min(rect.height / len(classes), LARGEST_PITCH)
        self.ys = centred(rect.y, len(classes), pitch)
        size = NORMAL if pitch > 22 else SMALL
        names = [probe.info.output_names[n] if probe.info.output_names else str(n) for n in classes]
        wanted = np.zeros(len(classes), bool)
        if probe.targets is not None:
            target = probe.targets[journey.row]
            wanted = classes == target if probe.info.kind == "classes" else target[classes] == 1

        widest = max(canvas.measure(name, size, bold=True) for name in names)
        is_above = widest > 0.25 * rect.width and pitch > 36  # a long name stands over its bar
        room = rect.width if is_above else min(widest + 1, 0.45 * rect.width)
        left, right = rect.left + (0 if is_above else room + 8), rect.right - canvas.measure("100%") - 6
        thickness, drop = (12, 10) if is_above else (min(0.55 * pitch, 26), 0)
        for name, y, is_wanted in zip(names, self.ys, wanted, strict=True):
            colour = theme.text if is_wanted else None
            canvas.text(rect.left, y - drop, name, size, colour, bold=bool(is_wanted), width=room)
        area = Rect(
            left, self.ys[0] + drop - thickness / 2, max(right, left + 4), self.ys[-1] + drop + thickness / 2
        )
        self._lengths = np.linspace(0, 1, 2 * int(area.width) + 1)[1::2]
        shape = len(classes), len(self._lengths)
        self._bars = canvas.add(
            Cells(area, shape, theme.background, pitch - thickness, (1, shape[1])), changing=True
        )
        inks = [theme.series[2] if is_wanted else theme.accuracy for is_wanted in wanted]
        self._inks = np.array([rgba(canvas.ink(ink)) for ink in inks])[:, None]
        self._empty = rgba(canvas.ink(theme.faint))
        self._figures = [
            canvas.text(rect.right, y + drop, "", colour=theme.text, align="right", changing=True)
            for y in self.ys
        ]

    def paint(self, moment: int) -> None:
        chances = self._chances[moment]
        self._bars.colours = np.where((self._lengths < chances[:, None])[..., None], self._inks, self._empty)
        for figure, chance in zip(self._figures, chances.tolist(), strict=True):
            figure.set_text(_percent(chance))


def _percent(chance: float) -> str:
    if np.isnan(chance):
        return "NaN"
    return f"{chance:.0%}" if chance >= 0.005 else ""
