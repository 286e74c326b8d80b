"""What a run keeps of the probe's examples themselves: inputs or thumbnails, targets, and the plane."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.maths.images import channels_last, image_shape, shrunk
from netviz.recording.probe.calling import Prepared, UsualCall
from netviz.recording.probe.description import INPUT_BYTES, MARGIN, MOST_OUTPUTS, SIDES, input_grid
from netviz.recording.probe.examples import TensorRows, size_of
from netviz.recording.probe.sampling import Part
from netviz.recording.probe.survey.first_pass import FirstPass
from netviz.recording.probe.survey.reading import OutputReading
from netviz.recording.probe.survey.splitting import Split
from netviz.recording.tensors import fetch
from netviz.runfile.series import GROUPS, INPUTS, PLANE_TARGETS, TARGETS, THUMBNAILS, Series

MOST_GROUPS = 20
FIELD_ROWS = 200
"""So many examples over two inputs can be seen as a picture."""


@dataclass(frozen=True)
class Plane:
    """A grid of inputs over the range of the examples."""

    span: tuple[float, ...]
    """(low, high) for each input."""
    sides: tuple[int, ...]
    points: Tensor
    """Shaped like the examples, with the first input changing fastest."""


def stored_examples(
    split: Split,
    first_pass: FirstPass,
    parts: list[Part],
    order: Array,
    reading: OutputReading,
    outputs: int,
    affordable: int,
) -> tuple[dict[Series, Array], Plane | None]:
    """The tables of the examples, and their plane. `order` brings the parts' rows into the sample's."""
    tables = {series: rows[order] for series, rows in _inputs(first_pass, parts).items()}
    if reading.targets is not None:
        tables[TARGETS] = reading.targets
    if (groups := _groups(parts, are_targets_read=reading.targets is not None)) is not None:
        tables[GROUPS] = groups[order]
    plane = None
    if split.independent and isinstance(split.caller, UsualCall) and reading.kind != "labels":
        field = reading.kind == "values" and outputs in (1, 3) and len(order) >= FIELD_ROWS
        plane = plane_over(parts[0].batch.inputs, tables.get(INPUTS), outputs, affordable, field=field)
        if plane and field and len(plane.sides) == 2 and TARGETS in tables:
            inputs, targets = _all_examples(split, outputs) or (tables[INPUTS], tables[TARGETS])
            tables[PLANE_TARGETS] = on_plane(plane, inputs, targets)
    return tables, plane


def _inputs(first_pass: FirstPass, parts: list[Part]) -> dict[Series, Array]:
    """The inputs, if they are one tensor with an example in each row. Large images become thumbnails."""
    found = [first_pass.input_of(part.batch) for part in parts]
    tensors = [t for t, part in zip(found, parts, strict=True) if t is not None and len(t) == len(part.rows)]
    if len(tensors) < len(found) or len({tensor.shape[1:] for tensor in tensors}) > 1 or not size_of(tensors):
        return {}
    if size_of(tensors) <= INPUT_BYTES:
        return {INPUTS: fetch(torch.cat(tensors))()}
    if tensors[0].ndim != 4 or not image_shape(tensors[0].shape[1:]):
        return {}
    side = int(sqrt(INPUT_BYTES / 2 / 3 / sum(map(len, tensors))))
    thumbnails = [shrunk(channels_last(fetch(tensor)()), side) for tensor in tensors]
    return {THUMBNAILS: np.concatenate(thumbnails).astype(np.float16)}


def _groups(parts: list[Part], *, are_targets_read: bool) -> Array | None:
    """Classes to colour the examples by, which an autoencoder's loader often has."""
    batches = [part.batch for part in parts if isinstance(part.batch, Prepared)]
    found = [batch.groups if are_targets_read else batch.targets for batch in batches]
    labels = [
        t for t, p in zip(found, parts, strict=False) if isinstance(t, Tensor) and t.shape == p.rows.shape
    ]
    if len(labels) < len(parts) or labels[0].dtype not in (torch.int32, torch.int64):
        return None
    groups = fetch(torch.cat(labels))()
    return groups if 0 <= groups.min() <= groups.max() < MOST_GROUPS else None


def _all_examples(split: Split, outputs: int) -> tuple[Array, Array] | None:
    """Inputs and targets beyond the sample, where they were given as two tensors."""
    if not isinstance(split.source, TensorRows) or not isinstance(split.caller, UsualCall):
        return None
    inputs, targets, _ = split.caller.prepare(split.source.batch)
    fits = isinstance(targets, Tensor) and targets.numel() == len(inputs) * outputs
    return (fetch(inputs)(), fetch(targets)().reshape(-1, outputs)) if fits else None


def plane_over(
    inputs: Any, stored: Array | None, outputs: int, affordable: int, *, field: bool
) -> Plane | None:
    """A grid over one or two inputs, coarser for a costly model. `stored` is `inputs` on the host.

    A `field` of values over two inputs is a picture of its own, so it has the full grid and no margin.
    """
    if not isinstance(inputs, Tensor) or stored is None or stored.dtype.kind != "f" or stored.ndim > 2:
        return None
    columns = stored.reshape(len(stored), -1).astype(float)
    count = columns.shape[1]
    if count not in SIDES or outputs > MOST_OUTPUTS or not np.isfinite(columns).all():
        return None
    is_picture = field and count == 2
    is_affordable = SIDES[count] ** count <= affordable
    side = SIDES[count] if is_picture or is_affordable else SIDES[count] // 2
    span, grid = input_grid(columns, side, 0 if is_picture else MARGIN)
    points = torch.from_numpy(grid).reshape(-1, *inputs.shape[1:]).to(inputs.dtype).to(inputs.device)
    return Plane(span, (side,) * count, points)


def on_plane(plane: Plane, inputs: Array, targets: Array) -> Array:
    """(n, n, outputs): the mean target of the examples that are nearest to each point of the grid, or NaN."""
    (low, high), side = np.reshape(plane.span, (2, 2)).T, plane.sides[0]
    across, up = np.rint((inputs - low) / (high - low) * (side - 1)).T
    inside = (np.minimum(across, up) >= 0) & (np.maximum(across, up) < side)
    places = (up * side + across)[inside].astype(int)
    sums = [np.bincount(places, column, side**2) for column in targets[inside].T.astype(float)]
    with np.errstate(invalid="ignore"):
        means = sums / np.bincount(places, minlength=side**2)
    return np.asarray(means.T, np.float32).reshape(side, side, -1)
