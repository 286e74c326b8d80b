"""Curves over the steps, faint where the film has not reached them yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from matplotlib.artist import Artist

from netviz.analysis.curves import Chart, Curve
from netviz.analysis.timeline import Clock, step_name
from netviz.arrays import Array, latest, spread
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.curves import coloured_curves, reading, thinned, value_axis
from netviz.drawing.panels.heading import heading
from netviz.drawing.panels.small_print import SmallPrint
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot
from netviz.runfile.run import Run

SPARSE = 16
"""So few points are each marked, or the line between them would pass for a measurement."""


@dataclass(frozen=True)
class TimeAxis:
    """The horizontal axis that all charts of a picture share."""

    ticks: Array
    """The steps that figures may be shown for, in order."""
    steps_per_epoch: float | None
    name: str

    @classmethod
    def of(cls, runs: Sequence[Run], clock: Clock, *, epochs: bool = True) -> "TimeAxis":
        lengths = {run.header.steps_per_epoch for run in runs}
        length = lengths.pop() if epochs and len(lengths) == 1 else None
        return cls(clock.ticks, length, "epoch" if length else step_name(runs))

    @property
    def first(self) -> int:
        return int(self.ticks[0])

    @property
    def last(self) -> int:
        return int(self.ticks[-1])


class ChartPanel:
    def __init__(
        self,
        canvas: Canvas,
        rect: Rect,
        chart: Chart,
        span: TimeAxis,
        marks: Sequence[int] = (),
        *,
        runs: int = 1,
    ) -> None:
        """`marks` are steps to point out. With several `runs`, colour tells the run and dashes the split."""
        theme = canvas.theme
        self._chart = chart
        self._curves, colours = coloured_curves(theme, chart, runs)
        self._unit, self._last = span.steps_per_epoch or 1, span.last
        if runs > 1:
            self._curves = [replace(c, label=c.label.rpartition(" ")[0] or c.label) for c in self._curves]
            if len({curve.held_out for curve in self._curves}) == 1:
                self._curves = [replace(curve, label="") for curve in self._curves]

        widest = [max((self._text(c, n) for n in spread(len(c.values), 50)), key=len) for c in self._curves]
        self._readouts, body = heading(canvas, rect, chart.title, list(zip(widest, colours, strict=True)))
        self._small_print = SmallPrint(self._curves, span.ticks)
        if self._small_print.height:
            self._small_print.build(canvas, rect)
            body = body.inset(bottom=self._small_print.height)
        up = value_axis(chart, self._curves)
        across = Axis(
            span.first / self._unit, max(span.last, span.first + 1) / self._unit, whole=self._unit == 1
        )
        self._plot = plot = Plot(body.inset(GUTTER, 0, 0, FOOT), across, up)
        plot.draw(canvas)
        canvas.text(rect.left, plot.rect.bottom + 15, span.name)
        if any(curve.smooth is not None for curve in self._curves):
            self._note(canvas, "smoothed")

        reached: list[Artist] = []
        for curve, colour in zip(self._curves, colours, strict=True):
            reached += self._trace(
                canvas, curve, colour, dashed=runs > 1 and curve.held_out and bool(curve.label)
            )
        if marks:
            xs = self._x(np.array(marks))
            reached.append(canvas.marks(xs, np.full(len(xs), plot.rect.top - 7), theme.text, 6, "v"))
        self._reached = canvas.add(Sprite(reached, plot.rect.inset(-8, -12, -8, -8)), changing=True)
        self._heads = [canvas.marks([], [], colour, 10, changing=True) for colour in colours]

    def show(self, t: float) -> None:
        # The marks are wider than the curves, so at the end the edge moves on to uncover them.
        self._reached.edge = float(self._x(t)) + (1 if t < self._last else 8)
        if self._small_print.height:
            self._small_print.show(t)
        for curve, readout, head in zip(self._curves, self._readouts, self._heads, strict=True):
            point = latest(curve.steps, t)
            readout.set_text(self._text(curve, point))
            head.set_visible(point >= 0)
            head.set_data([self._x(curve.steps[point])], [self._plot.y(curve.line[point])])

    def point_at(self, canvas: Canvas, step: int) -> None:
        """Mark a moment that is shown elsewhere in the picture."""
        x, rect = float(self._x(step)), self._plot.rect
        canvas.line([x, x], [rect.top, rect.bottom], canvas.theme.muted, dashes=(3, 3))

    def paths(self) -> list[tuple[Array, Array]]:
        """Steps and heights of each curve, coarse enough that noise does not count as movement."""
        points = [spread(len(curve.steps), 60) for curve in self._curves]
        return [(c.steps[n], self._plot.y(c.line[n])) for c, n in zip(self._curves, points, strict=True)]

    def _x(self, steps: float | Array) -> Array:
        return self._plot.x(steps / self._unit)

    def _text(self, curve: Curve, point: int) -> str:
        return f"{curve.label} {reading(self._chart, curve.values[point]) if point >= 0 else '–'}".strip()

    def _note(self, canvas: Canvas, text: str) -> None:
        """Write in the corner that the curves cross least."""
        rect, half = self._plot.rect, canvas.measure(text) / 2 + 3

        def crossings(corner: tuple[float, float]) -> int:
            xs = np.linspace(corner[0] - half, corner[0] + half, 30)
            heights = [np.interp(xs, self._x(steps), ys) for steps, ys in self.paths()]
            return int((np.abs(np.array(heights) - corner[1]) < 16).sum())

        corners = product((rect.right - half, rect.left + half), (rect.top + 10, rect.bottom - 11))
        canvas.text(*min(corners, key=crossings), text, align="center")

    def _trace(self, canvas: Canvas, curve: Curve, colour: str, dashed: bool) -> list[Artist]:
        """Draw the faint curve, and return what covers it as the film goes on."""
        plot, tint = self._plot, canvas.theme.tint
        xs, ys = self._x(curve.steps), plot.y(np.where(np.isfinite(curve.values), curve.values, np.nan))
        parts: list[Artist] = []
        line = raw = thinned(xs, ys)
        if curve.smooth is not None:
            parts.append(canvas.line(*raw, tint(colour, 0.35), 1))
            line = thinned(xs, plot.y(curve.smooth))
        style = {"dashes": (2.5, 1.5)} if dashed else {}
        canvas.line(*line, tint(colour, 0.22), 2, **style)  # type: ignore[arg-type]
        parts.append(canvas.line(*line, colour, 2.6, solid_joinstyle="round", **style))  # type: ignore[arg-type]
        if len(xs) <= SPARSE:
            parts.append(canvas.marks(xs, ys, colour, 6))
        for faults, marker in ((curve.values > plot.up.high, "^"), (~np.isfinite(curve.values), "X")):
            if faults.any():
                parts.append(canvas.marks([xs[faults.argmax()]], [plot.rect.top], colour, 11, marker))
        return parts
