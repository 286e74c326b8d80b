"""What a resumed run takes over from the run that it continues."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.runfile.header import MetricInfo
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.runfile.writing.schedule import EVALUATION_TABLES, SNAPSHOT_TABLES
from netviz.runfile.writing.writer import Record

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
    table, steps = run.tables["values"], run.steps
    tensors = np.split(values.astype(float), [parameter.start for parameter in run.parameters.values()][1:])
    with np.errstate(all="ignore"):
        reach = NEAR * np.sqrt(sum(tensor.var() * tensor.size for tensor in tensors))
        if step not in steps and len(steps) > 1:
            after = min(int(np.searchsorted(steps, step)), len(steps) - 1)
            reach = np.fmax(reach, np.linalg.norm(table[after] - table[after - 1].astype(float)))
        rows = np.argsort(np.abs(steps - step)).tolist()
        return any(np.linalg.norm(table[row] - values.astype(float)) <= reach for row in rows)


def has_probe(run: Run, tables: Mapping[str, Array]) -> bool:
    """Whether the run was evaluated on the same examples, given the new probe's tables."""
    old = {name: table for name, table in run.tables.items() if name.startswith("probe/")}
    return old.keys() | {"probe/rows"} == tables.keys() and all(
        (table.row_shape, table.dtype) == (tables[name].shape[1:], tables[name].dtype)
        and (name in EVALUATION_TABLES or np.array_equal(table.read(), tables[name], equal_nan=True))
        for name, table in old.items()
    )


def snapshots_before(run: Run, step: int) -> Iterator[Record]:
    for row, tables in enumerate(_rows(run, SNAPSHOT_TABLES, int(np.searchsorted(run.steps, step)))):
        sides = [run.tables["values"][row], run.tables["gradients"][row]]
        yield Record(tables | {"snapshots": np.array([sides])})


def evaluations_before(run: Run, step: int) -> Iterator[Record]:
    count = int(np.searchsorted(run.tables["probe/steps"].read(), step))
    return map(Record, _rows(run, EVALUATION_TABLES, count))


def series_of(run: Run, source: str) -> Iterator[tuple[MetricInfo, Array, Array]]:
    """Each metric of the log or of the probe, with its steps and values."""
    for position, info in enumerate(run.header.metrics):
        if info.source == source and (steps := run.tables.get(f"metrics/{position}/steps")):
            yield info, steps.read(), run.tables[f"metrics/{position}/values"].read()


def metrics_before(run: Run, step: int, source: str) -> Record:
    series = ((info, steps, values, steps < step) for info, steps, values in series_of(run, source))
    return Record(metrics={i: (steps[kept], values[kept]) for i, steps, values, kept in series if kept.any()})


def _rows(run: Run, names: tuple[str, ...], count: int) -> Iterator[dict[str, Array]]:
    return (
        {name: run.tables[name][row][None] for name in names if name in run.tables} for row in range(count)
    )
