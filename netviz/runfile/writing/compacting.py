"""Making a middling model's finished run small: a part of every snapshot, and a few snapshots whole."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from netviz.basics.arrays import Array, nearest
from netviz.runfile.header import Header, ParameterInfo
from netviz.runfile.series import DISTANCES, PROBE_STEPS, SNAPSHOTS, STATISTICS, STEPS, WHOLE, WHOLE_STEPS
from netviz.runfile.table import Table, in_memory
from netviz.runfile.writing.subset import BUDGET, stored_part, within

MOST_BYTES = 40_000_000
"""Snapshots that take more room than this are compacted."""
PART, WHOLE_BYTES = 24_000, 15_500_000
"""The values that are kept of every snapshot, and the room for those that stay whole."""


def compacted(header: Header, tables: Mapping[str, Table]) -> tuple[Header, dict[str, Table]]:
    """The header and tables with a part of each snapshot, if that is worth it.

    They are unchanged unless the run holds many whole snapshots of a model far larger than a film can show.
    """
    snapshots, infos = tables[SNAPSHOTS.name], header.parameters
    is_large = snapshots.row_shape[1] > BUDGET and len(snapshots) * snapshots.row_bytes > MOST_BYTES
    if not is_large or any(info.kept for info in infos):
        return header, dict(tables)
    embedding = header.features if header.features and header.features.parameter else None
    cut = within(PART, {info.name: info.shape for info in infos}, header, embedding)
    steps = tables[STEPS.name].read()
    evaluated = tables[PROBE_STEPS.name].read() if tables.get(PROBE_STEPS.name) else steps
    rows = _whole_rows(steps, evaluated, WHOLE_BYTES // snapshots.row_bytes)
    arrays = dict(zip((SNAPSHOTS, STATISTICS, DISTANCES), _parts(snapshots, cut), strict=True))
    new = {series: in_memory(array) for series, array in arrays.items()} | {WHOLE: snapshots.select(rows)}
    declared = [replace(series, shape=table.row_shape) for series, table in new.items()]
    series = (*(old for old in header.series if old not in new), *declared)
    named = {own.name: table for own, table in new.items()} | {WHOLE_STEPS.name: in_memory(steps[rows])}
    return replace(header, parameters=cut, series=series), dict(tables) | named


def _whole_rows(steps: Array, evaluated: Array, count: int) -> list[int]:
    """The snapshots to keep whole: the first, the last, and evaluated ones between, closer early on."""
    wanted = steps[0] + (steps[-1] - steps[0]) * np.linspace(0, 1, count)[1:-1] ** 3
    between = (nearest(steps, evaluated[nearest(evaluated, step)]) for step in wanted)
    return sorted({0, *between, len(steps) - 1})


def _parts(snapshots: Table, infos: tuple[ParameterInfo, ...]) -> tuple[Array, Array, Array]:
    """The rows of SNAPSHOTS, STATISTICS and DISTANCES for a run that stores only these parts."""
    ends = list(accumulate((prod(info.shape) for info in infos), initial=0))
    spans = [slice(start, stop) for start, stop in pairwise(ends)]
    places = [np.arange(span.start, span.stop).reshape(i.shape) for span, i in zip(spans, infos, strict=True)]
    index = np.concatenate([stored_part(own, info).ravel() for own, info in zip(places, infos, strict=True)])
    in_part = [span for span, info in zip(spans, infos, strict=True) if info.kept]
    first = snapshots[0][0]
    parts, statistics, distances = [], [], []
    with np.errstate(all="ignore"):  # a diverged run has infinite weights
        for row in range(len(snapshots)):
            values, gradients = snapshot = snapshots[row]
            parts.append(snapshot.take(index, axis=1))
            statistics.append([_measures(values[span], gradients[span]) for span in in_part])
            distances.append([_length(values[span] - first[span]) for span in in_part])
    return np.array(parts), np.array(statistics, snapshots.dtype), np.array(distances, snapshots.dtype)


def _measures(values: Array, gradients: Array) -> list[float]:
    mean = values.mean()
    return [
        mean,
        _length(values - mean) / np.sqrt(values.size),
        values.min(),
        values.max(),
        _length(gradients),
    ]


def _length(values: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", values, values)))  # with no threads of BLAS beside those of torch
