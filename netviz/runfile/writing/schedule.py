"""Which steps get a snapshot when the length of the run is not known, and which are kept at its end."""

from collections.abc import Mapping

import numpy as np

from netviz.arrays import Array, spread
from netviz.runfile.table import Table

MOST_SNAPSHOTS = 500
SNAPSHOT_BYTES = 150_000_000
EVALUATION_BYTES = 40_000_000
SNAPSHOT_TABLES = ("steps", "snapshots", "has_gradient", "statistics")
EVALUATION_TABLES = ("probe/steps", "probe/outputs", "probe/plane")


def most_snapshots(snapshot_bytes: int) -> int:
    return max(2, min(MOST_SNAPSHOTS, SNAPSHOT_BYTES // snapshot_bytes))


def default_gap(step: int, snapshot_bytes: int) -> int:
    """The round number of steps (1, 2, 5, 10, ...) between snapshots: at most 1/32 of the run so far.

    Each tenfold growth of the run then adds about 110 snapshots. Large snapshots are taken less densely.
    """
    density = min(32, max(12, most_snapshots(snapshot_bytes) // 7))
    digits = str(max(1, step // density))
    return int(max(first for first in "125" if first <= digits[0]).ljust(len(digits), "0"))


def thinned(tables: Mapping[str, Table]) -> dict[str, Table]:
    """No more snapshots and evaluations than the budgets allow, with the first and the last among them."""
    steps = tables["steps"].read()
    most = most_snapshots(tables["snapshots"].row_bytes)
    evaluated = tables["probe/steps"].read() if "probe/steps" in tables else steps[:0]
    evaluation_bytes = sum(tables[name].row_bytes for name in EVALUATION_TABLES if name in tables)
    most_evaluations = max(2, EVALUATION_BYTES // max(1, evaluation_bytes))
    if len(steps) <= most and len(evaluated) <= most_evaluations:
        return dict(tables)
    kept = _evenly(evaluated, min(most_evaluations, most if len(evaluated) == len(steps) else most // 2))
    others = _evenly(np.setdiff1d(steps, kept), most - len(kept))
    snapshots = np.flatnonzero(np.isin(steps, [steps[0], steps[-1], *kept, *others]))
    rows = dict.fromkeys(SNAPSHOT_TABLES, snapshots) | dict.fromkeys(
        EVALUATION_TABLES, np.flatnonzero(np.isin(evaluated, kept))
    )
    return {
        name: table.select(rows[name].tolist()) if name in rows else table for name, table in tables.items()
    }


def _evenly(steps: Array, count: int) -> Array:
    return steps.take(spread(len(steps), count))
