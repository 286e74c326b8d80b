"""Keeping a middling model's run small: a part of every snapshot, and a few snapshots whole."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from netviz.basics.arrays import Array, nearest, statistics_of
from netviz.runfile.header import Header, ParameterInfo
from netviz.runfile.series import DISTANCES, PROBE_STEPS, SNAPSHOTS, STATISTICS, STEPS, WHOLE, WHOLE_STEPS
from netviz.runfile.table import Table
from netviz.runfile.writing import subset
from netviz.runfile.writing.records import Record, Rows

WHOLE_BYTES = 15_500_000
"""The room for the snapshots that stay whole. The first and the last always do."""
GROWTH = 2
"""Once that room is full, an evaluated snapshot is kept whole if the run has grown by this factor."""


class Cut:
    """Where the stored parts of the parameters lie in a whole snapshot."""

    def __init__(self, infos: tuple[ParameterInfo, ...]) -> None:
        self.infos = infos
        ends = list(accumulate((prod(info.shape) for info in infos), initial=0))
        self.size = ends[-1]
        spans = dict(zip(infos, (slice(*pair) for pair in pairwise(ends)), strict=True))
        places = {info: np.arange(span.start, span.stop).reshape(info.shape) for info, span in spans.items()}
        self.index = np.concatenate([subset.stored_part(places[info], info).ravel() for info in infos])
        self._in_part = [span for info, span in spans.items() if info.kept]

    def rows(self, snapshot: Array, first: Array) -> Rows:
        """What is stored of a (2, size) snapshot. `first` are the values that the run began with."""
        values, gradients = snapshot
        with np.errstate(all="ignore"):  # a diverged run has infinite weights
            statistics = [[*statistics_of(values[span]), _length(gradients[span])] for span in self._in_part]
            distances = [_length(values[span] - first[span]) for span in self._in_part]
        return {
            SNAPSHOTS: snapshot.take(self.index, axis=1)[None],
            STATISTICS: np.array([statistics], snapshot.dtype),
            DISTANCES: np.array([distances], snapshot.dtype),
        }


class Compactor:
    """A filter on a run's records, which cuts snapshots before they reach the disk.

    It leaves alone a model that is small, or so large that only a part of it is ever copied.
    """

    def __init__(self) -> None:
        self._cut: Cut | None = None
        self._origin: int | None = None
        self._first: Array | None = None
        self._latest: tuple[int, Array] | None = None
        self._whole_steps: list[int] = []

    def filter(self, record: Record, header: Header) -> Iterator[Record]:
        """The records to write in place of this one. `header` is the run's so far."""
        if "parameters" in record.changes:
            if self._origin is None:
                self._cut = _cut_for(replace(header, **record.changes))
            if self._cut:
                record = replace(record, changes=record.changes | {"parameters": self._cut.infos})
        tables, is_final = record.tables, record.mode == "append"
        if STEPS in tables and is_final and self._origin is None:
            self._origin = int(tables[STEPS][0])
        if WHOLE in tables:  # of a run that this one continues
            self._note_whole(int(tables[WHOLE_STEPS][0]), tables[WHOLE][0])
        if self._cut and SNAPSHOTS in tables and tables[SNAPSHOTS].shape[2] == self._cut.size:
            [step], [snapshot] = tables[STEPS].tolist(), tables[SNAPSHOTS]
            first = snapshot[0] if self._first is None else self._first
            yield replace(record, tables=tables | self._cut.rows(snapshot, first))
            if is_final:
                self._latest = step, snapshot
                if len(self._whole_steps) < _most_whole(snapshot.nbytes):
                    yield self._keep_latest()
            return
        yield record
        if "state" in record.changes or (PROBE_STEPS in tables and self._is_due(int(tables[PROBE_STEPS][0]))):
            yield self._keep_latest()

    def _is_due(self, evaluated: int) -> bool:
        if self._latest is None or self._origin is None or self._latest[0] != evaluated:
            return False
        return evaluated - self._origin >= GROWTH * (self._whole_steps[-1] - self._origin)

    def _keep_latest(self) -> Record:
        if self._latest is None or self._latest[0] in self._whole_steps:
            return Record()
        step, snapshot = self._latest
        self._note_whole(step, snapshot)
        return Record({WHOLE_STEPS: np.array([step], np.int64), WHOLE: snapshot[None]})

    def _note_whole(self, step: int, snapshot: Array) -> None:
        self._whole_steps.append(step)
        if self._first is None:
            self._first = snapshot[0]


def _most_whole(snapshot_bytes: int) -> int:
    return max(2, WHOLE_BYTES // snapshot_bytes)


def _cut_for(header: Header) -> Cut | None:
    shapes = {info.name: info.shape for info in header.parameters}
    size = sum(map(prod, shapes.values()))
    # Over a plane of inputs a film can draw each neuron's answer, which takes every weight of every snapshot.
    has_plane = sum(node.units or 0 for node in header.nodes if node.kind == "input") in (1, 2)
    is_dense = all(node.kind in ("input", "dense") for node in header.nodes)
    largest_uncut = subset.WHOLE if has_plane and is_dense else subset.COMPACT_WHOLE
    if not largest_uncut < size <= subset.MIDDLING:
        return None
    if header.is_cut:  # as the run that this one continues has them
        return Cut(header.parameters)
    embedding = header.features if header.features and header.features.parameter else None
    infos = subset.within(subset.PART, shapes, header, embedding)
    return Cut(infos) if any(info.kept for info in infos) else None


def settled(header: Header, tables: Mapping[str, Table]) -> tuple[Header, dict[str, Table]]:
    """The finished run, with no more whole snapshots than there is room for.

    A run so short that all of them are whole needs no parts.
    """
    kept = dict(tables)
    if not (whole := tables.get(WHOLE.name)):
        return header, kept
    steps, most = tables[WHOLE_STEPS.name].read(), _most_whole(whole.row_bytes)
    if len(steps) > most:
        rows = _spaced(steps, np.asarray(tables.get(PROBE_STEPS.name, ())), most)
        kept |= {name: tables[name].select(rows) for name in (WHOLE_STEPS.name, WHOLE.name)}
    elif len(steps) == len(tables[STEPS.name]):
        kept[SNAPSHOTS.name] = whole
        for dropped in (WHOLE_STEPS, WHOLE, STATISTICS, DISTANCES):
            del kept[dropped.name]
        series = tuple(
            replace(own, shape=kept[own.name].row_shape) for own in header.series if own.name in kept
        )
        infos = tuple(replace(info, kept=None) for info in header.parameters)
        header = replace(header, parameters=infos, series=series)
    return header, kept


def _spaced(steps: Array, evaluated: Array, count: int) -> list[int]:
    """Which of these snapshots to keep: the first, the last, and evaluated ones between, closer early on."""
    rows = np.flatnonzero(np.isin(steps, [steps[0], *evaluated, steps[-1]]))
    wanted = steps[0] + (steps[-1] - steps[0]) * np.linspace(0, 1, count) ** 3
    return sorted({int(rows[nearest(steps[rows], step)]) for step in wanted})


def _length(values: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", values, values)))  # with no threads of BLAS beside those of torch
