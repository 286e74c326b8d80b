"""The units and lines of the panel `inside`, for the example that it follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from netviz.analysis.inside.journey import Joins, Journey, Stage
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.geometry import Rect
from netviz.drawing.spots.network import unit_name
from netviz.drawing.spots.spot import Spot, SpotHistory
from netviz.wording.explanation import row_name

GAP = 4
"""Between a column and its lines."""


@dataclass(frozen=True)
class StageColumn:
    """Where a stage's units stand."""

    left: float
    right: float
    ys: Array


def journey_spots(
    journey: Journey,
    stages: Sequence[Stage],
    classes: Stage | None,
    columns: Sequence[StageColumn],
    joins: Sequence[Joins | None],
) -> list[Spot]:
    """The spots of the stages, the classes and the lines. `joins` lie between the `columns`."""
    record, probe = journey.record, journey.record.probe
    note = row_name(probe, journey.row)

    def history(name: str, quantity: str, values: Array) -> SpotHistory:
        return SpotHistory(record.run, name, quantity, record.steps, values, note)

    spots, names = [], []
    for stage, column in zip([*stages, *([classes] if classes else [])], columns, strict=True):
        units, known = stage.units.tolist(), probe.info.output_names
        if stage is classes:
            names.append([tr("class {name}", name=known[unit] if known else unit) for unit in units])
            quantity = tr("probability")
        else:
            names.append([unit_name(stage.layer, unit) for unit in units])
            quantity = tr("mean output") if stage.info.size else tr("output")
        half = min([column.right - column.left, *np.diff(column.ys)]) / 2
        with np.errstate(all="ignore"):
            means = stage.values.mean(axis=(2, 3)).T
        for name, y, values in zip(names[-1], column.ys, means, strict=True):
            rect = Rect(column.left, y - half, column.right, y + half)
            spots.append(Spot("box", rect, history(name, quantity, values)))
    for own, (before, after), (sources, targets) in zip(
        joins, pairwise(columns), pairwise(names), strict=True
    ):
        if own is None:
            continue
        quantity = tr("contribution") if own.are_contributions else tr("norm of the weights")
        for s, t in product(range(len(sources)), range(len(targets))):
            rect = Rect(before.right + GAP, before.ys[s], after.left - GAP, after.ys[t])
            name = f"{sources[s]} → {targets[t]}"
            spots.append(Spot("line", rect, history(name, quantity, own.values[:, s, t])))
    return spots
