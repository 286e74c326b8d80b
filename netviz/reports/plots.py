"""Charts for the page. Their paths stretch to any width, while their labels stay ordinary text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netviz.analysis.curves import Chart, Curve
from netviz.analysis.timeline import epoch_length
from netviz.basics.arrays import Array, latest
from netviz.basics.messages import comma_list, tr
from netviz.drawing.panels.curves import coloured_curves, thinned, value_axis
from netviz.drawing.plot import Axis
from netviz.drawing.theme import Theme
from netviz.runfile.run import Run
from netviz.wording.curves import chart_title, curve_label, dated, reading, sample_note, step_name

SIDE = 1000
"""Of the square in which paths are drawn."""


@dataclass(frozen=True)
class Trace:
    """One SVG path of a chart."""

    path: str
    colour: str
    style: str = "line"
    """A class of the style sheet: line, dashed, raw or band."""


@dataclass(frozen=True)
class Readout:
    """A curve's entry in a chart's key."""

    label: str
    colour: str
    style: str = "line"
    values: Sequence[str] = ()
    """One for each frame of the film."""


@dataclass(frozen=True)
class WebPlot:
    """One chart on the page."""

    title: str
    across: Axis
    up: Axis
    traces: list[Trace]
    readouts: list[Readout]
    note: str = ""
    name: str = ""
    """Of its chart, for the milestones marked on it."""


def curve_plot(
    chart: Chart, across: Axis, theme: Theme, names: Sequence[str], frames: Sequence[int]
) -> WebPlot:
    """A chart of curves. With several runs, colour tells the run and dashes the split, as in the film."""
    curves, colours = coloured_curves(theme, chart, len(names))
    up = value_axis(chart, curves)
    traces, readouts = [], []
    for curve, colour in zip(curves, colours, strict=True):
        style = "dashed" if not curve.is_training and any(other.is_training for other in curves) else "line"
        if curve.band:
            traces.append(Trace(band(across, up, curve.steps, *curve.band), colour, "band"))
        if curve.smooth is not None:
            traces.append(Trace(line(across, up, curve.steps, curve.values), colour, "raw"))
        traces.append(Trace(line(across, up, curve.steps, curve.line), colour, style))
        values = [_value_at(chart, curve, step) for step in frames]
        label = comma_list(filter(None, [names[curve.run], curve_label(chart, curve)]))
        readouts.append(Readout(label, colour, style, values))
    smoothed = tr("smoothed over the raw values") if any(curve.smooth is not None for curve in curves) else ""
    seeds = tr("mean and range of the seeds") if any(curve.band for curve in curves) else ""
    return WebPlot(
        chart_title(chart),
        across,
        up,
        traces,
        readouts,
        notes([seeds, sample_note(curves), smoothed], up, [c.values for c in curves]),
        chart.name,
    )


def time_ticks(runs: Sequence[Run], across: Axis) -> tuple[str, dict[float, str]]:
    """What the film's charts count, epochs or else steps, and the step of each round number of those."""
    if not (length := epoch_length(runs)):
        return step_name(runs), across.ticks(5)
    epochs = Axis(across.low / length, across.high / length, whole=length == 1)
    return tr("epoch"), {epoch * length: text for epoch, text in epochs.ticks(5).items()}


def _value_at(chart: Chart, curve: Curve, step: int) -> str:
    point = latest(curve.steps, step)
    return dated(reading(chart, curve.line[point]), curve.steps[point], step) if point >= 0 else "–"


def notes(given: Sequence[str], up: Axis, series: Sequence[Array]) -> str:
    """A chart's note: the given remarks, and what the lines alone would hide."""
    floor = -np.inf if up.log else up.low
    clipped = any((np.isfinite(values) & ((values > up.high) | (values < floor))).any() for values in series)
    broken = any(not np.isfinite(values).all() for values in series)
    own = [
        tr("cut off where it leaves the scale") if clipped else "",
        tr("gaps are NaN or ∞") if broken else "",
    ]
    return tr("; ").join(filter(None, [*given, *own]))


def line(across: Axis, up: Axis, steps: Array, values: Array, columns: int = 400) -> str:
    """A curve's SVG path, broken off the scale. Each piece starts with a dot, so that a lone point shows."""
    xs, ys = thinned(across.share(steps), up.share(up.to_edge(values)), columns)
    pieces = []
    for piece in np.ma.clump_unmasked(np.ma.masked_invalid(ys)):
        points = _points(xs[piece], ys[piece])
        pieces.append(f"M{points[0]} {' '.join(points)}")
    return "".join(pieces)


def band(across: Axis, up: Axis, steps: Array, low: Array, high: Array, columns: int = 120) -> str:
    """The area between two series, wherever both are finite."""
    finite = np.isfinite(low) & np.isfinite(high)
    xs = across.share(steps[finite])
    there, back = (_points(*thinned(xs, up.share(side[finite]), columns)) for side in (low, high))
    return f"M{' '.join(there + back[::-1])}Z" if there else ""


def _points(xs: Array, ys: Array) -> list[str]:
    return [f"{x * SIDE:.1f},{(1 - y) * SIDE:.0f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
