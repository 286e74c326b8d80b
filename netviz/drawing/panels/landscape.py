"""Gradient descent itself: each run's path over the contours of the loss."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from contourpy import FillType, contour_generator
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Bbox, TransformedBbox

from netviz.analysis.landscape import Descent, Landscape
from netviz.basics.arrays import Array, latest
from netviz.basics.messages import tr
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.panels.heading import heading
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.theme import rgba
from netviz.wording.numbers import format_percent, lowered, number, raised

BANDS = 10

# Reports draw the same runs several times.
_landscape = lru_cache(maxsize=2)(Landscape)


class LandscapePanel(Panel):
    """One loss surface for all the runs. Unless it is exact, a path's dots are coloured by their own loss."""

    share, least, tall = 2.0, (260, 200), True

    def __init__(self, spec: SceneSpec) -> None:
        self._spec, self._land = spec, _landscape(tuple(spec.runs))

    def build(self, canvas: Canvas, rect: Rect) -> None:
        land, theme = self._land, canvas.theme
        _, body = heading(
            canvas, rect, tr("Held-out loss surface") if land.held_out else tr("Loss surface"), []
        )
        area = body.inset(GUTTER - 6, -6, 6, FOOT + 4)
        centre, half = window = land.window(area.width / area.height)
        plot = Plot(area, *(Axis(c - h, c + h) for c, h in zip(centre, half, strict=True)))
        xs, ys, heights = land.surface(window)
        edges = _band_edges(heights, land)
        slate = theme.blend(theme.muted, theme.accuracy, 0.35)
        fills = [theme.tint(slate, share) for share in np.linspace(0.02, 0.46, BANDS)]
        _draw_surface(canvas, plot.x(xs), plot.y(ys), heights, edges, fills)
        _draw_axes(canvas, plot, land)

        shades = [theme.blend(theme.accuracy, theme.series[3], share) for share in np.linspace(0, 1, BANDS)]
        _draw_key(canvas, rect, edges, [fills] if land.exact else [fills, shades])
        _add_notes(canvas, land)
        inks = theme.series if land.exact or len(land.descents) > 1 else [theme.text]
        self._trails = [
            _Trail(canvas, plot, descent, ink, edges, [ink] * BANDS if land.exact else shades)
            for descent, ink in zip(land.descents, inks, strict=False)
        ]
        for trail in self._trails:
            trail.add_head(self._spec.moments)

    def show(self, t: float) -> None:
        for trail in self._trails:
            trail.show(t)

    def paths(self) -> list[tuple[Array, Array]]:
        return [(trail.steps, trail.held) for trail in self._trails]


class _Trail:
    """One run's path so far, with a dot for each snapshot."""

    def __init__(
        self, canvas: Canvas, plot: Plot, descent: Descent, ink: str, edges: Array, shades: list[str]
    ) -> None:
        self._canvas, self._ink, self.steps, area = canvas, ink, descent.steps, plot.rect
        low, span = np.array([plot.across.low, plot.up.low]), plot.across.high - plot.across.low
        with np.errstate(all="ignore"):
            places = (descent.points - low) / span * (area.width, -area.width)
            # Very far points are brought nearer along their direction, for the sake of the rasteriser.
            places /= np.maximum(1, np.abs(places).max(axis=1, keepdims=True) / 1e5)
        self._places = places + np.array([area.left, area.bottom])
        self._corners = (area.left, area.top), (area.right, area.bottom)
        self.held = self._places.clip(*self._corners)
        self._line = canvas.line([], [], canvas.ink(ink), 2, changing=True, solid_joinstyle="round")
        bands = np.array(shades)[edges[1:-1].searchsorted(descent.losses)]
        plain_size = 6 if len(self.steps) < 100 else 4
        size = 8 if len(set(shades)) > 1 else plain_size
        self._dots = [
            (np.flatnonzero(bands == shade), canvas.marks([], [], shade, size, changing=True))
            for shade in dict.fromkeys(shades)
        ]
        for artist in (self._line, *(dots for _, dots in self._dots)):
            artist.set_clip_box(TransformedBbox(Bbox(self._corners), canvas.transform))

    def add_head(self, moments: Sequence[int]) -> None:
        """Add the dot of the present, after all the paths.

        A cross on the edge stands for a point beyond it.
        """
        style: dict[str, Any] = {"mec": self._canvas.theme.background, "markeredgewidth": 2, "changing": True}
        earlier = self.held[[max(0, latest(self.steps, step)) for step in moments]]
        self._canvas.marks(earlier[:, 0], earlier[:, 1], self._ink, 13, **style)
        self._head, self._cross = (self._canvas.marks([], [], self._ink, 16, mark, **style) for mark in "oX")

    def show(self, t: float) -> None:
        now = max(0, latest(self.steps, t))
        later = min(now + 1, len(self.steps) - 1)
        share = np.clip((t - self.steps[now]) / max(1, self.steps[later] - self.steps[now]), 0, 1)
        head = self._places[now] + share * np.nan_to_num(self._places[later] - self._places[now])
        self._line.set_data(*np.vstack([self._places[: now + 1], head]).T)
        for own, dots in self._dots:
            dots.set_data(*self._places[own[own <= now]].T)
        x, y = held = head.clip(*self._corners)
        for mark, shown in ((self._head, (held == head).all()), (self._cross, (held != head).any())):
            mark.set(data=([x], [y]), visible=bool(shown))


