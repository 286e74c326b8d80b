"""What is written to a run at once, and how its series come to be declared."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.runfile.header import MetricInfo, Observation, Tally
from netviz.runfile.journal import Mode
from netviz.runfile.series import Series, StepAxis

type Rows = dict[StepAxis | Series, Array]
"""Steps, and after them as many rows of each series along their axis."""


@dataclass
class Record:
    """What is written at once, and counts whole or not at all."""

    tables: Rows = field(default_factory=dict)
    metrics: dict[MetricInfo, tuple[Array, Array]] = field(default_factory=dict)
    """Steps and values."""
    changes: dict[str, Any] = field(default_factory=dict)
    """New values for fields of the header."""
    renamed: dict[MetricInfo, MetricInfo] = field(default_factory=dict)
    """New names or sources for metrics that were written earlier."""
    tallies: list[Tally] = field(default_factory=list)
    """To add to the header's."""
    observed: dict[str, Observation] = field(default_factory=dict)
    """Likewise."""
    mode: Mode = "append"
    then: Record | None = None
    """A record of another mode that follows this one."""

    @property
    def size(self) -> int:
        return sum(table.nbytes for table in self.tables.values())


type Entry = Callable[[], Record]
"""Called on the journal thread, where it may wait for a device or do arithmetic."""


class Declarations:
    """The series of a run being written. One that joins its axis late, or skips a step, gets blank rows."""

    def __init__(self) -> None:
        self._layouts: dict[Series, tuple[np.dtype[Any], tuple[int, ...]]] = {}
        self._lengths: Counter[StepAxis | None] = Counter()

    def completed(self, record: Record) -> Iterator[Record]:
        """The record with a row for every series of its axes, after one that declares any that are new."""
        counts = {axis: len(rows) for axis, rows in record.tables.items() if isinstance(axis, StepAxis)}
        # Until an axis has rows, its series may still change, as a lazy model's do.
        empty = [axis for axis in counts if not self._lengths[axis]]
        known = {series: layout for series, layout in self._layouts.items() if series.axis not in empty}
        new = {
            series: (rows.dtype, rows.shape[1:])
            for series, rows in record.tables.items()
            if isinstance(series, Series) and series not in known
        }
        if new:
            self._layouts = known | new
            declared = tuple(replace(series, shape=shape) for series, (_, shape) in self._layouts.items())
            late = [series for series in new if self._lengths[series.axis]]
            blanks: Rows = {series: self._blank(series, self._lengths[series.axis]) for series in late}
            yield Record(blanks, changes={"series": declared})
        if record.mode == "append":
            self._lengths.update(counts)
        missing = {s: counts[s.axis] for s in known if s.axis in counts and s not in record.tables}
        yield replace(record, tables=record.tables | {s: self._blank(s, n) for s, n in missing.items()})

    def _blank(self, series: Series, count: int) -> Array:
        dtype, shape = self._layouts[series]
        return np.full((count, *shape), np.nan if dtype.kind == "f" else 0, dtype)
