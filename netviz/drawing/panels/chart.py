"""Curves over the steps, faint where the film has not reached them yet."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Polygon

from netviz.analysis.curves import Chart, Curve
from netviz.analysis.timeline import epoch_length
from netviz.basics.arrays import Array, latest, spread
from netviz.basics.messages import tr
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.curves import coloured_curves, thinned, value_axis
from netviz.drawing.panels.heading import heading
from netviz.drawing.plot import AHEAD, CURVE_WIDTH, FOOT, GUTTER, Axis, Plot
from netviz.drawing.scene import Panel, SceneSpec
from netviz.wording.curves import chart_title, curve_label, reading, sample_note, seeds_note, step_name

BAND_OPACITY = 0.22
SPARSE = 16
"""So few points are each marked, or the line between them would pass for a measurement."""


class ChartPanel(Panel):
    """One chart. With several runs, colour tells the run and dashes the split."""

    def __init__(self, chart: Chart, spec: SceneSpec) -> None:
        self.chart, self._spec = chart, spec
        # More than two figures take extra rows.
        self.share = 1.35 if len(chart.curves) > 2 else 1
        if spec.options.compact:
            self.least = (200, 160) if len(chart.curves) > 2 else (170, 116)

    def build(self, canvas: Canvas, rect: Rect, *, epochs: bool = True) -> None:
        chart, spec, theme = self.chart, self._spec, canvas.theme
        self.pieces = [rect.inset(right=-15)]  # the last step's number is centred on the edge
        self._curves, colours = coloured_curves(theme, chart, len(spec.runs))
        compared, splits = len(spec.runs) > 1, len({curve.is_training for curve in self._curves})
        self._labels = [
            "" if compared and splits == 1 else curve_label(chart, curve, with_noun=not compared)
            for curve in self._curves
        ]
        epoch = epoch_length(spec.runs) if epochs else None
        self._unit = epoch or 1
        widest = [
            max((self._text(n, point) for point in spread(len(curve.values), 50)), key=len)
            for n, curve in enumerate(self._curves)
        ]
        self._readouts, body = heading(
            canvas, rect, chart_title(chart), list(zip(widest, colours, strict=True))
        )
        across, up = Axis.of_steps(spec.clock, self._unit), value_axis(chart, self._curves)
        self._plot = plot = Plot(body.inset(GUTTER, 0, 0, FOOT), across, up)
        plot.draw(canvas)
        canvas.text(rect.left, plot.rect.bottom + 15, tr("epoch") if epoch else step_name(spec.runs))
        canvas.note(*seeds_note(spec.runs))
        dashed = [compared and splits > 1 and not curve.is_training for curve in self._curves]
        if any(dashed):
            is_held_out = all(curve.held_out or curve.is_training for curve in self._curves)
            canvas.note(tr("dashed = held-out") if is_held_out else tr("dashed = evaluated"))
        if any(curve.smooth is not None for curve in self._curves):
            canvas.note(tr("bold curve = smoothed"), tr("smoothed"))
        canvas.note(sample_note(self._curves), tr("sampled"))

        reached: list[Artist] = []
        for curve, colour, is_dashed in zip(self._curves, colours, dashed, strict=True):
            reached += self._trace(canvas, curve, colour, is_dashed)
        if marks := [event.step for event in spec.milestones if event.chart == chart.name]:
            xs = self._x(np.array(marks))
            reached.append(canvas.marks(xs, np.full(len(xs), plot.rect.top - 7), theme.text, 6, "v"))
        self._reached = canvas.add(Sprite(reached, plot.rect.inset(-8, -12, -8, -8)), changing=True)
        self._heads = [canvas.marks([], [], colour, 10, changing=True) for colour in colours]
        for x in self._x(np.array(spec.moments)):
            canvas.line([x, x], [plot.rect.top, plot.rect.bottom], theme.muted, dashes=(3, 3))

    def show(self, t: float) -> None:
        t = self._spec.clock.step(t)
        # The marks are wider than the curves, so at the end the edge moves on to uncover them.
        self._reached.edge = float(self._x(t)) + (1 if t < self._spec.clock.last else 8)
        for n, (curve, head) in enumerate(zip(self._curves, self._heads, strict=True)):
            point = latest(curve.steps, t)
            self._readouts[n].set_text(self._text(n, point))
            head.set_visible(point >= 0)
            head.set_data([self._x(curve.steps[point])], [self._plot.y(curve.line[point])])

    def paths(self) -> list[tuple[Array, Array]]:
        """Steps and heights of each curve, coarse enough that noise does not count as movement."""
        points = [spread(len(curve.steps), 60) for curve in self._curves]
        return [(c.steps[n], self._plot.y(c.line[n])) for c, n in zip(self._curves, points, strict=True)]

    def _x(self, steps: float | Array) -> Array:
        return self._plot.x(steps / self._unit)

    def _text(self, number: int, point: int) -> str:
        value = reading(self.chart, self._curves[number].line[point]) if point >= 0 else "–"
        return f"{self._labels[number]} {value}".strip()

    def _add_band(self, canvas: Canvas, xs: Array, band: tuple[Array, Array], colour: str) -> None:
        finite = np.isfinite(band[0]) & np.isfinite(band[1])
        low, high = (np.column_stack(thinned(xs[finite], self._plot.y(side[finite]))) for side in band)
        canvas.ink(canvas.theme.tint(colour, BAND_OPACITY))
        outline = np.concatenate([low, high[::-1]])
        canvas.add(Polygon(outline, facecolor=colour, alpha=BAND_OPACITY, linewidth=0))

    def _trace(self, canvas: Canvas, curve: Curve, colour: str, dashed: bool) -> list[Artist]:
        """Draw the faint curve, and return what covers it as the film goes on."""
        plot, tint = self._plot, canvas.theme.tint
        xs, ys = self._x(curve.steps), plot.y(plot.up.to_edge(curve.values))
        parts: list[Artist] = []
        line = raw = thinned(xs, ys)
        if curve.band:
            self._add_band(canvas, xs, curve.band, colour)
        if curve.smooth is not None:
            parts.append(canvas.line(*raw, tint(colour, 0.35), 1))
            line = thinned(xs, plot.y(plot.up.to_edge(curve.smooth)))
        style: dict[str, Any] = {"dashes": (2.5, 1.5)} if dashed else {}
        canvas.line(*line, tint(colour, AHEAD), 2, **style)
        parts.append(canvas.line(*line, colour, CURVE_WIDTH, solid_joinstyle="round", **style))
        if len(xs) <= SPARSE:
            parts.append(canvas.marks(xs, ys, colour, 6))
        for faults, marker in ((curve.values > plot.up.high, "^"), (~np.isfinite(curve.values), "X")):
            if faults.any():
                parts.append(canvas.marks([xs[faults.argmax()]], [plot.rect.top], colour, 11, marker))
        return parts
