"""The network with a number in each dot, and pulses that travel along its lines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import CircleCollection, LineCollection, PolyCollection
from matplotlib.transforms import IdentityTransform

from netviz.basics.arrays import Array
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import NORMAL, SMALL, Align, Canvas, short_name
from netviz.drawing.explain.page import Units, among
from netviz.drawing.geometry import Rect, centred
from netviz.drawing.scale import Pen, levels
from netviz.wording.numbers import cells

DOT, CAPTIONS = 58, 44
ARRIVAL, SETTLED = 0.55, 0.9
"""When, in a page's time, the pulses arrive and when every dot has its new number."""


@dataclass(frozen=True)
class UnitColumn:
    """A column of dots. Column 0 holds the inputs, and column l the neurons of layer l."""

    units: Units
    caption: str
    detail: str
    names: Sequence[str]
    """Of the units shown, if they have any."""


type Fill = tuple[Array, str] | None
"""The numbers of a column's units and their colour, or None for empty dots."""


@dataclass(frozen=True)
class NetworkState:
    """What the diagram shows during one page. Layers are counted from 1."""

    layer: int
    """The layer that must be in sight."""
    before: Sequence[Fill]
    after: Sequence[Fill]
    lines: Sequence[Array]
    """Each layer's inputs × neurons, in colour limits."""
    vivid: Sequence[int] = ()
    """Other layers' lines are dimmed."""
    growing: bool = False
    pulses: tuple[Array, str] | None = None
    """What travels along each line of `layer`, and its colour."""
    backward: bool = False
    traced: Sequence[tuple[int, int, int]] = ()
    """(layer, input, neuron) of lines to pick out."""
    deltas: bool = False
    """Some dots hold δ instead of an activation."""
    change_limit: float | None = None
    """Of the lines' colours, if they show changes instead of weights."""


