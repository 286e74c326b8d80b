"""The panel `histograms`: each layer's activations, beside how its units, gradients and updates fare."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text

from netviz.analysis.inside.health import History, LayerHealth, health, shares_in_bins, watched_layers
from netviz.analysis.inside.record import InsideRecord
from netviz.basics.arrays import Array, latest
from netviz.basics.messages import tr
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.fonts import broken_into_lines
from netviz.drawing.geometry import Rect, centred
from netviz.drawing.header import leading
from netviz.drawing.inside.panel import LINE, usual_peak
from netviz.drawing.plot import AHEAD, Axis, Plot
from netviz.drawing.scene import Panel, SceneSpec
from netviz.runfile.layers import without_shared_front
from netviz.wording.curves import step_counter
from netviz.wording.numbers import format_tick, number, round_up, tidy
from netviz.wording.runs import label_parts

BINS, LOWEST_ROW, MOST_ROWS, NARROWEST = 32, 54, 8, 92
DECADES = 8


@dataclass(frozen=True)
class Quantity:
    """A column of small curves."""

    title: str
    history: Callable[[LayerHealth], History]
    is_share: bool = False


class HistogramsPanel(Panel):
    """A row for each layer. Each view has a column of histograms, and the runs share those of curves."""

    share, least, tall, names_runs = 2.4, (300, 200), True, True

    def __init__(self, spec: SceneSpec) -> None:
        self._spec, self._records = spec, [InsideRecord(run) for run in spec.runs]
        self._layers = [watched_layers(record, spec.options.layers) for record in self._records]

    def build(self, canvas: Canvas, rect: Rect) -> None:
        spec, self._canvas, views = self._spec, canvas, len(self._spec.views)
        body = rect.inset(top=2 * LINE + 8, bottom=LINE + 4)
        most = int(np.clip(body.height // LOWEST_ROW, 1, MOST_ROWS))
        self._health = [health(*pair, most) for pair in zip(self._records, self._layers, strict=True)]
        count = max(map(len, self._health))
        self._inks = canvas.theme.series if len(spec.runs) > 1 else (canvas.theme.accuracy,)

        names = [_broken(canvas, self._name(row), rect.width / 5) for row in range(count)]
        gutter = max(canvas.measure(line) for lines in names for line in lines)
        for lines, row in zip(names, body.rows([1] * count, 10), strict=True):
            for text, y in zip(lines, centred(row.y, len(lines), 16), strict=True):
                canvas.text(row.left, y, text, colour=canvas.theme.text)
        body = body.inset(left=gutter + 14)
        quantities = self._quantities()[: max(0, int(body.width // (NARROWEST + 6)) - views)]
        columns = body.columns([2.2 / views**0.8] * views + [1] * len(quantities), 18)
        self._add_histograms(columns[:views], count)
        self._figures: list[tuple[Text, History, bool]] = []
        self._curves: list[tuple[Sprite, Plot]] = []
        for quantity, column in zip(quantities, columns[views:], strict=True):
            self._add_curves(quantity, column, count)
        total = max(map(len, self._layers))
        if count < total:
            canvas.note(tr("{drawn} of {total} layers shown", drawn=count, total=total))
        for key in (
            tr("height = √share"),
            tr("outline = at the start"),
            tr("update = one step's change ÷ size"),
        ):
            canvas.note(key, "")

    def show(self, t: float) -> None:
        now = self._spec.clock.step(t)
        for (run, step), (patch, outlines) in zip(self._spec.views, self._histograms, strict=True):
            patch.set_path(outlines[self._records[run].moment(now if step is None else step)])
        for sprite, plot in self._curves:
            sprite.edge = float(plot.x(now)) + 2
        for label, (steps, values), is_share in self._figures:
            point = latest(steps, now)
            if point < 0:
                label.set_text("")
            else:
                label.set_text(f"{values[point]:.0%}" if is_share else _power(values[point]))

    def _name(self, row: int) -> str:
        titles = (without_shared_front([each.layer.title for each in own]) for own in self._health)
        return " | ".join(dict.fromkeys(own[row] for own in titles if row < len(own)))

    def _quantities(self) -> list[Quantity]:
        found = [
            Quantity(tr("dead"), lambda layer: layer.dead, is_share=True),
            Quantity(tr("saturated"), lambda layer: layer.saturated, is_share=True),
            Quantity(tr("gradient"), lambda layer: layer.gradient),
            Quantity(tr("update"), lambda layer: layer.update),
        ]
        return [
            quantity
            for quantity in found
            if any(len(quantity.history(layer)[0]) for own in self._health for layer in own)
        ]

    def _add_histograms(self, columns: list[Rect], count: int) -> None:
        canvas, spec = self._canvas, self._spec
        low, high, is_cut = _span([np.array([layer.quantiles for layer in own]) for own in self._health])
        edges, labels = np.linspace(low, high, BINS + 1), label_parts(spec.runs)
        heights = [
            np.sqrt([[shares_in_bins(moment, edges) for moment in layer.quantiles] for layer in own])
            for own in self._health
        ]
        tallest = max(float(own.max()) for own in heights) or 1
        self._histograms: list[tuple[PathPatch, list[Path]]] = []
        for (run, step), column in zip(spec.views, columns, strict=True):
            rows = column.rows([1] * count, 10)
            corners = np.array(
                [_corners(row, own / tallest) for row, own in zip(rows, heights[run], strict=False)]
            )
            outlines = [Path.make_compound_path_from_polys(own) for own in corners.swapaxes(0, 1)]
            fill = canvas.ink(canvas.theme.tint(self._inks[run], 0.85))
            patch = canvas.add(PathPatch(outlines[0], facecolor=fill, linewidth=0), changing=True)
            self._histograms.append((patch, outlines))
            first = [canvas.line(own[0, :, 0], own[0, :, 1], canvas.theme.muted, 1) for own in corners]
            canvas.add(Sprite(first, column.inset(-2, -2, -2, -2)), changing=True)
            y = column.bottom + 14
            canvas.text(column.left, y, ("≤" if is_cut[0] else "") + format_tick(low))
            canvas.text(column.right, y, ("≥" if is_cut[1] else "") + format_tick(high), align="right")
            names = labels[run] if step is None else [step_counter(step), *labels[run]]
            beneath = canvas.fit(leading(names), column.width + 12, bold=True)
            self._head(column, tr("activations"), beneath, self._inks[run])

    def _add_curves(self, quantity: Quantity, column: Rect, count: int) -> None:
        canvas, clock = self._canvas, self._spec.clock
        histories = [[quantity.history(layer) for layer in own] for own in self._health]
        up = Axis(0, 1) if quantity.is_share else _decades([values for own in histories for _, values in own])
        ends = ("0", "100%") if quantity.is_share else (format_tick(up.low), format_tick(up.high))
        beneath = canvas.fit([tr("{low} to {high}", low=ends[0], high=ends[1]), ""], column.width + 14)
        self._head(column, quantity.title, beneath)
        across, reached = Axis.of_steps(clock), []
        has_figures = len(histories) * canvas.measure("0.0e−0") < column.width + 16
        for row, cell in enumerate(column.rows([1] * count, 10)):
            plot = Plot(cell.inset(top=17 if has_figures else 0), across, up)
            canvas.line([cell.left, cell.right], [cell.bottom] * 2)
            for run, own in enumerate(histories):
                if row >= len(own):
                    continue
                (steps, values), ink = own[row], canvas.ink(self._inks[run])
                canvas.line(plot.x(steps), plot.y(values), canvas.theme.tint(ink, AHEAD), 1.4)
                reached.append(canvas.line(plot.x(steps), plot.y(values), ink, 1.6))
                if has_figures:
                    x = cell.left + (run + 1) * cell.width / len(histories)
                    label = canvas.text(x, cell.top + 7, "", colour=ink, align="right", changing=True)
                    self._figures.append((label, own[row], quantity.is_share))
        sprite = canvas.add(Sprite(reached, column.inset(-2, -2, -2, -2)), changing=True)
        self._curves.append((sprite, Plot(column, across, up)))
        last_step = [step_counter(clock.last), format_tick(clock.last)]
        canvas.text(column.left, column.bottom + 14, format_tick(clock.first))
        canvas.text(column.right, column.bottom + 14, canvas.fit(last_step, column.width - 16), align="right")

    def _head(self, column: Rect, title: str, beneath: str, colour: str | None = None) -> None:
        canvas, width = self._canvas, column.width + 16
        size = NORMAL if canvas.measure(title, NORMAL, bold=True) <= width else 14
        canvas.text(
            column.x, column.top - 36, title, size, canvas.theme.text, "center", bold=True, width=width
        )
        canvas.text(column.x, column.top - 16, beneath, colour=colour, align="center", bold=bool(colour))


def _broken(canvas: Canvas, name: str, width: float) -> list[str]:
    """A name in up to three lines that break after dots. Of more, the middle is left out."""
    lines = broken_into_lines(re.findall(r"[^.]+\.?", name), width, canvas.measure)
    lines = lines if len(lines) <= 3 else [*lines[:2], f"…{lines[-1]}"]
    return [canvas.fit([line], width) for line in lines]


def _span(runs: list[Array]) -> tuple[float, float, tuple[bool, bool]]:
    """Round ends for each run's (layers, moments, quantiles), and whether any values lie beyond each end."""
    below = max(usual_peak(-own[:, :, 1].min(axis=0)) for own in runs)
    above = max(usual_peak(own[:, :, -2].max(axis=0)) for own in runs)
    low = -round_up(below) if below else 0.0
    high = round_up(above) if above else 0.0
    if not below and not above:
        high = 1.0
    return low, high, (any((own < low).any() for own in runs), any((own > high).any() for own in runs))


def _decades(values: list[Array]) -> Axis:
    found = np.concatenate(values).astype(float)
    found = found[np.isfinite(found) & (found > 0)]
    low, high = np.log10(np.quantile(found, [0.02, 0.995])) if found.size else (-1, 0)
    high = np.ceil(high)
    return Axis(10.0 ** np.clip(np.floor(low), high - DECADES, high - 1), 10.0**high, log=True)


def _corners(rect: Rect, heights: Array) -> Array:
    """(moments, corners, 2): the outlines of (moments, bins) bars that stand on the rectangle's bottom."""
    xs = np.repeat(np.linspace(rect.left, rect.right, BINS + 1), 2)
    ys = rect.bottom - rect.height * np.pad(np.repeat(heights, 2, axis=1), [(0, 0), (1, 1)])
    return np.stack(np.broadcast_arrays(xs, ys), axis=-1)


def _power(value: float) -> str:
    return number(value, 1) if not np.isfinite(value) or value == 0 else tidy(f"{value:.0e}")
