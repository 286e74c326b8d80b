"""How far each layer has moved, how large its gradient is, or how much its output has changed."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.analysis.model.graph import MapCell
from netviz.basics.arrays import Array
from netviz.runfile.run import Parameter, Run
from netviz.runfile.series import DISTANCES, INSIDE_STEPS, SIMILARITY
from netviz.runfile.table import Table

NEARLY_ZERO = 0.01
"""Weights this much smaller than the model's usual ones have no size of their own to be measured against."""


@dataclass(frozen=True)
class Movement:
    """One number for each snapshot and cell."""

    steps: Array
    values: Array
    frozen: Array
    """Where a cell has neither moved nor had a gradient."""
    from_zero: Array
    """(cells,) those that began at zero, and are measured against the model's usual weights."""
    estimated: bool
    """Some cells are measured on the part that was stored."""


def movement(run: Run, cells: list[MapCell], *, gradients: bool = False) -> Movement:
    """‖W − W₀‖ / ‖W₀‖ of each cell's weights, or else the root mean square of their gradient."""
    parameters = list(run.parameters.values())
    sizes = np.array([prod(parameter.info.shape) for parameter in parameters], float)
    with np.errstate(all="ignore"):  # a diverged run has infinite weights
        moved, exact = _squared_distances(run, parameters)
        start = _squares(run, run.values.select([0]))[0]
        for p in filter(_in_part, parameters):
            start[p.position] = sizes[p.position] * (
                p.statistics["mean"][0] ** 2 + p.statistics["std"][0] ** 2
            )
        learnt = np.transpose([parameter.has_gradient for parameter in parameters])
        changed = np.asarray(moved.any(axis=0) | learnt.any(axis=0))
        # Where only a layer's biases or norms are trained, those stand for it.
        members = [
            [p.position for p in cell.weights if changed[p.position]]
            or [p.position for p in cell.others if changed[p.position]]
            or [p.position for p in cell.weights]
            for cell in cells
        ]

        def pooled(values: Array) -> Array:
            return np.stack([values[..., own].sum(axis=-1) for own in members], axis=-1)

        scale = np.sqrt(pooled(start) / pooled(sizes))
        usual = np.median(scale[scale > 0]) if (scale > 0).any() else 1.0
        from_zero = scale < NEARLY_ZERO * usual
        if gradients:
            squares = _squares(run, run.gradients)
            for p in filter(_in_part, parameters):
                squares[:, p.position] = p.statistics["gradient_norm"] ** 2
            values = np.sqrt(pooled(np.where(learnt, squares, 0)) / pooled(sizes))
        else:
            values = np.sqrt(pooled(moved) / pooled(sizes)) / np.where(from_zero, usual, scale)
    frozen = (pooled(moved) == 0) & ~np.logical_or.accumulate(pooled(learnt) > 0)
    frozen[0] = frozen[1] if len(frozen) > 1 else False  # nothing has moved yet at the start
    estimated = not gradients and any(changed[n] and not exact[n] for own in members for n in own)
    from_zero = np.zeros_like(from_zero) if gradients else from_zero & ~frozen[-1]
    return Movement(run.steps, values, frozen, from_zero, estimated)


def _in_part(parameter: Parameter) -> bool:
    return parameter.info.kept is not None


def _squared_distances(run: Run, parameters: list[Parameter]) -> tuple[Array, Array]:
    """Each ‖W − W₀‖², as (snapshots, parameters), and whether each is that of the whole tensor."""
    moved, exact = _squares(run, run.values, run.values[0]), np.array([not _in_part(p) for p in parameters])
    if DISTANCES.name not in run.tables:
        return moved, exact
    for p in filter(_in_part, parameters):
        measured = run.tables[DISTANCES.name].whole[:, p.partial_position].astype(float)
        if measured[0] == 0 and not (np.isnan(measured) & np.isfinite(p.statistics["std"])).any():
            moved[:, p.position], exact[p.position] = measured**2, True
    return moved, exact


def _squares(run: Run, table: Table, origin: Array | float = 0) -> Array:
    """Sums of squares, as (rows, parameters), scaled up from the stored part to the whole tensor."""
    starts = [parameter.start for parameter in run.parameters.values()]
    shares = [info.stored_size / prod(info.shape) for info in run.header.parameters]
    sums = [
        np.add.reduceat(np.square(block - origin, dtype=float), starts, axis=1) for block in table.blocks()
    ]
    return np.asarray(np.concatenate(sums) / shares)


def output_change(run: Run, cells: list[MapCell]) -> Movement | None:
    """1 − linear CKA between each cell's outputs and its first ones. None unless every cell has that."""
    info, table = run.header.inside, run.tables.get(SIMILARITY.name)
    if info is None or not table:
        return None
    if any(cell.layer.node.used and cell.layer.name not in info.layers for cell in cells):
        return None
    steps = run.tables[INSIDE_STEPS.name].whole
    by_name = dict(zip(info.layers, table.whole.T.astype(float), strict=True))

    def mean_similarity(cell: MapCell) -> Array:
        own = [by_name.get(layer.name, np.ones(len(steps))) for layer in (cell.layer, *cell.twins)]
        return np.asarray(np.mean(own, axis=0))

    similarity = np.transpose([mean_similarity(cell) for cell in cells])
    if np.isnan(similarity[0]).any():  # the run was resumed
        return None
    moved = movement(run, cells)
    frozen = moved.frozen[(moved.steps.searchsorted(steps, side="right") - 1).clip(0)]
    change = np.round(1 - similarity, 6).clip(0, 1)
    # What a frozen layer is given may change all the same.
    return Movement(steps, change, frozen & (change == 0), np.zeros(len(cells), bool), estimated=False)
