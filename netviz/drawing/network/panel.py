"""The network as columns of dots and lines."""

import numpy as np

from netviz.analysis.matrix import positions
from netviz.analysis.playhead import Playhead
from netviz.analysis.wiring import Block
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import NORMAL, SMALL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.arrows import draw_arrows
from netviz.drawing.network.limits import Limits
from netviz.drawing.network.maps import STRIP, draw_strip, matrix_map, short_name
from netviz.drawing.network.plan import BOX, LINE, Place, Plan
from netviz.drawing.network.units import DOT, RING, SQUARE, Units, segments
from netviz.drawing.numbers import tick
from netviz.drawing.scale import Pen, levels
from netviz.drawing.scene import Panel
from netviz.options import Options
from netviz.runfile.table import Array


class NetworkPanel:
    def __init__(self, canvas: Canvas, rect: Rect, plan: Plan, limits: Limits, options: Options) -> None:
        self._canvas, self._plan, self._quantity = canvas, plan, options.edges
        self._playhead = Playhead(plan.run)
        self._parts: list[Panel] = []
        captions = {block: _caption(block, limits) for block in plan.wiring.blocks.values()}
        places, middles = plan.place(rect, 1 + max(map(len, captions.values()), default=0))

        line_index, line_limits = self._add_lines(places, limits)
        draw_arrows(canvas, plan, places)
        for block, caption in captions.items():
            self._annotate(block, places[block], caption, rect)
        bias_index, bias_limits = self._add_units(places, limits)
        self._index = np.concatenate([line_index, bias_index])
        self._limits = np.concatenate([line_limits, bias_limits])

        height = next((place.cell.y for place in places.values()), rect.y)
        for x, nodes in zip(middles, plan.diagram.columns, strict=True):
            if not nodes:
                canvas.marks([x - 12, x, x + 12], [height] * 3, None, 5)
        if plan.maps:
            strip = rect.inset(top=rect.height - STRIP)
            self._parts += draw_strip(canvas, strip, plan.maps, plan.survey, self._playhead)

    def show(self, t: float) -> None:
        found = levels(self._playhead.at(t, self._index, self._quantity), self._limits)
        self.strokes.levels, biases = np.split(found, [len(self.strokes.segments)])
        self.units.paint(self._biased, self.strokes.pen.colours[biases])
        for part in self._parts:
            part.show(t)

    def _add_lines(self, places: dict[Block, Place], limits: Limits) -> tuple[Array, Array]:
        groups, theme = self._plan.wiring.lines, self._canvas.theme
        ends = [
            segments(_circles(places[g.source])[g.starts], _circles(places[g.target])[g.ends]) for g in groups
        ]
        radius = max((places[group.target].radius for group in groups), default=1)
        crowd = max((len(group.index) for group in groups), default=1) * (19 / radius) ** 0.5
        pen = Pen.make(
            theme, float(np.clip(radius * 0.36, 1.5, 7)), reach=limits.reach, lines=max(1, int(crowd))
        )
        strokes = Strokes(np.concatenate([np.zeros((0, 2, 2)), *ends]), pen, theme.background)
        self.strokes = self._canvas.add(strokes, changing=True)
        return _joined([(group.index, limits.by_block[group.target]) for group in groups])

    def _add_units(self, places: dict[Block, Place], limits: Limits) -> tuple[Array, Array]:
        biases = {block: block.biases for block in places}
        shapes = [
            SQUARE if block.matrix is None else RING if biases[block] is None else DOT
            for block in places
            for _ in block.units
        ]
        self._biased = np.flatnonzero([shape is DOT for shape in shapes])
        circles = np.concatenate([np.zeros((0, 3)), *map(_circles, places.values())])
        self.units = Units(self._canvas, shapes, circles)
        for place in places.values():
            if place.ellipsis is not None:
                ys = place.ellipsis + np.array([-4.5, 0, 4.5])
                self._canvas.marks([place.x] * 3, ys, None, 2.6, changing=True, snap=False)
        return _joined(
            [(index, limits.by_block[block]) for block, index in biases.items() if index is not None]
        )

    def _annotate(self, block: Block, place: Place, caption: list[str], rect: Rect) -> None:
        assert block.layer
        canvas, cell = self._canvas, place.cell
        width = min(max(cell.width, 106) - 6, 2 * min(cell.x - rect.left, rect.right - cell.x) + 40)
        name = short_name(canvas, block.layer.name, width)
        size = NORMAL if not caption and canvas.measure(name, NORMAL) < width and cell.width > 200 else SMALL
        for row, text in enumerate([name, *caption]):
            canvas.text(cell.x, cell.bottom + 14 + row * LINE, text, size, align="center", width=width + 1)

        is_input = block.layer.kind == "input"
        edge = 0 if is_input else len(self._plan.diagram.columns) - 1
        at_edge = any(self._plan.wiring.blocks[n] is block for n in self._plan.diagram.columns[edge])
        pitch = min(np.diff(place.ys), default=np.inf)
        if at_edge and pitch >= SMALL:
            x = place.x + (place.radius + 8) * (-1 if is_input else 1)
            room = 8 + (x - rect.left if is_input else rect.right - x)
            for y, name in zip(place.ys, self._plan.names(block), strict=False):
                size = NORMAL + 2 * (pitch > 40 and len(name) < 4) if pitch > NORMAL + 2 else SMALL
                canvas.text(x, y, name, size, canvas.theme.text, "right" if is_input else "left", width=room)
        if block.is_box:
            self._add_box(block, Rect(cell.x - BOX, cell.top, cell.x + BOX, cell.bottom))

    def _add_box(self, block: Block, rect: Rect) -> None:
        """The one form for every other kind of layer: a map of each of its largest tensors."""
        assert block.layer
        canvas = self._canvas
        canvas.box(rect, outline=canvas.theme.tint(canvas.theme.muted, 0.6))
        tensors = {role: p for role, p in block.layer.parameters.items() if p.info.stored_size}
        roles = [role for role in tensors if len(tensors[role].info.shape) > 1] or list(tensors)
        roles = roles[: max(1, int(rect.height // 100))]
        for role, cell in zip(roles, rect.inset(7, 4, 7, 4).rows([1] * len(roles)), strict=True):
            index = np.atleast_1d(positions(tensors[role]))
            area = cell.inset(top=LINE + 3 * (len(roles) > 1) if len(roles) > 1 else 4, bottom=LINE + 3)
            heat_map, _ = matrix_map(
                canvas, area, index.reshape(len(index), -1), self._plan.survey, self._playhead
            )
            self._parts.append(heat_map)
            if len(roles) > 1:
                label = role.replace("weight", "").strip("_.") or role
                canvas.text(cell.x, cell.top + 10, label, align="center", width=rect.width - 8)
            canvas.text(cell.x, cell.bottom - 9, f"±{tick(heat_map.limit)}", align="center")


def _caption(block: Block, limits: Limits) -> list[str]:
    """What goes under a layer's name."""
    assert block.layer
    kind = "" if block.layer.kind in ("dense", "input") and not block.is_box else block.layer.kind
    if block.matrix and block.matrix.kernel:
        kind += " " + "×".join(map(str, block.matrix.kernel))
    count = f"{len(block.units)} of {block.total:,}" if 0 < len(block.units) < block.total else ""
    limit = f"±{tick(limits.by_block[block])}" if block.matrix and limits.shared is None else ""
    return [line for line in (kind, count, limit) if line]


def _circles(place: Place) -> Array:
    return np.column_stack(np.broadcast_arrays(place.x, place.ys, place.radius))


def _joined(parts: list[tuple[Array, float]]) -> tuple[Array, Array]:
    """All the positions, and the limit that goes with each."""
    index = np.concatenate([np.zeros(0, int), *(index for index, _ in parts)])
    return index, np.repeat([limit for _, limit in parts], np.array([len(index) for index, _ in parts], int))
