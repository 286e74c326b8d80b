"""One snapshot of named arrays or tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netviz.basics.arrays import Array, statistics_of
from netviz.runfile.header import ParameterInfo
from netviz.runfile.series import HAS_GRADIENT, SNAPSHOTS, STATISTICS, STEPS
from netviz.runfile.writing.records import Record, Rows
from netviz.runfile.writing.subset import stored_part

type Reader = Callable[[Any, ParameterInfo], tuple[Array, Sequence[float]]]
"""From a weight to its stored part, and its mean, standard deviation, least and greatest value."""


def array_statistics(array: Array, info: ParameterInfo) -> tuple[Array, Sequence[float]]:
    return stored_part(array, info), statistics_of(array) if info.kept else ()


def snapshot_record(
    step: int,
    infos: Sequence[ParameterInfo],
    weights: Mapping[str, Any],
    gradients: Mapping[str, Array] | None,
    read: Reader,
    double: bool = False,
) -> Record:
    rows, statistics = [], []
    for info in infos:
        part, measures = read(weights[info.name], info)
        gradient = gradients[info.name] if gradients else None
        slopes = np.full(part.size, np.nan) if gradient is None else stored_part(gradient, info).ravel()
        rows.append(np.array([part.ravel(), slopes], np.float64 if double else np.float32))
        if info.kept:
            statistics.append([*measures, np.nan if gradient is None else np.linalg.norm(gradient)])
    tables: Rows = {
        STEPS: np.array([step], np.int64),
        SNAPSHOTS: np.concatenate(rows, axis=1)[None],
        HAS_GRADIENT: np.full((1, len(infos)), bool(gradients)),
    }
    if statistics:
        tables[STATISTICS] = np.array([statistics], float)
    return Record(tables)
