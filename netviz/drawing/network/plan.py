"""Where the layers and units of a network go. Positions never move."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from netviz.analysis.diagram import Diagram, diagram
from netviz.analysis.survey import Survey
from netviz.analysis.wiring import Block, Wiring
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.maps import STRIP, Map, strip_maps
from netviz.options import Options
from netviz.runfile.run import Run
from netviz.runfile.table import Array

COLUMN = 116
"""The least width of a column, which its caption needs."""
LINE = 17
BOX = 36
"""Half the width of a layer that is drawn as a box."""
ARCS = 34
"""The height kept free above the columns for arcs."""
NAME_WIDTH = 130


@dataclass(frozen=True)
class Place:
    x: float
    ys: Array
    radius: float
    cell: Rect
    """The room for the units; the caption goes beneath it."""
    ellipsis: float | None
    """The height of the mark for omitted units."""


class Plan:
    """What one run's picture holds and where, before anything is drawn."""

    def __init__(
        self, canvas: Canvas, size: tuple[float, float], run: Run, survey: Survey, options: Options
    ) -> None:
        self.run, self.survey, self._canvas, self._options = run, survey, canvas, options
        width, height = size
        stack = int(np.clip(height // 150, 1, 3))
        self.diagram: Diagram = diagram(run.header, max(3, int(width // COLUMN)), options.layers, stack)
        self.wiring = self._wire(height)
        self.maps: list[Map] = strip_maps(self.wiring, width) if height > 3.2 * STRIP else []
        if self.maps:
            self.wiring = self._wire(height - STRIP)
            self.maps = strip_maps(self.wiring, width)
        self.column_of = {n: number for number, nodes in enumerate(self.diagram.columns) for n in nodes}

    def _wire(self, height: float) -> Wiring:
        columns = self.diagram.columns
        room = {n: max(3, int((height / len(nodes) - 2 * LINE) // LINE)) for nodes in columns for n in nodes}
        return Wiring(self.run, self.diagram, self.survey, self._options.max_units, room)

    def names(self, block: Block) -> list[str]:
        """What the shown units of an input or output are called."""
        layer, info = block.layer, self.run.header.probe
        if layer is None or not (layer.kind == "input" or layer.node.output):
            return []
        ends = [
            node
            for node in self.run.header.nodes
            if (node.kind == "input", node.output) == (layer.kind == "input", layer.node.output)
        ]
        given = info and len(ends) == 1 and (info.input_names if layer.kind == "input" else info.output_names)
        if given and len(given) == block.total:
            return [given[unit] for unit in block.units]
        numbered = layer.kind != "input" and info and info.kind == "classes" and block.total > 1
        return [str(unit) for unit in block.units] if numbered else []

    def place(self, rect: Rect, caption_lines: int) -> tuple[dict[Block, Place], list[float]]:
        """Each block's place, and the middle of each column."""
        columns, blocks = self.diagram.columns, self.wiring.blocks
        if self.maps:
            rect = rect.inset(bottom=STRIP)
        if any(
            edge.kind == "skip" or self.column_of[edge.target] > self.column_of[edge.source] + 1
            for edge in self.wiring.arrows
        ):
            rect = rect.inset(top=ARCS)
        xs = self._middles(rect)
        half = min(np.diff(xs), default=rect.width) / 2
        cells = {
            blocks[n]: Rect(x - half, cell.top, x + half, cell.bottom - caption_lines * LINE - 6)
            for nodes, x in zip(columns, xs, strict=True)
            if nodes
            for n, cell in zip(nodes, rect.rows([1] * len(nodes), 8), strict=True)
        }
        pitch = min((cell.height / _slots(block) for block, cell in cells.items()), default=1)
        largest = 30 if self._options.nodes == "activations" else 19
        radius = float(np.clip(pitch * (0.44 if largest > 19 else 0.34), 1, min(largest, half / 3.5)))
        places = {}
        for block, cell in cells.items():
            own = (
                max(radius, min(8, cell.height / _slots(block) * 0.34))
                if self._options.max_units is None
                else radius
            )
            places[block] = _place(
                block, cell.x + BOX * block.is_box, cell, min(own, 4) if block.is_box else own
            )
        for n, block in blocks.items():
            if block.inlet:
                before = xs[self.column_of[n] - 1] if self.column_of[n] else None
                x = rect.left + 8 if before is None else before + 0.45 * (cells[block].x - before) + 14
                places[block.inlet] = _place(block.inlet, x, cells[block], min(radius, 4))
        return places, xs

    def _middles(self, rect: Rect) -> list[float]:
        columns, blocks = self.diagram.columns, self.wiring.blocks
        if not columns:
            return []

        def margin(nodes: Sequence[int]) -> float:
            names = [self._canvas.measure(name, NORMAL) for n in nodes for name in self.names(blocks[n])]
            return max(44, min(max(names, default=0), NAME_WIDTH, rect.width / 6) + 30) if nodes else 12

        def inlet(nodes: Sequence[int]) -> bool:
            return any(blocks[n].inlet for n in nodes)

        # Lines need the width; an arrow into a box or an ellipsis needs less.
        gaps = [
            1.25 if inlet(b) and a else 1 if a and b else 0.95 if inlet(b) else 0.55
            for a, b in pairwise(columns)
        ]
        gaps.insert(0, 0.6 * inlet(columns[0]))
        left, right = rect.left + margin(columns[0]) * (not gaps[0]), rect.right - margin(columns[-1])
        if not sum(gaps):
            return [rect.x]
        return list(left + np.cumsum(gaps) / sum(gaps) * (right - left))


def _slots(block: Block) -> float:
    return max(1, len(block.units) + (0 < len(block.units) < block.total))


def _place(block: Block, x: float, cell: Rect, radius: float) -> Place:
    slots = _slots(block)
    pitch = min(cell.height / slots, max(7 * radius, cell.height / (slots + 1.5)))
    ys = cell.y + (np.arange(slots) - (slots - 1) / 2) * pitch
    count = len(block.units)
    return Place(
        x, ys[:count], radius, cell, max(ys[-1], ys[count - 1] + radius + 8) if 0 < count < slots else None
    )
