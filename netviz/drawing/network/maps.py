"""Heat maps and tiles of how the weights have changed, for what lines cannot show."""

from dataclasses import dataclass
from math import ceil, prod
from typing import Literal

import numpy as np

from netviz.analysis.weights import WeightReader, WeightSurvey
from netviz.analysis.wiring import DrawnLayer, Wiring
from netviz.arrays import Array, spread
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import limit_for
from netviz.drawing.scale import heat, levels
from netviz.wording.numbers import format_tick
from netviz.words import tr

STRIP = 142
"""The height of the row of maps under a network, captions included."""
NARROWEST, WIDEST, GAP = 130, 250, 22
TILES = 12


@dataclass(frozen=True)
class WeightMap:
    """The weights that one map under the network will show."""

    name: str
    index: Array
    """(rows, columns) positions in a snapshot, or (tiles, channels, rows, columns)."""
    whole: tuple[int, ...]
    """The shape of the whole matrix; for tiles, their number in the whole layer."""
    tiles: Literal["kernels", "fields"] | None = None


def strip_maps(wiring: Wiring, width: float) -> list[WeightMap]:
    """Tiles for a first layer that reads images, and the whole matrix for each layer shown in part."""
    maps = []
    for block in wiring.blocks.values():
        sources = [lines.source for lines in wiring.lines if lines.target is block]
        if not (block.layer and block.matrix) or block.layer.kind == "norm":
            continue
        name, weights = block.layer.title, block.matrix
        if tiles := _tiles(block, sources):
            maps.append(tiles)
        elif any(len(end.units) < end.total for end in (block, *sources)):
            index = weights.index.reshape(len(weights.units), -1).T
            per_unit = prod(block.layer.parameters["weight"].info.shape) // weights.shape[0]
            maps.append(WeightMap(name, index, (per_unit, weights.shape[0])))
    return maps[: max(1, int((width + GAP) // (NARROWEST + GAP)))]


def _tiles(block: DrawnLayer, sources: list[DrawnLayer]) -> WeightMap | None:
    assert block.layer and block.matrix
    first = sources[0].layer
    if len(sources) > 1 or first is None or first.kind != "input":
        return None
    index = block.matrix.index[block.matrix.rows(block.units[:TILES])]
    shape, kernels = first.node.shape or (), len(block.matrix.kernel) == 2
    if kernels:
        shape = (index.shape[1], *block.matrix.kernel)
    elif shape == (784,):  # flattened before the model saw it, but hardly anything else has this size
        shape = (28, 28)
    image = len(shape) == 2 or (len(shape) == 3 and shape[0] <= 4)
    if not image or prod(shape) != index[0].size or min(shape[-2:]) < 2:
        return None
    return WeightMap(
        block.layer.title,
        index.reshape(len(index), -1, *shape[-2:]),
        (block.total,),
        "kernels" if kernels else "fields",
    )


class HeatMap:
    """A map of the change since the first snapshot. `index` is (rows, columns, values that are averaged)."""

    def __init__(
        self, canvas: Canvas, cells: Cells, index: Array, survey: WeightSurvey, reader: WeightReader
    ) -> None:
        self._cells, self._index, self._reader = canvas.add(cells, changing=True), index, reader
        self._heat, self.shape = heat(canvas.theme), index.shape[:2]
        shown = index[index >= 0]
        # Where few values have changed, as in an embedding, the largest of them sets the scale.
        size = 1.5 * float(survey.sizes(shown, "change").max()) or survey.largest_change(shown)
        self.limit = limit_for(size)
        self.label = f"±{format_tick(self.limit)}"
        if not size:
            self.label = tr("unchanged") if survey.is_unchanged(int(shown[0])) else tr("0 as shown")
        self._blank = np.nonzero(index[..., 0] < 0)
        self._background = cells.colours[0, 0].copy()

    def show(self, t: float) -> None:
        change = self._reader.at(t, self._index, "change")
        with np.errstate(over="ignore", invalid="ignore"):
            change = change[..., 0] if change.shape[2] == 1 else change.mean(axis=2)
        self._cells.colours = self._heat.take(levels(change, self.limit), axis=0)
        self._cells.colours[self._blank] = self._background


def matrix_map(
    canvas: Canvas, rect: Rect, index: Array, survey: WeightSurvey, reader: WeightReader
) -> HeatMap:
    """Too large a matrix gives evenly spaced rows and columns; averaging them would cancel out."""
    rows, columns = (
        spread(count, count if count <= room else max(1, int(room / 2)))
        for count, room in zip(index.shape, (rect.height, rect.width), strict=True)
    )
    index = index[rows[:, None], columns, None]
    return HeatMap(canvas, Cells(rect, index.shape[:2], canvas.theme.background), index, survey, reader)


def draw_strip(
    canvas: Canvas, rect: Rect, maps: list[WeightMap], survey: WeightSurvey, reader: WeightReader
) -> list[HeatMap]:
    shares = [1.6 if item.tiles else 1 for item in maps]
    spare = max(0, rect.width - WIDEST * sum(shares) * 0.85 - GAP * (len(maps) - 1))
    drawn = []
    for item, cell in zip(maps, rect.inset(spare / 2, 0, spare / 2).columns(shares, GAP), strict=True):
        area = cell.inset(top=14, bottom=36)
        if item.tiles:
            heat_map = _tile_map(canvas, area, item.index, survey, reader)
            count, channels, rows, columns = item.index.shape
            tiles = tr("{n} kernels", n=count) if item.tiles == "kernels" else tr("{n} fields", n=count)
            sizes = [size := f"{tiles}, {rows} × {columns}"]
            if channels > 1:
                sizes = [
                    tr("{size}, mean of {n} channels", size=size, n=channels),
                    tr("{size}, mean", size=size),
                ]
        else:
            heat_map = matrix_map(canvas, area, item.index, survey, reader)
            whole, part = (" × ".join(f"{n:,}" for n in shape) for shape in (item.whole, heat_map.shape))
            sizes = [tr("all {whole}", whole=whole)]
            if item.whole != heat_map.shape:
                sizes = [
                    tr("{part} of {whole}", part=part, whole=whole),
                    tr("part of {whole}", whole=whole),
                    tr("in part"),
                ]
        limit = heat_map.label
        name = short_name(canvas, item.name, cell.width + GAP / 2 - canvas.measure(f": {limit}"))
        canvas.text(cell.x, area.bottom + 13, f"{name}: {limit}", align="center")
        canvas.text(cell.x, area.bottom + 30, canvas.fit(sizes, cell.width + GAP / 2), align="center")
        drawn.append(heat_map)
    return drawn


def _tile_map(
    canvas: Canvas, rect: Rect, tiles: Array, survey: WeightSurvey, reader: WeightReader
) -> HeatMap:
    count, channels, height, width = tiles.shape
    across = max(
        range(1, count + 1), key=lambda n: min(rect.width / n / width, rect.height / ceil(count / n) / height)
    )
    down = ceil(count / across)
    padded = np.full((down * across, channels, height, width), -1)
    padded[:count] = tiles
    index = padded.reshape(down, across, channels, height, width).transpose(0, 3, 1, 4, 2)
    index = index.reshape(down * height, across * width, channels)
    area = rect.fit(across * width / (down * height))
    cells = Cells(area, index.shape[:2], canvas.theme.background, 3, (height, width))
    return HeatMap(canvas, cells, index, survey, reader)


def short_name(canvas: Canvas, name: str, width: float) -> str:
    """A layer's name, losing its front first, as the end says the most."""
    parts = name.split(".")
    tails = [".".join(parts[n:]) for n in range(1, len(parts))]
    if parts[-1].isdigit() and not any(canvas.measure(f"…{tail}") <= width for tail in tails[:-1]):
        tails = [name[-n:] for n in range(min(len(name) - 1, 40), 0, -1)]  # a bare number would say nothing
    return canvas.fit([name, *(f"…{tail}" for tail in tails)], width)
