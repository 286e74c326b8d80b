"""Which steps get a snapshot when the length of the run is not known, and which are kept at its end."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from netviz.basics.arrays import spread
from netviz.runfile.header import Header
from netviz.runfile.series import INSIDE_STEPS, PROBE_STEPS, STEPS, WHOLE_STEPS, StepAxis
from netviz.runfile.table import Table

MOST_SNAPSHOTS, MANY_WEIGHTS = 500, 2_000_000


def most_rows(axis: StepAxis, row_bytes: int) -> int:
    most = max(2, (axis.budget or 0) // max(1, row_bytes))
    return min(most, MOST_SNAPSHOTS) if axis == STEPS else most


def default_gap(step: int, snapshot_bytes: int, weights: int = 0) -> int:
    """The round number of steps (1, 2, 5, 10, ...) between snapshots: at most 1/32 of the run so far.

    Each tenfold growth of the run then adds about 110 snapshots. Large snapshots are taken less densely,
    as are those of a model with many `weights`, since each reads them all.
    """
    density = 12
    if weights <= MANY_WEIGHTS:
        density = min(32, max(12, most_rows(STEPS, snapshot_bytes) // 7))
    longest = max(1, step // density)
    power_of_ten: int = 10 ** (len(str(longest)) - 1)
    return max(first * power_of_ten for first in (1, 2, 5) if first * power_of_ten <= longest)


def next_snapshot(step: int, gap: int, probe_every: int | None) -> int:
    """The next multiple of `gap`, or of `probe_every` if that comes first: an evaluation needs a snapshot."""
    return min((step // n + 1) * n for n in (gap, probe_every or gap))


def thinned(header: Header, tables: Mapping[str, Table]) -> dict[str, Table]:
    """The tables with no more rows along each axis than its budget allows, the first and last included."""
    members: dict[StepAxis, list[str]] = {}
    for series in header.series:
        if series.axis and series.axis.budget and series.name in tables:
            members.setdefault(series.axis, [series.axis.name]).append(series.name)
    steps = {axis: tables[axis.name].read() for axis in members}
    sizes = {axis: sum(tables[name].row_bytes for name in names) for axis, names in members.items()}
    most = {axis: most_rows(axis, sizes[axis]) for axis in members}
    # Logged axes share one budget, and the small ones leave what they do not need to the others.
    logged = sorted(
        (axis for axis in members if axis.logged), key=lambda axis: sizes[axis] * len(steps[axis])
    )
    spent = 0
    for done, axis in enumerate(logged):
        most[axis] = max(2, ((axis.budget or 0) - spent) // (len(logged) - done) // sizes[axis])
        spent += min(most[axis], len(steps[axis])) * sizes[axis]
    # Each look inside keeps its evaluation, and each evaluation its snapshot.
    nested = list(pairwise(axis for axis in (STEPS, PROBE_STEPS, INSIDE_STEPS) if axis in steps))
    for dense, sparse in nested:
        if most[dense] < len(steps[dense]):  # room is left for the rows between them
            share = most[dense] if len(steps[sparse]) == len(steps[dense]) else most[dense] // 2
            most[sparse] = min(most[sparse], max(2, share))
    rows = {axis: spread(len(steps[axis]), most[axis]) for axis in members}
    for dense, sparse in reversed(nested):
        if most[dense] < len(steps[dense]):
            own, kept = steps[dense], steps[sparse][rows[sparse]]
            others = np.setdiff1d(own, kept)
            others = others[spread(len(others), most[dense] - len(kept))]
            rows[dense] = np.flatnonzero(np.isin(own, [own[0], own[-1], *kept, *others]))
    for axis in (STEPS, PROBE_STEPS):
        if WHOLE_STEPS.name in tables and axis in rows:  # a whole snapshot is checked against its evaluation
            whole = np.flatnonzero(np.isin(steps[axis], tables[WHOLE_STEPS.name]))
            rows[axis] = np.union1d(rows[axis], whole)
    cut = [axis for axis in members if len(rows[axis]) < len(steps[axis])]
    return dict(tables) | {name: tables[name].select(rows[axis]) for axis in cut for name in members[axis]}
