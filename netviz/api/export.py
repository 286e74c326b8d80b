"""The public function that writes a run's curves as a table."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from netviz.basics.files import write_csv
from netviz.errors import NetvizError
from netviz.runfile.loading import as_run
from netviz.runfile.run import Metric, Run

CELLS_AT_ONCE = 1_000_000


def export(run: str | os.PathLike[str] | Run, output: str | os.PathLike[str] = "curves.csv") -> Path:
    """Write every curve to a CSV file, with a column for each curve and a row for each step.

    A step at which a curve has several values gets as many rows.
    """
    loaded, path = as_run(run), Path(output).expanduser()
    if not loaded.metrics:
        raise NetvizError(f"{loaded.path} holds no curves.")
    header = ["step", *("step (logged)" if name == "step" else name for name in loaded.metrics)]
    write_csv(path, header, _rows(loaded.metrics))
    return path


def _rows(curves: Mapping[str, Metric]) -> Iterator[list[object]]:
    steps = np.unique(np.concatenate([curve.steps for curve in curves.values()]))
    heights = np.ones(len(steps), int)
    for curve in curves.values():
        own, counts = np.unique(curve.steps, return_counts=True)
        np.maximum.at(heights, steps.searchsorted(own), counts)
    steps = steps.repeat(heights)
    places = [
        steps.searchsorted(curve.steps) + np.arange(len(curve.steps)) - curve.steps.searchsorted(curve.steps)
        for curve in curves.values()
    ]
    height = CELLS_AT_ONCE // len(curves)
    for top in range(0, len(steps), height):
        block = np.full((len(steps[top : top + height]), 1 + len(curves)), None)
        block[:, 0] = steps[top : top + height]
        for column, (curve, rows) in enumerate(zip(curves.values(), places, strict=True), 1):
            part = slice(*rows.searchsorted([top, top + height]))
            block[rows[part] - top, column] = curve.values[part]
        yield from block.tolist()
