"""Each neuron as a tile of its activation over a grid: of one or two inputs, or of two operands."""

import numpy as np

from netviz.analysis.chain import chain_at, dense_layers, layers_at
from netviz.analysis.model.wiring import DrawnLayer
from netviz.basics.arrays import Array, latest, spread
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import SMALL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import limit_for
from netviz.drawing.network.places import Place
from netviz.drawing.network.plan import has_sums
from netviz.drawing.shades import Shades
from netviz.drawing.theme import rgba
from netviz.maths.encoding import bits_of
from netviz.maths.network import forward
from netviz.runfile.run import ProbeRecord, Run
from netviz.wording.numbers import format_tick

GRID = 32
_RANGES = {"sigmoid": (0.5, 0.5), "softmax": (0.5, 0.5), "tanh": (0, 1)}


def _grid(probe: ProbeRecord) -> Array:
    """The inputs that a tile is drawn over, as (rows, columns, inputs) from the top down."""
    if has_sums(probe):
        first, second = (operand.bits for operand in probe.info.operands)
        b, a = np.meshgrid(np.arange(2**second), np.arange(2**first)[::-1])
        return np.hstack([bits_of(a.ravel(), first), bits_of(b.ravel(), second)]).reshape(*a.shape, -1)
    axes = [np.linspace(low, high, GRID) for low, high in np.reshape(probe.info.plane or (), (-1, 2))]
    return np.stack(np.meshgrid(axes[0], axes[-1][::-1])[: len(axes)], axis=-1)


class ActivationTiles:
    """Each neuron's activation, recomputed by a forward pass that is first checked against the real model."""

    def __init__(self, canvas: Canvas, run: Run) -> None:
        self._probe = chain_at(run, int(run.steps[0])).probe
        self._canvas, self._run, self._layers = canvas, run, dense_layers(run)
        grid = _grid(self._probe).astype(float)
        self._shape, self._inputs = grid.shape[:2], grid.reshape(-1, grid.shape[2])

        samples = [self._activations(snapshot) for snapshot in spread(len(run.steps), 8)]
        self._ranges = []
        for depth, name in enumerate([None, *(layer.activation for layer in self._layers)]):
            sizes = np.nan_to_num([np.abs(sample[depth]).max() for sample in samples], posinf=0)
            is_bit = has_sums(self._probe) and (not depth or name == "sigmoid")  # dark is 0, and light is 1
            usual = _RANGES.get(name or "", (0, limit_for(float(np.median(sizes)))))
            self._ranges.append((0, 1) if is_bit else usual)
        self._is_signed = [
            centre or any((sample[depth] < 0).any() for sample in samples)
            for depth, (centre, _) in enumerate(self._ranges)
        ]
        self._shades = Shades(canvas, signed=any(self._is_signed))
        self._tiles: list[tuple[int, Array, Cells]] = []
        self._shown = -1

    def caption(self, block: DrawnLayer) -> str:
        depth = self._depth(block)
        centre, reach = self._ranges[depth]
        low = centre - reach if self._is_signed[depth] else 0
        return tr("{low} to {high}", low=format_tick(low), high=format_tick(centre + reach))

    def add(self, block: DrawnLayer, place: Place) -> None:
        self._tiles.append((self._depth(block), block.units, self._column(place.x, place, changing=True)))

    def add_wanted(self, x: float, block: DrawnLayer, place: Place) -> None:
        """The targets beside the outputs. Pairs that the probe lacks stay empty."""
        probe = self._probe
        assert probe.inputs and probe.targets is not None
        rows = {tuple(bits): row for row, bits in enumerate(probe.inputs.read().tolist())}
        found = np.array([rows.get(tuple(bits), -1) for bits in self._inputs.tolist()])
        colours = self._shades(probe.targets[found][:, block.units].T.astype(float))
        colours[:, found < 0] = rgba(self._canvas.theme.background)
        self._column(x, place, changing=False).colours = colours.reshape(-1, self._shape[1], 4)
        self._canvas.text(x, place.cell.bottom + 14, tr("wanted"), SMALL, align="center")

    def show(self, t: float) -> None:
        snapshot = max(0, latest(self._run.steps, t))
        if snapshot == self._shown:
            return
        self._shown, activations = snapshot, self._activations(snapshot)
        for depth, units, tiles in self._tiles:
            centre, reach = self._ranges[depth]
            shares = (activations[depth][:, units].T - centre) / reach
            tiles.colours = self._shades(shares).reshape(-1, self._shape[1], 4)

    def _column(self, x: float, place: Place, *, changing: bool) -> Cells:
        half, ys, (rows, columns) = place.radius, place.ys, self._shape
        area = Rect(x - half, ys[0] - half, x + half, ys[-1] + half)
        gap = min(np.diff(ys), default=0) - 2 * half
        cells = Cells(area, (len(ys) * rows, columns), self._canvas.theme.background, gap, self._shape)
        return self._canvas.add(cells, changing=changing)

    def _depth(self, block: DrawnLayer) -> int:
        return next((n for n, layer in enumerate(self._layers, 1) if layer is block.layer), 0)

    def _activations(self, snapshot: int) -> list[Array]:
        with np.errstate(all="ignore"):
            values = forward(layers_at(self._run, self._layers, snapshot), self._inputs)
        return [self._inputs, *(value.a for value in values)]
