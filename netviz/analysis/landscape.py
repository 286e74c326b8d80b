"""The loss over a plane of parameters, and the paths that runs took across it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from netviz.analysis.chain import Chain, chain_at, dense_layers, layers_at, loss_of
from netviz.basics.arrays import Array, nearest, spread
from netviz.errors import NetvizError
from netviz.maths.network import Dense, forward
from netviz.runfile.run import Run, SampleSize
from netviz.runfile.whole import whole_snapshots

ASTRAY = 2
"""A loss this many times the first has left the picture."""
WORK, COARSEST, FINEST = 1.5e9, 25, 91
"""The multiplications that a surface may cost, and the points along its side."""
UNIT_COST = 30  # an activation costs about so many multiplications
MOST_ROWS, MOST_VALUES = 512, 20_000_000

type Window = tuple[Array, Array]
"""The centre of an area of the plane, and half its sides."""


@dataclass(frozen=True)
class Descent:
    """One run's path across the plane."""

    steps: Array
    points: Array
    """(snapshots, 2)"""
    losses: Array
    """(snapshots,) from the outputs that the probe recorded, and not from the surface."""

    @property
    def in_sight(self) -> Array:
        return np.asarray(
            (self.losses <= ASTRAY * abs(self.losses[0])) & np.isfinite(self.points).all(axis=1)
        )


class Landscape:
    """The loss over a plane of parameters, with each run's path across it.

    With two trainable parameters the plane is all there is. With more, it holds the two directions in which
    the paths vary most, and their lowest point.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        runs = [whole_snapshots(run) for run in runs]
        chain, loss = chain_at(runs[0], int(runs[0].steps[0])), loss_of(runs[0], None)
        if loss is None or chain.probe.targets is None:
            raise NetvizError(
                f"{runs[0].path} has no loss to draw a surface of. Record it with probe=(x, y), and with a "
                "loss_fn that is one of torch's usual losses."
            )
        for other in runs[1:]:
            _check_shared(runs[0], chain, other)
        self._loss, self._layers = loss, chain.layers
        self.held_out = bool(chain.probe.held_out.all())
        """There are no training examples in the probe to take the loss on."""
        rows = np.flatnonzero(chain.probe.held_out == self.held_out)
        start = _trainable(chain.layers)
        if len(start) < 2:
            raise NetvizError(
                f"A surface needs two trainable parameters, and {runs[0].path} has {len(start)}."
            )
        self.exact = len(start) == 2
        self._rows = rows if self.exact else rows[spread(len(rows), MOST_ROWS)]
        self.sample = chain.probe.sample
        """Unless the losses are taken on all the examples."""
        if len(self._rows) < len(rows):
            self.sample = replace(self.sample or SampleSize(0, len(rows), False), rows=len(self._rows))
        self._inputs, self._targets = chain.inputs[self._rows], chain.probe.targets[self._rows]

        paths = [self._path(run, MOST_VALUES // len(start)) for run in runs]
        self._origin, self._directions, self.variance = np.zeros(2), np.eye(2), 1.0
        if not self.exact:
            self._choose_plane(paths)
        with np.errstate(all="ignore"):
            self.descents = [replace(p, points=(p.points - self._origin) @ self._directions.T) for p in paths]

    @property
    def parameters(self) -> list[tuple[str, int, tuple[int, ...]]]:
        """For an exact surface, each axis as its letter, its layer and its place there, counted from 1."""
        return [
            (letter.lower(), number, tuple(n + 1 for n in place) if array.size > 1 else ())
            for number, layer in enumerate(self._layers, 1)
            for letter, array in _parts(layer).items()
            for place in np.ndindex(array.shape)
        ]

    def window(self, aspect: float) -> Window:
        """The area to show, with the paths and a minimum near them.

        One scale serves both axes, or slopes would bend.
        """
        points = np.concatenate([descent.points[descent.in_sight] for descent in self.descents])
        if self.exact:
            points = np.concatenate([points, self._near_minimum(points)])
        low, high = points.min(axis=0), points.max(axis=0)
        half = 0.62 * float(np.max((high - low) / (aspect, 1))) or 1.0
        return (low + high) / 2, np.array([half * aspect, half])

    def surface(self, window: Window, most: int = FINEST) -> tuple[Array, Array, Array]:
        """The places across and up, and the (up, across) losses there."""
        cost = len(self._rows) * sum(layer.W.size + UNIT_COST * layer.W.shape[1] for layer in self._layers)
        side = int(np.clip(np.sqrt(WORK / cost), COARSEST, most))
        xs, ys = (centre + half * np.linspace(-1, 1, side) for centre, half in zip(*window, strict=True))
        points = np.array(list(product(ys, xs)))[:, ::-1]
        batches = np.array_split(points, min(len(points), max(1, len(points) * cost // 5_000_000)))
        with np.errstate(all="ignore"):
            return xs, ys, np.concatenate([self._heights(batch) for batch in batches]).reshape(side, side)

    def _heights(self, points: Array) -> Array:
        """The loss at each of these points of the plane, all from one forward pass."""
        kind = float if self.exact else np.float32
        values, layers = (self._origin + points @ self._directions).astype(kind), []
        for layer in self._layers:
            moved = {}
            for letter, array in _parts(layer).items():
                own, values = np.split(values, [array.size], axis=1)
                moved[letter] = own.reshape(len(points), -1, array.shape[-1])
            layers.append(Dense(moved.get("W", layer.W), moved.get("b", layer.b), layer.activation))
        outputs = forward(layers, self._inputs.astype(kind))[-1].a
        return np.array([self._loss.value(each, self._targets) for each in outputs])

    def _path(self, run: Run, most: int) -> Descent:
        """A run's path through all the parameters, before it is projected."""
        assert run.probe
        probe, recorded = run.probe, dense_layers(run)
        evaluations = spread(len(probe.steps), max(most, 20))
        snapshots = [nearest(run.steps, step) for step in probe.steps[evaluations]]
        points = [_trainable(layers_at(run, recorded, snapshot)) for snapshot in snapshots]
        with np.errstate(all="ignore"):
            losses = [self._loss.value(probe.outputs[n][self._rows], self._targets) for n in evaluations]
        return Descent(run.steps[snapshots], np.array(points), np.array(losses))

    def _choose_plane(self, paths: list[Descent]) -> None:
        points = np.concatenate([path.points[path.in_sight] for path in paths])
        losses = np.concatenate([path.losses[path.in_sight] for path in paths])
        centred = points - points.mean(axis=0)
        variances, mixes = np.linalg.eigh(centred @ centred.T)
        if len(points) < 3:
            raise NetvizError(
                f"A plane needs three snapshots that hold every weight and a finite loss, not {len(points)}."
            )
        if not variances[-1] > 0:
            raise NetvizError("The weights have not moved enough to lay a plane through their path.")
        directions = np.linalg.qr(centred.T @ mixes[:, :-3:-1])[0].T
        self._origin, self.variance = points[losses.argmin()], float(variances[-2:].sum() / variances.sum())
        # The path runs from the upper left.
        start = directions @ (points[0] - self._origin)
        signs = np.where(start * (-1, 1) < 0, -1, 1)
        self._directions = directions * signs[:, None]

    def _near_minimum(self, points: Array) -> Array:
        """The lowest point near the paths, as (1, 2).

        There is none if the lowest ground lies ever further away, or a path has found it.
        """
        reach = max(10.0, 3 * float(np.ptp(points, axis=0).max()))
        xs, ys, heights = self.surface((points.mean(axis=0), np.array([reach, reach])), 41)
        up, across = np.unravel_index(np.nan_to_num(heights, nan=np.inf).argmin(), heights.shape)
        best = min(np.nanmin(descent.losses) for descent in self.descents)
        is_inside = 0 < up < len(ys) - 1 and 0 < across < len(xs) - 1
        if is_inside and heights[up, across] < best:
            return np.array([[xs[across], ys[up]]])
        return np.zeros((0, 2))


