"""What a resumed run takes over from the run that it continues."""

from collections.abc import Container, Iterator, Mapping
from pathlib import Path

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.runfile.header import MetricSource
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.runfile.series import (
    FEATURES,
    GRADIENTS,
    INPUTS,
    INSIDE_STEPS,
    OUTPUTS,
    SNAPSHOTS,
    STEPS,
    TARGETS,
    VALUES,
    Series,
    StepAxis,
    metric_tables,
)
from netviz.runfile.writing.records import Record, Rows

HEARD: tuple[MetricSource, ...] = ("heard", "printed", "withheld")
NEAR = 0.3
"""A distance, as a share of the weights' own spread. Two random starts lie 1.4 apart."""


def earlier_run(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Run:
    """The run at `path`, if it is whole and of a model with these weights."""
    run = load(path)
    for table in run.tables.values():
        next(table.blocks(), None)  # damage shows now, and not halfway through copying
    if {info.name: info.shape for info in run.header.parameters} != shapes:
        raise NetvizError(f"{path} is of another model.")
    return run


def passes_near(run: Run, step: int, values: Array) -> bool:
    """Whether these weights, from `step`, may be this run's. A checkpoint may lie between two snapshots."""
    table, steps = run.values, run.steps
    tensors = np.split(values.astype(float), [parameter.start for parameter in run.parameters.values()][1:])
    with np.errstate(all="ignore"):
        reach = NEAR * np.sqrt(sum(tensor.var() * tensor.size for tensor in tensors))
        if step not in steps and len(steps) > 1:
            after = min(int(np.searchsorted(steps, step)), len(steps) - 1)
            reach = np.fmax(reach, np.linalg.norm(table[after] - table[after - 1].astype(float)))
        rows = np.argsort(np.abs(steps - step)).tolist()
        return any(np.linalg.norm(table[row] - values.astype(float)) <= reach for row in rows)


def has_probe(run: Run, tables: Rows) -> bool:
    """Whether the run was evaluated on the same examples, given the new probe's tables."""
    if run.probe is None or OUTPUTS not in tables:
        return False
    for series, new in tables.items():
        axis = series if isinstance(series, StepAxis) else series.axis
        if series == FEATURES or axis == INSIDE_STEPS or series.name not in run.tables:
            continue
        old = run.tables[series.name]
        if (old.row_shape, old.dtype) != (new.shape[1:], new.dtype):
            return False
        if axis is None and not np.array_equal(old.read(), new, equal_nan=True):
            return False
    return all((series in tables) == (series.name in run.tables) for series in (INPUTS, TARGETS))


def rows_before(run: Run, axis: StepAxis, step: float, without: Container[Series] = ()) -> Iterator[Record]:
    """All that lies along an axis before `step`, a row at a time."""
    members = [series for series in run.header.series if series.axis == axis and series.name in run.tables]
    steps = np.asarray(run.tables.get(axis.name, ()))
    for row in np.flatnonzero(steps < step):
        tables: Rows = {axis: steps[row][None]}
        if axis == STEPS:
            tables[SNAPSHOTS] = np.array([[run.values[row], run.gradients[row]]])
        for series in members:
            if series not in (VALUES, GRADIENTS) and series not in without:
                tables[series] = run.tables[series.name][row][None]
        yield Record(tables)


def metrics_before(run: Run, step: float, sources: Container[MetricSource]) -> Iterator[Record]:
    for position, info in enumerate(run.header.metrics):
        steps, values = (np.asarray(run.tables.get(table.name, ())) for table in metric_tables(position))
        if info.source in sources and (kept := steps < step).any():
            yield Record(metrics={info: (steps[kept], values[kept])})


def logged_before(run: Run, step: float) -> Iterator[Record]:
    """All that the loop had logged, with netviz or with a tracker."""
    yield from metrics_before(run, step, ("log", "tracker"))
    for axis in dict.fromkeys(series.axis for series in run.header.series):
        if axis and axis.logged and axis.name in run.tables:
            yield from rows_before(run, axis, step)
