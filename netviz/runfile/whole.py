"""The few snapshots that a compacted run holds whole, as a run of their own."""

from dataclasses import replace

import numpy as np

from netviz.runfile.run import Run
from netviz.runfile.series import (
    DISTANCES,
    GRADIENTS,
    INSIDE_STEPS,
    PROBE_STEPS,
    STATISTICS,
    STEPS,
    VALUES,
    WHOLE,
    WHOLE_STEPS,
)


def whole_snapshots(run: Run) -> Run:
    """The run with only those steps whose every weight is known. Most runs are returned as they are."""
    if not run.tables.get(WHOLE.name):
        return run
    tables, steps = dict(run.tables), run.tables[WHOLE_STEPS.name].read()
    for axis in (STEPS, PROBE_STEPS, INSIDE_STEPS):
        names = [axis.name, *(series.name for series in run.header.series if series.axis == axis)]
        rows = np.flatnonzero(np.isin(tables.get(axis.name, ()), steps)).tolist()
        tables |= {name: tables[name].select(rows) for name in names if name in tables}
    whole = tables.pop(WHOLE.name)
    tables |= {VALUES.name: whole.side(0), GRADIENTS.name: whole.side(1)}
    for series in (STATISTICS, DISTANCES):
        tables.pop(series.name, None)
    parameters = tuple(replace(info, kept=None) for info in run.header.parameters)
    return Run(run.path, replace(run.header, parameters=parameters), tables, run.reload)