def _parts(layer: Dense) -> dict[str, Array]:
    both = {"W": layer.W, "b": layer.b}
    return {
        letter: array for letter, array in both.items() if array is not None and letter not in layer.frozen
    }


def _trainable(layers: Sequence[Dense]) -> Array:
    return np.concatenate(
        [np.zeros(0), *(array.ravel() for layer in layers for array in _parts(layer).values())]
    )


def _check_shared(first: Run, chain: Chain, other: Run) -> None:
    def network(run: Run, layers: list[Dense]) -> object:
        fixed = [[getattr(layer, letter).tolist() for letter in sorted(layer.frozen)] for layer in layers]
        shapes = [(layer.W.shape, layer.b is None, layer.frozen) for layer in layers]
        return (
            fixed,
            shapes,
            [(layer.activation, layer.node.activation_options) for layer in dense_layers(run)],
        )

    def examples(chain: Chain) -> list[Array]:
        return [chain.inputs, np.asarray(chain.probe.targets), chain.probe.held_out]

    own = chain_at(other, int(other.steps[0]))
    differences = {
        "networks": network(first, chain.layers) != network(other, own.layers),
        "examples": not all(map(np.array_equal, examples(chain), examples(own), strict=True)),
        "losses": first.header.loss != other.header.loss,
    }
    if names := [name for name, differs in differences.items() if differs]:
        raise NetvizError(
            f"{first.path} and {other.path} cannot share a surface, as their {' and '.join(names)} differ. "
            "Draw them one at a time."
        )
