"""What one run's picture holds, decided before anything is placed or drawn."""

from typing import Literal

import numpy as np

from netviz.analysis.inside.record import has_looks
from netviz.analysis.model.columns import STACK, choose_layers
from netviz.analysis.model.weights import WeightSurvey
from netviz.analysis.model.wiring import DrawnLayer, Wiring
from netviz.basics.messages import keyword
from netviz.drawing.network.tiles import STRIP, find_tiles
from netviz.errors import NetvizError
from netviz.options import Options
from netviz.runfile.header import Edge
from netviz.runfile.inside import FAVOURITES
from netviz.runfile.run import ProbeRecord, Run

COLUMN = 116
"""The width that a column and its caption need."""
LINE = 17
"""The height of a line of small text, and the least room that a unit gets by default."""

MOST_BITS = 6


class NetworkPlan:
    """The layers, units and tiles that fit a rectangle."""

    def __init__(self, size: tuple[float, float], run: Run, survey: WeightSurvey, options: Options) -> None:
        self.run, self.survey, self.options = run, survey, options
        width, height = size
        stack = int(np.clip(height // 150, 1, STACK))
        # In a small cell, short captions are better than losing the layers of a small network.
        columns = max(int(width // COLUMN), 5 if width > 3 * COLUMN else 4)
        self.layers = choose_layers(run.header, columns, options.layers, stack)
        self.wiring = self._wire(height)
        self.tiled = _tile_kind(run) if options.nodes == "activations" else None
        self.stretch = 1
        """How many examples stand side by side for each unit."""
        if self.tiled == "examples":
            self.stretch = int(np.clip(width / len(self.layers.columns) // 56, 1, FAVOURITES))
        self.tiles = find_tiles(self.wiring) if height > 3 * STRIP and not self.tiled else None
        if self.tiles:
            self.wiring = self._wire(height - STRIP)
            self.tiles = find_tiles(self.wiring)
        self._column_of = {n: number for number, nodes in enumerate(self.layers.columns) for n in nodes}
        # Arcs run over the top, so the layers that they touch stand highest in their columns.
        high = {n for edge in self.wiring.arrows if self.is_arc(edge) for n in (edge.source, edge.target)}
        self.columns = [
            [self.wiring.blocks[n] for n in sorted(nodes, key=lambda n: n not in high)]
            for nodes in self.layers.columns
        ]

    def is_arc(self, edge: Edge) -> bool:
        return edge.kind == "skip" or self.length(edge) > 1

    def length(self, edge: Edge) -> int:
        return self._column_of[edge.target] - self._column_of[edge.source]

    def names(self, block: DrawnLayer) -> list[str]:
        """What the shown units are called, for an input at the left edge or an output at the right."""
        info, nodes = self.run.header.probe, self.run.header.nodes
        if info is None or block.layer is None:
            return []
        if block.layer.kind == "input" and block in self.columns[0]:
            names = info.input_names if sum(node.kind == "input" for node in nodes) == 1 else None
        elif block.layer.node.output and block in self.columns[-1]:
            names = info.output_names if sum(node.output for node in nodes) == 1 else None
            if names is None and info.kind == "classes":
                return [str(unit) for unit in block.units]
        else:
            return []
        return [names[unit] for unit in block.units] if names and len(names) == block.total else []

    def _wire(self, height: float) -> Wiring:
        columns = self.layers.columns
        room = {n: max(3, int(height / len(nodes) // LINE) - 2) for nodes in columns for n in nodes}
        return Wiring(self.run, self.layers, self.survey, self.options.max_units, room)


def has_sums(probe: ProbeRecord) -> bool:
    """Whether the inputs are just two numbers, spelt out in bits."""
    bits = [operand.bits for operand in probe.info.operands]
    inputs = probe.inputs.row_shape if probe.inputs else None
    return len(bits) == 2 and max(bits) <= MOST_BITS and inputs == (sum(bits),)


def _tile_kind(run: Run) -> Literal["sums", "plane", "examples"]:
    """What a neuron's picture is drawn over."""
    probe = run.probe
    if probe and (has_sums(probe) or probe.info.plane):
        return "sums" if has_sums(probe) else "plane"
    if probe and has_looks(run) and any(name.startswith("inside/favourites") for name in run.tables):
        return "examples"
    raise NetvizError(
        f"{keyword('nodes', 'activations')} needs a probe, and a model of one or two inputs, of two "
        "operands, or of images with up to eight layers, as in the tasks circle, adder and conv."
    )
