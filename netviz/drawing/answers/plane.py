"""Models of one or two inputs, shown over all their values: a decision boundary or a fitted curve."""

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist

from netviz.basics.arrays import Array, latest, spread
from netviz.basics.messages import tr
from netviz.drawing.answers.panel import POINTS, AnswersPanel
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.heading import Key, key_beneath
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot, dot_size
from netviz.drawing.scene import SceneSpec
from netviz.drawing.spots.examples import point_spots
from netviz.drawing.spots.spot import Spot
from netviz.drawing.theme import mix, rgba
from netviz.maths.encoding import unscaled
from netviz.maths.scoring import answers
from netviz.wording.mistakes import class_names

SHADES = 8
UNDECIDED = 0.01
FEW = 8
"""So few examples are a truth table's, and are drawn large."""


class _Examples(AnswersPanel):
    """A panel that draws training examples as dots and held-out ones as rings."""

    _drawn: tuple[tuple[Array, Array, Array, float], ...] = ()

    def span(self) -> tuple[Array, Array]:
        """The examples' inputs, and (low, high) of the plane, in the user's units."""
        assert self.probe.inputs and self.info.plane
        inputs = self.probe.inputs.read().reshape(len(self.targets), -1)
        ends = np.reshape(self.info.plane, (-1, 2)).T
        return unscaled(inputs, self.info.input_scaling), unscaled(ends, self.info.input_scaling).T

    def points(self, area: Rect, xs: Array, ys: Array, rows: Array, colour: str) -> list[Artist]:
        canvas, background = self.canvas, self.canvas.theme.background
        rows = rows & np.isin(np.arange(len(rows)), spread(len(rows), POINTS))
        rings = rows & self.probe.held_out & self.split
        dots, size = rows & ~rings, dot_size(area, 6 if len(rows) > FEW else 16)
        self._drawn += ((rows, xs, ys, size),)
        return [
            canvas.marks(xs[dots], ys[dots], colour, size, mec=background, markeredgewidth=0.7),
            canvas.marks(xs[rings], ys[rings], colour, size, mfc=background, markeredgewidth=1.5),
        ]

    def spots(self) -> list[Spot]:
        return [spot for points in self._drawn for spot in point_spots(self.run, *points)]

    def key(self) -> Key:
        key: Key = []
        if self.split:
            key.append((tr("○ held-out"), None))
        if len(self.targets) > POINTS:
            key.append((tr("{shown} of {total:,}", shown=POINTS, total=len(self.targets)), None))
        return key