class ExampleNetwork:
    """Columns `first` to `last` of a network."""

    def __init__(
        self, canvas: Canvas, rect: Rect, columns: Sequence[UnitColumn], first: int, last: int
    ) -> None:
        self.canvas, self.columns, self.span = canvas, columns, range(first, last + 1)
        theme, start = canvas.theme, len(canvas.changing)
        most = max(columns[c].units.slots for c in self.span)
        pitch = min(125, (rect.height - CAPTIONS) / most)
        rect = rect.fit(rect.width / (pitch * most + CAPTIONS))
        margins = [self._margin(c, rect.width / 5) for c in (first, last)]
        inner = rect.inset(margins[0], 0, margins[1], CAPTIONS)
        dot = float(np.clip(min(0.75 * pitch, inner.width / len(self.span) / 2), DOT, 84))
        xs = np.linspace(inner.left + dot / 2, inner.right - dot / 2, len(self.span))
        self._points: dict[int, Array] = {}
        for c, x in zip(self.span, xs, strict=True):
            units = columns[c].units
            ys = centred(inner.y, units.slots, min(1.3 * pitch, inner.height / units.slots))
            self._points[c] = np.column_stack([np.full(units.slots, x), ys])[: len(units.shown)]
            caption = self._caption(c)
            for y, text, size in ((31, caption, NORMAL), (11, columns[c].detail, SMALL)):
                canvas.text(x, rect.bottom - y, text, size, align="center", changing=True)
            if units.partial:
                canvas.text(x, ys[-1], "⋮", 22, align="center", changing=True)
        self._names(first, xs[0] - dot / 2 - 8, margins[0], "right")
        self._names(last, xs[-1] + dot / 2 + 8, margins[1], "left")
        self._lines = {layer: self._strokes(layer) for layer in self.span[1:]}
        self._traced = canvas.add(LineCollection([], colors=theme.text, linewidths=3), changing=True)
        self._pulses = CircleCollection([], offset_transform=canvas.transform, linewidths=0)
        canvas.add(self._pulses, changing=True).set_transform(IdentityTransform())
        centres = np.concatenate(list(self._points.values()))
        outlines = centres[:, None] + _stadium(dot, min(dot, pitch - 5))
        self._dots = canvas.add(PolyCollection(list(outlines), linewidths=1.3), changing=True)
        size = int(SMALL * dot / DOT)
        self._numbers = [canvas.text(x, y, "", size, align="center", changing=True) for x, y in centres]
        self._artists: list[Artist] = canvas.changing[start:]
        self._view: NetworkState | None = None

    def _caption(self, c: int) -> str:
        """A column's name, with a mark toward any columns that are out of sight."""
        before = "⋯ " if c == self.span[0] > 0 else ""
        after = " ⋯" if c == self.span[-1] < len(self.columns) - 1 else ""
        width = (column_pitch(self.canvas) - 6) * SMALL / self.canvas.sized(NORMAL)
        room = width - self.canvas.advance(before + after, SMALL)
        return before + short_name(self.canvas, self.columns[c].caption, room) + after

    def show(self, view: NetworkState | None, progress: float) -> None:
        if view is not self._view or view is None:
            self._view = view
            for artist in self._artists:
                artist.set_visible(view is not None)
            if view is not None:
                self._turn_to(view)
        if view is None:
            return
        travelled = min(1, progress / ARRIVAL)
        eased = travelled**2 * (3 - 2 * travelled)
        for layer, (dim, vivid) in self._lines.items():
            dim.levels = vivid.levels = levels(
                self._among(layer, view.lines[layer - 1]) * (eased if view.growing else 1), 1
            )
        self._pulses.set_visible(view.pulses is not None and travelled < 1)
        ends = self._lines[view.layer][0].segments
        self._pulses.set_offsets(
            ends[:, 0] + (1 - eased if view.backward else eased) * (ends[:, 1] - ends[:, 0])
        )
        turns = np.zeros_like(self._turns) if view.growing else self._turns  # an update changes all at once
        looks = [
            after if progress >= ARRIVAL + turn else before
            for (before, after), turn in zip(self._looks, turns, strict=True)
        ]
        self._dots.set(facecolor=[look[0] for look in looks], edgecolor=[look[1] for look in looks])
        for label, (_, _, text, ink) in zip(self._numbers, looks, strict=True):
            label.set_text(text)
            label.set_color(ink)

    def _turn_to(self, view: NetworkState) -> None:
        for layer, (dim, vivid) in self._lines.items():
            dim.set_visible(layer not in view.vivid)
            vivid.set_visible(layer in view.vivid)
        before, after = (
            [look for c in self.span for look in self._look(c, fills[c])]
            for fills in (view.before, view.after)
        )
        self._looks = list(zip(before, after, strict=True))
        shares = [np.arange(len(points)) / len(points) for points in self._points.values()]
        self._turns = np.concatenate(shares) * (SETTLED - ARRIVAL)
        self._traced.set_segments(
            [
                [self._at(layer - 1, i), self._at(layer, j)]
                for layer, i, j in view.traced
                if layer in self._lines
            ]
        )
        if view.pulses:
            sizes = np.abs(self._among(view.layer, view.pulses[0]))
            self._pulses.set_sizes(230 * sizes / (sizes.max() or 1))
            self._pulses.set_facecolor(view.pulses[1])

    def _look(self, c: int, fill: Fill) -> list[tuple[str, str, str, str]]:
        """The (face, rim, text, ink) of each dot in a column."""
        theme, shown = self.canvas.theme, self.columns[c].units.shown
        if fill is None:
            return [(theme.background, theme.muted, "", theme.text)] * len(shown)
        values, colour = fill[0].ravel()[shown], fill[1]
        shares = _brightness(np.nan_to_num(values), activations=colour == theme.accuracy)
        faces = [theme.tint(colour, share) for share in shares]
        inks = [theme.ink_on(face) for face in faces]
        return list(zip(faces, [colour] * len(faces), cells(values), inks, strict=True))

    def _among(self, layer: int, matrix: Array) -> Array:
        return among(matrix, self.columns[layer - 1].units, self.columns[layer].units).ravel()

    def _at(self, c: int, unit: int) -> Array:
        return np.asarray(self._points[c][self.columns[c].units.shown.searchsorted(unit)])

    def _strokes(self, layer: int) -> tuple[Strokes, Strokes]:
        theme = self.canvas.theme
        ends = np.broadcast_arrays(self._points[layer - 1][:, None], self._points[layer][None])
        segments = np.stack(ends, axis=2).reshape(-1, 2, 2)
        pen = Pen.make(theme, 3.4 if len(segments) > 20 else 5, lines=len(segments))
        pens = Pen(pen.colours, 0.25 * pen.opacities, pen.widths), pen
        dim, vivid = (
            self.canvas.add(Strokes(segments, pen, theme.background), changing=True) for pen in pens
        )
        return dim, vivid

    def _margin(self, c: int, most: float) -> float:
        """The room beside an outer column, for its names."""
        widths = [self.canvas.measure(name[:99], NORMAL) + 9 for name in self.columns[c].names]
        return min(most, max([12, *widths]))

    def _names(self, c: int, x: float, room: float, align: Align) -> None:
        canvas, names = self.canvas, self.columns[c].names
        size = NORMAL if self._margin(c, np.inf) <= room else SMALL
        for name, (_, y) in zip(names, self._points[c], strict=False):
            canvas.text(x, y, name, size, canvas.theme.text, align, width=room - 8, changing=True)


def column_pitch(canvas: Canvas) -> float:
    """The least room for a column of dots with its lines."""
    return DOT + (44 if canvas.compact else 66)


def _brightness(values: Array, *, activations: bool) -> Array:
    """How much colour each dot gets: more for a higher activation, up to a sigmoid's 1, or a larger δ."""
    if not activations:
        return np.asarray(np.abs(values) / (np.abs(values).max() or 1))
    low, high = values.min(), max(values.max(), 1)
    if low >= 0:
        return np.asarray(values / high)
    # Negative values stay dim, unless there are no others, as after a log-softmax.
    return np.asarray(np.interp(values, [low, 0, high], [0, 0.15 if values.max() > 0 else 1, 1]))


def _stadium(width: float, height: float) -> Array:
    """The outline of a dot, flattened where rows are close."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 20)
    half = np.column_stack([np.cos(angles) * height / 2 + (width - height) / 2, np.sin(angles) * height / 2])
    return np.concatenate([half, -half])
