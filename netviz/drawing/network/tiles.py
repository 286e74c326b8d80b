"""What the first layer has learnt to look for in an image: its kernels, or its units' receptive fields."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.analysis.model.weights import WeightReader, WeightSurvey
from netviz.analysis.model.wiring import DrawnLayer, Wiring
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import leading
from netviz.drawing.network.limits import limit_for
from netviz.drawing.scale import heat, levels
from netviz.wording.numbers import format_tick

STRIP = 92
"""The height of the row of tiles under a network, with its caption."""
MOST_TILES = 12


@dataclass(frozen=True)
class TileSet:
    """The weights that the tiles under a network will show."""

    name: str
    index: Array
    """(tiles, channels, rows, columns) positions in a snapshot."""
    kernels: bool


def find_tiles(wiring: Wiring) -> TileSet | None:
    """The tiles of the first layer that reads images. Other weights have no order that shows anything."""
    for block in wiring.blocks.values():
        sources = [lines.source for lines in wiring.lines if lines.target is block]
        if len(sources) == 1 and (found := _tiles(block, sources[0])):
            return found
    return None


def _tiles(block: DrawnLayer, source: DrawnLayer) -> TileSet | None:
    if not (block.layer and block.matrix and source.layer):
        return None
    if source.layer.kind != "input" or block.layer.kind == "norm":
        return None
    index = block.matrix.index[block.matrix.rows(block.units[:MOST_TILES])]
    shape, kernels = source.layer.node.shape or (), len(block.matrix.kernel) == 2
    if kernels:
        shape = (index.shape[1], *block.matrix.kernel)
    elif shape == (784,):  # flattened before the model saw it, but hardly anything else has this size
        shape = (28, 28)
    image = len(shape) == 2 or (len(shape) == 3 and shape[0] <= 4)
    if not image or prod(shape) != index[0].size or min(shape[-2:]) < 2:
        return None
    return TileSet(block.layer.title, index.reshape(len(index), -1, *shape[-2:]), kernels)


class TileStrip:
    """A row of tiles, of the change since the first snapshot. Channels are averaged."""

    def __init__(
        self, canvas: Canvas, rect: Rect, tiles: TileSet, survey: WeightSurvey, reader: WeightReader
    ) -> None:
        count, channels, rows, columns = tiles.index.shape
        self._index = tiles.index.transpose(2, 0, 3, 1).reshape(rows, count * columns, channels)
        self._reader, self._heat = reader, heat(canvas.theme)
        area = rect.inset(top=12, bottom=24).fit(count * (columns + 0.08 * rows) / rows)
        cells = Cells(
            area, self._index.shape[:2], canvas.theme.background, 0.08 * area.height, (rows, columns)
        )
        self._cells = canvas.add(cells, changing=True)
        size = 1.5 * float(survey.sizes(self._index, "change").max()) or survey.largest_change(self._index)
        self._limit = limit_for(size)
        facts = {"layer": tiles.name, "n": count, "rows": rows, "columns": columns}
        kernels = tr("{layer}: {n} kernels, {rows} × {columns}", **facts)
        parts = [kernels if tiles.kernels else tr("{layer}: {n} fields, {rows} × {columns}", **facts)]
        if count == 1:
            parts = [f"{tiles.name}: {rows} × {columns}"]
        parts.append(tr("change ±{limit}", limit=format_tick(self._limit)) if size else tr("unchanged"))
        if channels > 1:
            parts.append(tr("mean of {n} channels", n=channels))
        canvas.text(rect.x, area.bottom + 14, canvas.fit(leading(parts), rect.width), align="center")

    def show(self, t: float) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            change = self._reader.at(t, self._index, "change").mean(axis=2)
        self._cells.colours = self._heat.take(levels(change, self._limit), axis=0)
