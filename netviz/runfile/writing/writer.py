"""The thread that writes the journal, so that the training loop waits for neither the disk nor the device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from threading import Event, Thread
from typing import Any

import numpy as np

from netviz.arrays import Array
from netviz.runfile.header import Header, MetricInfo
from netviz.runfile.journal import Journal, Mode

TICK = 0.25
"""Seconds between writes, unless much is waiting."""
JOINED_BYTES = 1 << 16
PROMPT_BYTES = 1 << 20
WAITING_BYTES = 1 << 25


@dataclass
class Record:
    tables: dict[str, Array] = field(default_factory=dict)
    metrics: dict[MetricInfo, tuple[Array, Array]] = field(default_factory=dict)
    """Steps and values."""
    changes: dict[str, Any] = field(default_factory=dict)
    """New values for fields of the header."""
    mode: Mode = "append"
    then: "Record | None" = None
    """A record of another mode that follows this one."""

    @property
    def size(self) -> int:
        return sum(table.nbytes for table in self.tables.values())


Entry = Callable[[], Record]
"""Called on the scribe's thread, where it may wait for a device or do arithmetic."""


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Small additions are written as one record, which is quicker to write and to read."""
    batch: list[Record] = []
    size = 0
    for record in records:
        if batch and (size + record.size > JOINED_BYTES or {record.mode, batch[0].mode} != {"append"}):
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += record.size
    if batch:
        yield batch


class Scribe:
    """Ctrl-C only ever lands in the main thread, so it cannot tear a record that is written here."""

    def __init__(self, journal: Journal, header: Header) -> None:
        self.journal, self.header = journal, header
        self.error: Exception | None = None
        """Why writing has stopped, if it has."""
        self.on_tick: Callable[[], None] = lambda: None
        self._written: Header | None = None
        self._positions = {info: n for n, info in enumerate(header.metrics)}
        self._queue: deque[Entry | Event] = deque()
        self._bytes_added = self._bytes_done = 0
        self._wake = Event()
        self._stopping = False
        self._thread = Thread(target=self._work, name="netviz journal", daemon=True)
        self._thread.start()

    def write(self, record: Record) -> None:
        self.add(lambda: record, record.size)

    def add(self, entry: Entry, size: int = 0) -> None:
        self._queue.append(entry)
        if size:
            self.pace(size)

    def pace(self, size: int) -> None:
        """Count `size` more bytes as waiting, and hold the training thread back if the disk falls behind."""
        self._bytes_added += size
        waiting = self._bytes_added - self._bytes_done
        if waiting > WAITING_BYTES:
            self.flush()
        elif waiting > PROMPT_BYTES:
            self._wake.set()

    def flush(self) -> None:
        done = Event()
        self._queue.append(done)
        self._wake.set()
        while self._thread.is_alive() and not done.wait(TICK):
            pass

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def _work(self) -> None:
        last = False
        while not last:
            self._wake.wait(TICK)
            self._wake.clear()
            last = self._stopping
            try:
                self.on_tick()
                self._write_waiting()
            except Exception as error:
                self.error, last = error, True
        self.journal.close()

    def _write_waiting(self) -> None:
        added = self._bytes_added
        waiting = [self._queue.popleft() for _ in range(len(self._queue))]
        made = (entry() for entry in waiting if not isinstance(entry, Event))
        records = (record for first in made for record in (first, first.then) if record)
        for batch in _batches(records):
            self._write(batch[0].mode, batch)
        self._bytes_done = added
        for entry in waiting:
            if isinstance(entry, Event):
                entry.set()

    def _write(self, mode: Mode, records: list[Record]) -> None:
        rows: dict[str, list[Array]] = {}
        for record in records:
            for name, array in (record.tables | self._metric_tables(record)).items():
                rows.setdefault(name, []).append(array)
            if record.changes:
                self.header = replace(self.header, **record.changes)
        arrays = {
            name: parts[0] if len(parts) == 1 else np.concatenate(parts) for name, parts in rows.items()
        }
        header = None if self.header is self._written else self.header
        if arrays or header:
            self.journal.write(mode, arrays, header)
            self._written = self.header

    def _metric_tables(self, record: Record) -> dict[str, Array]:
        if new := [info for info in record.metrics if info not in self._positions]:
            self._positions |= {info: n for n, info in enumerate(new, len(self._positions))}
            self.header = replace(self.header, metrics=tuple(self._positions))
        return {
            f"metrics/{self._positions[info]}/{column}": array
            for info, series in record.metrics.items()
            for column, array in zip(("steps", "values"), series, strict=True)
        }
