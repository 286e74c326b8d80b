"""The data's path across a map, with its branches and shortcuts. Only traced connections are drawn."""

import numpy as np
from matplotlib.collections import LineCollection

from netviz.analysis.model.blocks import Block, Item, MapLink
from netviz.analysis.model.graph import MapCell
from netviz.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.map.places import ARCS, Band, MapPlaces
from netviz.drawing.map.rows import Slot, slots

type Point = tuple[float, float]
NARROWEST = 14
"""In narrower blocks the branches would be a smear, and only the path is drawn."""
MANY_ARCS = 24


class Wires:
    """The lines of one map, gathered and then drawn at once beneath its cells."""

    def __init__(self, canvas: Canvas, places: MapPlaces, links: list[MapLink]) -> None:
        self._cells = places.cells
        self._lines: list[Array | list[Point]] = []
        self._arcs: list[Array] = []
        self._sums: list[Point] = []
        self._arrows: dict[str, list[Point]] = {">": [], "^": []}
        self._spans: dict[Item, tuple[Band, float, float]] = {}
        for band in places.bands:
            for column, (left, right) in zip(band.columns, band.spans, strict=True):
                for item in column if isinstance(column, list) else [column]:
                    self._spans[item] = band, left, right
                if isinstance(column, Block) and links:
                    self._block(column, band, left)
        arcs = set(places.arcs)
        for link in links:
            if link in arcs:
                self._arc(link)
            elif link.source:
                self._step(link.source, link.target)
        self._ends(links)
        self._draw(canvas, min(band.unit for band in places.bands), min(band.pitch for band in places.bands))

    def _block(self, block: Block, band: Band, left: float) -> None:
        own = slots(block)
        for slot in own:
            start, end = left + slot.part * band.unit, left + (slot.part + 1) * band.unit
            middle = (start + end) / 2
            if band.unit < NARROWEST:
                self._lines.append([(start, band.y), (end, band.y)])
            elif slot.above:
                self._branch(slot, band, start, middle)
            else:
                self._branch(slot, band, middle if slot.part == 0 and own[0].above else start, end)

    def _branch(self, slot: Slot, band: Band, start: float, end: float) -> None:
        """It takes the stretch of the path from `start` to `end`, and flows down through its cells."""
        branch, y = slot.branch, band.y
        rects = sorted((self._cells[cell] for cell in branch.cells), key=lambda rect: rect.y)
        first, last = rects[0], rects[-1]
        lane = (band.unit - first.width) / 2
        if slot.above:
            leaves, joins = first.left - lane / 3, first.x
            way = [(leaves, y), (leaves, first.y), (first.x, first.y), (joins, y)]
        else:
            shared = start > first.left
            leaves, joins = first.x + 0.3 * first.width if shared else first.left - lane / 3, end - lane / 3
            way = [
                (leaves, y),
                (leaves, first.y),
                (first.x, first.y),
                (last.x, last.y),
                (joins, last.y),
                (joins, y),
            ]
        self._lines += [way, [(start, y), (leaves, y)], [(joins, y), (end, y)]]
        if branch.shortcut:
            self._lines.append([(leaves, y), (joins, y)])
            self._sums.append((joins, y))

    def _port(self, item: Item, *, out: bool) -> Point:
        band, left, right = self._spans[item]
        if isinstance(item, MapCell):
            rect = self._cells[item]
            return rect.right if out else rect.left, rect.y
        return right if out else left, band.y

    def _step(self, source: Item, target: Item) -> None:
        start, end = self._port(source, out=True), self._port(target, out=False)
        if self._spans[source][0] is not self._spans[target][0]:
            self._leave(source)
            self._enter(target)
            return
        # The bend is over before any names of rows begin.
        bend = min(end[0], self._spans[source][2] + 14) if isinstance(target, Block) else end[0]
        middle = (start[0] + bend) / 2
        self._lines += [
            _curve(start, (middle, start[1]), (middle, end[1]), (bend, end[1])),
            [(bend, end[1]), end],
        ]

    def _arc(self, link: MapLink) -> None:
        """Under the cells, from the foot of its source up into its target."""
        band, _, right = self._spans[link.target]
        end = self._foot(link.target, link.entry)
        start = self._foot(link.source) if link.source else (band.rect.left + 4, band.y)
        if link.added:
            x, y = self._port(link.target, out=True)
            end = ((x + right) / 2 + 2, y)
            self._sums.append(end)
        else:
            self._arrows["^"].append((end[0], end[1] + 4))
        first, last = sorted((start[0], end[0]))
        between = [
            r.bottom
            for r in self._cells.values()
            if first <= r.x <= last and r.bottom <= band.rect.bottom + 1
        ]
        dip = max([start[1], end[1], *between]) + ARCS * min(1, 0.45 + (last - first) / band.rect.width) - 4
        turn = np.sign(end[0] - start[0]) * min(16, (last - first) / 2)
        down = _curve(start, (start[0], dip), (start[0], dip), (start[0] + turn, dip))
        self._arcs.append(
            np.concatenate([down, _curve((end[0] - turn, dip), (end[0], dip), (end[0], dip), end)])
        )

    def _foot(self, item: Item, under: MapCell | None = None) -> Point:
        rects = [self._cells[cell] for cell in (item.roles if isinstance(item, Block) else [item])]
        lowest = max((r for r in rects if under is None or r.x == self._cells[under].x), key=lambda r: r.y)
        return lowest.x, lowest.bottom

    def _ends(self, links: list[MapLink]) -> None:
        sources, targets = {link.source for link in links}, {link.target for link in links}
        for item in self._spans:
            if item in sources - targets:
                self._enter(item)
            elif item in targets - sources:
                self._leave(item)

    def _enter(self, item: Item) -> None:
        x, y = self._port(item, out=False)
        left = self._spans[item][0].rect.left
        opens_band = isinstance(item, Block) and x < left + 190
        self._lines.append([(left if opens_band else x - 14, y), (x, y)])

    def _leave(self, item: Item) -> None:
        x, y = self._port(item, out=True)
        self._lines.append([(x, y), (x + 12, y)])
        self._arrows[">"].append((x + 12, y))

    def _draw(self, canvas: Canvas, unit: float, pitch: float) -> None:
        theme = canvas.theme
        colour, width = theme.tint(theme.muted, 0.8), 1.4 if unit > 24 else 0.8
        faint = theme.tint(theme.muted, 0.35) if len(self._arcs) > MANY_ARCS else colour
        canvas.add(LineCollection(self._arcs, colors=faint, linewidths=width))
        canvas.add(LineCollection(self._lines, colors=colour, linewidths=width))
        for marker, points in self._arrows.items():
            xs, ys = np.reshape(points, (-1, 2)).T
            canvas.marks(xs, ys, None, min(8, pitch / 2), marker)
        size, (xs, ys) = min(13, unit / 3.6, pitch / 1.6), np.reshape(self._sums, (-1, 2)).T
        canvas.marks(xs, ys, None, size, changing=True)
        if size > 7:
            canvas.marks(xs, ys, theme.background, 0.66 * size, "+", markeredgewidth=1.6, changing=True)


def _curve(*points: Point) -> Array:
    t = np.linspace(0, 1, 14)
    return np.asarray(
        np.column_stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ points
    )
