"""Each neuron as a tile of its activation over all the values of one or two inputs."""

import numpy as np

from netviz.analysis.chain import chain_at, dense_layers, layers_at
from netviz.analysis.model.wiring import DrawnLayer
from netviz.arrays import Array, latest, spread
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import limit_for
from netviz.drawing.network.places import Place
from netviz.drawing.theme import mix, rgba
from netviz.errors import NetvizError
from netviz.maths.network import forward
from netviz.runfile.run import Run
from netviz.wording.numbers import format_tick
from netviz.words import keyword, tr

GRID = 32
SHADES = 10
_RANGES = {"sigmoid": (0.5, 0.5), "softmax": (0.5, 0.5), "tanh": (0, 1)}


class ActivationTiles:
    """Each neuron's activation, recomputed by a forward pass that is first checked against the real model."""

    def __init__(self, canvas: Canvas, run: Run) -> None:
        plane = run.probe and run.probe.info.plane
        if not plane:
            raise NetvizError(
                f"{keyword('nodes', 'activations')} needs a model of one or two inputs, recorded with a "
                "probe, as the task circle is."
            )
        chain_at(run, int(run.steps[0]))
        self._canvas, self._run, self._layers = canvas, run, dense_layers(run)
        axes = [np.linspace(low, high, GRID) for low, high in np.reshape(plane, (-1, 2))]
        grids = np.meshgrid(axes[0], *(axis[::-1] for axis in axes[1:]))
        self._shape = np.atleast_2d(grids[0]).shape
        self._inputs = np.stack([grid.ravel() for grid in grids], axis=1)

        samples = [self._activations(snapshot) for snapshot in spread(len(run.steps), 8)]
        self._ranges = []
        for depth, name in enumerate([None, *(layer.activation for layer in self._layers)]):
            sizes = np.nan_to_num([np.abs(sample[depth]).max() for sample in samples], posinf=0)
            self._ranges.append(_RANGES.get(name or "", (0, limit_for(float(np.median(sizes))))))

        theme, shares = canvas.theme, np.arange(1, SHADES + 1) / SHADES * 0.8
        low, high = (mix(theme.faint, canvas.ink(ink), shares) for ink in theme.series[:2])
        self._shades = np.concatenate([low[::-1], [rgba(theme.faint)], high, [rgba(theme.text)]])
        self._tiles: list[tuple[int, Array, list[Cells]]] = []
        self._shown = -1

    def caption(self, block: DrawnLayer) -> str:
        centre, reach = self._ranges[self._depth(block)]
        low = 0 if block.layer and block.layer.activation == "relu" else centre - reach
        return tr("{low} to {high}", low=format_tick(low), high=format_tick(centre + reach))

    def add(self, block: DrawnLayer, place: Place) -> None:
        x, half, canvas = place.x, place.radius, self._canvas
        squares = [Rect(x - half, y - half, x + half, y + half) for y in place.ys]
        tiles = [
            canvas.add(Cells(square, self._shape, canvas.theme.background), changing=True)
            for square in squares
        ]
        self._tiles.append((self._depth(block), block.units, tiles))

    def show(self, t: float) -> None:
        snapshot = max(0, latest(self._run.steps, t))
        if snapshot == self._shown:
            return
        self._shown, activations = snapshot, self._activations(snapshot)
        for depth, units, tiles in self._tiles:
            centre, reach = self._ranges[depth]
            shades = np.rint(np.clip((activations[depth][:, units].T - centre) / reach, -1, 1) * SHADES)
            colours = self._shades.take(np.nan_to_num(shades + SHADES, nan=-1).astype(int), axis=0)
            for tile, picture in zip(tiles, colours, strict=True):
                tile.colours = picture.reshape(*self._shape, 4)

    def _depth(self, block: DrawnLayer) -> int:
        return next((n for n, layer in enumerate(self._layers, 1) if layer is block.layer), 0)

    def _activations(self, snapshot: int) -> list[Array]:
        with np.errstate(all="ignore"):
            values = forward(layers_at(self._run, self._layers, snapshot), self._inputs)
        return [self._inputs, *(value.a for value in values)]