def _band_edges(heights: Array, land: Landscape) -> Array:
    """The BANDS + 1 losses between the colours. Spaced by their roots, a bowl has even rings."""
    finite = heights[np.isfinite(heights)]
    low = min(finite.min(), *(np.nanmin(descent.losses) for descent in land.descents))
    high = max(np.quantile(finite, 0.98), low + 1e-12)
    if not land.exact and low > 0:
        return np.geomspace(max(low, 1e-4 * high), high, BANDS + 1)
    return np.asarray(low + (high - low) * np.linspace(0, 1, BANDS + 1) ** 2)


def _draw_surface(
    canvas: Canvas, xs: Array, ys: Array, heights: Array, edges: Array, fills: list[str]
) -> None:
    contours = contour_generator(xs, ys, heights, fill_type=FillType.OuterCode)
    bounds = [-np.inf, *edges[1:-1], np.inf]
    for fill, low, high in zip(fills, bounds, bounds[1:], strict=False):
        outlines = [Path(points, codes) for points, codes in zip(*contours.filled(low, high), strict=True)]
        if outlines:
            edge = canvas.theme.blend(fill, canvas.theme.muted, 0.35)
            canvas.add(
                PathPatch(Path.make_compound_path(*outlines), fc=fill, ec=edge, lw=0.8 * canvas.points)
            )
    canvas.ramps["surface"] = np.array([rgba(fill) for fill in fills])


def _draw_axes(canvas: Canvas, plot: Plot, land: Landscape) -> None:
    """Draw the axes. Their names stand inside, where no tick can run into them."""
    plot.draw(canvas, grid=False)
    across, up = [tr("direction {n}", n=n) for n in (1, 2)]
    if land.exact:
        is_deep = any(layer > 1 for _, layer, _ in land.parameters)
        across, up = (
            letter + raised(layer if is_deep else "") + lowered(",".join(map(str, place)))
            for letter, layer, place in land.parameters
        )
    area, white = plot.rect, canvas.theme.text
    canvas.text(area.right - 8, area.bottom - 13, f"{across} →", NORMAL, white, "right")
    canvas.text(area.left + 8, area.top + 14, f"↑ {up}", NORMAL, white)


def _draw_key(canvas: Canvas, rect: Rect, edges: Array, ramps: list[list[str]]) -> None:
    """Draw beside the title the losses that the surface's colours stand for, and beneath those the dots'."""
    low, high = f"{number(edges[0], 2)}", f"≥ {number(edges[-2], 2)}"
    right = rect.right - 6 - canvas.measure(high) - 6
    title = canvas.measure(tr("Held-out loss surface"), 18, bold=True)
    left = max(right - 170, min(right - 40, rect.left + title + canvas.measure(low) + 18))
    canvas.text(left - 6, rect.top + 10, low, align="right")
    canvas.text(right + 6, rect.top + 10, high)
    rows = Rect(left, rect.top + 3, right, rect.top + 17).rows([1] * len(ramps))
    for row, ramp in zip(rows, ramps, strict=True):
        for cell, colour in zip(row.columns([1] * BANDS), ramp, strict=True):
            canvas.box(cell, colour)


def _add_notes(canvas: Canvas, land: Landscape) -> None:
    if land.exact:
        canvas.note(tr("exact: these two are all the trainable parameters"), tr("exact"))
    else:
        share = format_percent(land.variance)
        canvas.note(
            tr("a slice with {share} of the path's variance", share=share),
            tr("a slice, {share} of the variance", share=share),
        )
        canvas.note(tr("dot = recorded loss"), "")
    canvas.note(str(land.sample or ""), tr("sampled"))
