"""The network as columns of dots and lines."""

import numpy as np
from matplotlib.path import Path

from netviz.analysis.model.weights import WeightReader
from netviz.analysis.model.wiring import DrawnLayer
from netviz.basics.arrays import Array
from netviz.drawing.artists.shapes import Shapes
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.activations import ActivationTiles
from netviz.drawing.network.arrows import draw_arrows
from netviz.drawing.network.captions import caption, draw_captions
from netviz.drawing.network.favourites import FavouriteTiles
from netviz.drawing.network.limits import ColourLimits
from netviz.drawing.network.places import DOT, FRAME, RING, SQUARE, Place, place, segments, sides
from netviz.drawing.network.plan import NetworkPlan
from netviz.drawing.network.tiles import STRIP, TileStrip
from netviz.drawing.scale import Pen, levels, logarithmic
from netviz.drawing.scene import Animated
from netviz.drawing.spots.network import network_spots
from netviz.drawing.spots.spot import Spot

WANTED = 88
"""The width of the column of targets."""

type Colouring = list[tuple[Array, DrawnLayer]]
"""Positions in a snapshot, with the layer whose scale they are on."""


class NetworkDrawing:
    """One run's dots, lines, boxes and tiles."""

    def __init__(self, canvas: Canvas, rect: Rect, plan: NetworkPlan, limits: ColourLimits) -> None:
        self._canvas, self._plan, self._reader = canvas, plan, WeightReader(plan.run)
        self._scale = limits
        self._parts: list[Animated] = []
        self._foreseen: dict[float, Array] = {}
        canvas.foreseers.append(self._foresee)
        if plan.tiles:
            strip, rect = rect.inset(top=rect.height - STRIP), rect.inset(bottom=STRIP)
            self._parts.append(TileStrip(canvas, strip, plan.tiles, plan.survey, self._reader))
        captions = {block: caption(block, limits) for block in plan.wiring.blocks.values()}
        responses: FavouriteTiles | ActivationTiles | None = None
        if plan.tiled == "examples":
            responses = FavouriteTiles(canvas, plan.run)
        elif plan.tiled:
            responses = activations = ActivationTiles(canvas, plan.run)
            for block, lines in captions.items():
                lines.append(activations.caption(block))
        probe = plan.run.probe
        has_wanted = plan.tiled == "sums" and probe is not None and probe.targets is not None
        if has_wanted:
            rect = rect.inset(right=min(WANTED, rect.width / 7))
        places, middles = place(canvas, rect, plan, 1 + max(map(len, captions.values()), default=0))

        self._places = places
        colouring = self._add_lines(places, limits.reach)
        draw_arrows(canvas, plan, places)
        draw_captions(canvas, rect, plan, places, captions)
        colouring += self._add_units(places)
        self._index = np.concatenate([np.zeros(0, int), *(index for index, _ in colouring)])
        self._limits = np.array([limits.by_block[block] for index, block in colouring for _ in index])

        for block in captions:
            if block.layer and block.is_box:
                canvas.box(places[block].box, outline=canvas.theme.tint(canvas.theme.muted, 0.6))
            if responses:
                responses.add(block, places[block])
        if has_wanted and isinstance(responses, ActivationTiles) and captions:
            last = list(captions)[-1]
            if last.layer and last.layer.node.output:
                responses.add_wanted(rect.right + places[last].radius + 8, last, places[last])
        if responses:
            self._parts.append(responses)
        for x, column in zip(middles, plan.columns, strict=True):
            if not column:
                canvas.marks([x - 12, x, x + 12], [rect.y - 14] * 3, None, 5)

    def show(self, t: float) -> None:
        found = self._foreseen[t] if t in self._foreseen else self._levels([t])[0]
        lines = len(self.strokes.segments)
        self.strokes.levels = found[:lines]
        self._units.colours[self._biased] = self.strokes.pen.colours[found[lines:]]
        for part in self._parts:
            part.show(t)

    def spots(self) -> list[Spot]:
        return network_spots(self._plan, self._places, self.strokes.segments)

    def _foresee(self, times: list[float]) -> None:
        found = self._levels(times)
        self._foreseen = dict(zip(times, found, strict=True))
        self.strokes.expect(found[:, : len(self.strokes.segments)])

    def _levels(self, times: list[float]) -> Array:
        """The level of each line and then of each dot, with a row for each time."""
        values = np.array([self._reader.at(t, self._index, self._plan.options.edges) for t in times])
        if self._scale.decades and self._scale.shared:
            return levels(logarithmic(values, self._scale.shared, self._scale.decades), 1)
        return levels(values, self._limits)

    def _add_lines(self, places: dict[DrawnLayer, Place], reach: float) -> Colouring:
        groups, theme = self._plan.wiring.lines, self._canvas.theme
        join = sides if self._plan.tiled else segments
        ends = [join(places[g.source].circles[g.starts], places[g.target].circles[g.ends]) for g in groups]
        radius = min((places[group.target].radius for group in groups), default=1)
        crowd = max((len(group.index) for group in groups), default=1) * (19 / radius) ** 0.5
        widest = float(np.clip(radius * (0.22 if self._plan.tiled else 0.36), 1.5, 10))
        pen = Pen.make(theme, widest, reach=reach, lines=max(1, int(crowd)), points=self._canvas.points)
        strokes = Strokes(np.concatenate([np.zeros((0, 2, 2)), *ends]), pen, theme.background)
        self.strokes = self._canvas.add(strokes, changing=True)
        return [(group.index, group.target) for group in groups]

    def _add_units(self, places: dict[DrawnLayer, Place]) -> Colouring:
        biases = {block: block.biases for block in places}
        shapes = [_unit_shape(block) for block in places for _ in block.units]
        self._biased = np.flatnonzero([shape is DOT for shape in shapes])
        circles = np.concatenate([np.zeros((0, 4)), *(where.circles for where in places.values())])
        if self._plan.tiled:  # the bias is the colour of the tile's frame
            shapes = [shape if shape is SQUARE else FRAME for shape in shapes]
            circles[:, 2:] += np.minimum(2, circles[:, 3:] / 8)
        theme = self._canvas.theme
        units = Shapes(shapes, circles, theme.tint(theme.muted, 0.75), theme.background)
        self._units = self._canvas.add(units, changing=True)
        dots = [(p.x, p.ellipsis + dy) for p in places.values() if p.ellipsis for dy in (-4.5, 0, 4.5)]
        if dots:
            xs, ys = np.transpose(dots)
            self._canvas.marks(xs, ys, None, 2.6, changing=True, snap=False)
        return [(index, block) for block, index in biases.items() if index is not None]


def _unit_shape(block: DrawnLayer) -> Path:
    if block.matrix is None:
        return SQUARE
    return RING if block.biases is None else DOT
