"""What a resumed run takes over from the run that it continues."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.runfile.writing.schedule import EVALUATION_TABLES, SNAPSHOT_TABLES


def continued_run(path: Path, start_step: int, shapes: Mapping[str, tuple[int, ...]]) -> Run | None:
    """The run at `path`, if it is of a model with these weights and began before `start_step`."""
    try:
        run = load(path)
        for table in run.tables.values():
            next(table.blocks(), None)  # damage shows now, and not halfway through copying
    except NetvizError as error:
        print(f"netviz: starting afresh at step {start_step:,}. {error}", file=sys.stderr)
        return None
    if {info.name: info.shape for info in run.header.parameters} != shapes:
        print(f"netviz: starting afresh at step {start_step:,}: {path} is of another model.", file=sys.stderr)
        return None
    return run if run.steps[0] < start_step else None


def has_probe(run: Run, tables: Mapping[str, Array]) -> bool:
    """Whether the run was evaluated on the same examples, given the new probe's tables."""
    old = {name: table for name, table in run.tables.items() if name.startswith("probe/")}
    return old.keys() == tables.keys() and all(
        (old[name].row_shape, old[name].dtype) == (rows.shape[1:], rows.dtype)
        and (name in EVALUATION_TABLES or np.array_equal(old[name].read(), rows, equal_nan=True))
        for name, rows in tables.items()
    )


def snapshots_before(run: Run, step: int) -> Iterator[dict[str, Array]]:
    for row, tables in enumerate(_rows(run, SNAPSHOT_TABLES, int(np.searchsorted(run.steps, step)))):
        yield tables | {"snapshots": np.array([[run.tables["values"][row], run.tables["gradients"][row]]])}


def evaluations_before(run: Run, step: int) -> Iterator[dict[str, Array]]:
    return _rows(run, EVALUATION_TABLES, int(np.searchsorted(run.tables["probe/steps"].read(), step)))


def metrics_until(run: Run, step: int) -> Iterator[dict[str, Array]]:
    """What was logged at `step` came before the checkpoint, but the probe is evaluated there again."""
    for position, info in enumerate(run.header.metrics):
        names = (f"metrics/{position}/steps", f"metrics/{position}/values")
        if names[0] in run.tables:
            count = np.searchsorted(
                run.tables[names[0]].read(), step, "right" if info.source == "log" else "left"
            )
            yield {name: run.tables[name].read()[:count] for name in names}


def _rows(run: Run, names: tuple[str, ...], count: int) -> Iterator[dict[str, Array]]:
    return (
        {name: run.tables[name][row][None] for name in names if name in run.tables} for row in range(count)
    )