class Boundary(_Examples):
    """The class that the model gives to each point of a plane of two inputs."""

    share, least = 2.1, (200, 170)

    def title(self) -> str:
        return tr("Decision boundary")

    def draw(self, rect: Rect) -> None:
        assert self.probe.plane
        canvas, theme = self.canvas, self.canvas.theme
        inputs, (across, up) = self.span()
        classes = class_names(self.probe)
        first, second = self.input_names(2)
        key: Key = [(f"● {name}", ink) for name, ink in zip(classes, theme.series, strict=False)]
        key += [*self.key(), (f"→ {first}", None), (f"↑ {second}", None)]
        beside = rect.width >= max(280, rect.height) and 19 * len(key) <= rect.height
        rect = rect.inset(bottom=max(0, rect.height - 1.2 * rect.width))
        rect = rect if beside else key_beneath(canvas, rect, key)
        area = rect.inset(left=GUTTER - 10, right=96 if beside else 8, bottom=FOOT)
        area = area.inset(right=max(0, area.width - 2 * area.height))
        plot = Plot(area, Axis(*across), Axis(*up))
        plot.draw(canvas, grid=False)

        # The recorded grid is blended up to about two pixels a cell, so that the boundary is a curve.
        recorded = self.probe.plane.row_shape
        self._blends = [
            _blend(n, int(length / 2)) for n, length in zip(recorded, (area.height, area.width), strict=False)
        ]
        self._cells = canvas.add(Cells(area, tuple(map(len, self._blends)), theme.background), changing=True)
        shades = [mix(theme.background, ink, np.linspace(0.08, 0.42, SHADES)) for ink in theme.series]
        self._shades = np.concatenate([*shades, [rgba(theme.faint)]])

        self._area, self._border = area, None
        if self.run.layer_count == 1 and self.info.kind == "bits":
            self._border = canvas.line([], [], theme.text, 2.5, changing=True)
        xs, ys, truth = plot.x(inputs[:, 0]), plot.y(inputs[:, 1]), self.targets.ravel()
        dots = [
            dot for n in range(len(classes)) for dot in self.points(area, xs, ys, truth == n, theme.series[n])
        ]
        canvas.add(Sprite(dots, area), changing=True)
        for row, (text, ink) in enumerate(key if beside else []):
            canvas.text(
                area.right + 12, area.top + 8 + 19 * row, text, colour=ink, width=rect.right - area.right
            )

    def paint(self, evaluation: int, outputs: Array) -> None:
        assert self.probe.plane
        down, across = self._blends
        if self._border:
            self._border.set_data(*self._neurons_line(evaluation).T)
        with np.errstate(all="ignore"):
            recorded = np.moveaxis(self.probe.plane[evaluation], -1, 0).astype(np.float32)
            scores = down[::-1] @ recorded @ across.T
            if self.info.kind == "bits":
                chosen = answers("bits", scores[0], self.info.threshold)
                lead = np.abs(scores[0] - self.info.threshold) * (2 if self.info.threshold else 0.25)
            else:
                best, second = scores[0], np.full_like(scores[0], -np.inf)
                chosen = np.zeros(best.shape, int)
                for number, score in enumerate(scores[1:], 1):
                    chosen = np.where(score > best, number, chosen)
                    best, second = np.maximum(best, score), np.maximum(second, np.minimum(best, score))
                lead = (best - second) * (1 if scores.min() >= 0 and scores.max() <= 1 else 0.25)
            shade = chosen * SHADES + (np.minimum(lead, 1) * (SHADES - 0.01)).astype(int)
        is_undecided = np.isnan(lead) | (lead < UNDECIDED).all()  # then the regions would follow the rounding
        self._cells.colours = self._shades.take(np.where(is_undecided, -1, shade), axis=0)

    def _neurons_line(self, evaluation: int) -> Array:
        """(points, 2) where a lone neuron's answer turns from 0 to 1."""
        assert self.probe.plane
        area, outputs = self._area, self.probe.plane[evaluation][..., 0]
        if not np.ptp(outputs) > UNDECIDED:  # the line would follow the rounding
            return np.zeros((0, 2))
        xs = np.linspace(area.left, area.right, outputs.shape[1])
        ys = np.linspace(area.bottom, area.top, len(outputs))
        lines = contour_generator(xs, ys, outputs, line_type="ChunkCombinedNan").lines(self.info.threshold)
        points = lines[0][0]
        return np.zeros((0, 2)) if points is None else np.asarray(points)


class FittedCurve(_Examples):
    """The model's output along its one input, over the examples. Compared runs each have a curve."""

    share = 1.7

    def __init__(self, spec: SceneSpec) -> None:
        super().__init__(spec)
        self._probes = [run.probe for run in spec.runs if run.probe]

    def title(self) -> str:
        return tr("Fitted curve")

    def draw(self, rect: Rect) -> None:
        assert self.probe.plane
        canvas, theme = self.canvas, self.canvas.theme
        inputs, (across,) = self.span()
        targets = unscaled(self.targets, self.info.target_scaling)[:, 0]
        self._plot = plot = Plot(rect.inset(GUTTER, 14, 0, FOOT), Axis(*across), Axis.around(targets, 0.15))
        plot.draw(canvas)
        self.points(
            plot.rect, plot.x(inputs[:, 0]), plot.y(targets), np.ones(len(targets), bool), theme.muted
        )
        name = self.info.output_names[0] if self.info.output_names else tr("output")
        key = [tr("{y} against {x}", y=name, x=self.input_names(1)[0]), *(text for text, _ in self.key())]
        canvas.text(rect.right, rect.top + 2, "   ".join(key), align="right", width=rect.width)
        xs = np.linspace(plot.rect.left, plot.rect.right, self.probe.plane.row_shape[0])
        inks = theme.series[: len(self._probes)] if len(self._probes) > 1 else [theme.accuracy]
        self._curves = [canvas.line(xs, xs, canvas.ink(ink), 3, changing=True) for ink in inks]

    def paint(self, evaluation: int, outputs: Array) -> None:
        """Do nothing: runs have their own evaluations, so `show` moves the curves."""

    def show(self, t: float) -> None:
        super().show(t)
        for probe, curve in zip(self._probes, self._curves, strict=True):
            assert probe.plane
            outputs = probe.plane[max(0, latest(probe.steps, self.clock.step(t)))]
            values = unscaled(outputs, self.info.target_scaling)[:, 0]
            curve.set_ydata(self._plot.y(self._plot.up.within(values)))


def _blend(recorded: int, shown: int) -> Array:
    """(shown, recorded) weights of linear interpolation."""
    places = (np.arange(shown) + 0.5) / shown * (recorded - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(places[:, None] - np.arange(recorded))), np.float32)
