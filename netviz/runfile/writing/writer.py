"""A run on its way to the disk, from its first record to the finished file."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from time import monotonic
from typing import Any

import numpy as np

from netviz.arrays import Array
from netviz.runfile.draft import save
from netviz.runfile.header import Header, MetricInfo
from netviz.runfile.journal import Journal, Mode, read_journal
from netviz.runfile.loading import with_sides
from netviz.runfile.run import Run
from netviz.runfile.table import OpenFile, open_source
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.schedule import thinned
from netviz.runfile.writing.thread import JOURNALS, TICK

JOINED_BYTES = 1 << 16
PROMPT_BYTES = 1 << 20
WAITING_BYTES = 1 << 25


@dataclass
class Record:
    """What is written at once, and counts whole or not at all."""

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
"""Called on the journal thread, where it may wait for a device or do arithmetic."""


class RunWriter:
    """Queues records for the journal thread, and makes the run file of them at the end."""

    def __init__(self, lock: RunLock, header: Header) -> None:
        self._lock, self._first_header = lock, header
        self.error: Exception | None = None
        """Why writing has stopped, if it has."""
        self.on_tick: Callable[[], None] = lambda: None
        self._queue: deque[Entry] = deque()
        self._bytes_added = self._bytes_done = 0
        self._parked: os.stat_result | None = None
        self._begin()

    def _begin(self) -> None:
        self.journal, self.header = Journal(self._lock.files), self._first_header
        self._written: Header | None = None
        self._positions: dict[MetricInfo, int] = {}
        self._offer: tuple[Entry, float] | None = None
        self._offer_written: object = None
        JOURNALS.add(self)

    def write(self, record: Record) -> None:
        self.add(lambda: record, record.size)

    def add(self, entry: Entry, size: int = 0) -> None:
        self._queue.append(entry)
        if size:
            self.pace(size)

    def offer(self, entry: Entry | None) -> None:
        """A record to write only if it is not withdrawn soon, which it is unless the training has stalled."""
        self._offer = entry and (entry, monotonic() + TICK)

    def pace(self, size: int) -> None:
        """Count `size` more bytes as waiting, and hold the training thread back if the disk falls behind."""
        self._bytes_added += size
        waiting = self._bytes_added - self._bytes_done
        if waiting > WAITING_BYTES:
            self.flush()
        elif waiting > PROMPT_BYTES:
            JOURNALS.hurry()

    def flush(self) -> None:
        JOURNALS.flush()

    def restart(self) -> Run:
        """Empty the run. Returns what it held, in memory."""
        self._stop()
        if self.error:
            raise self.error
        files = self._lock.files
        journal, draft = (OpenFile(BytesIO(f.read_bytes()), str(f)) for f in (files.journal, files.draft))
        header, tables = read_journal(journal, draft)
        with suppress(PermissionError):  # Windows removes no file that is being read
            files.remove()
        self._begin()
        return Run(files.run, header, with_sides(tables))

    def finish(self, *, interrupted: bool, thin: bool) -> None:
        """Make the run file from all that could be written."""
        self.write(Record(changes={"state": "interrupted" if interrupted else "finished"}))
        self._stop()
        if not self._parked:
            self._make_file(thin)
        if self.error:
            raise self.error

    def abandon(self) -> None:
        self._stop()
        self._lock.files.remove()

    def _stop(self) -> None:
        try:
            self.flush()
        finally:
            JOURNALS.remove(self)
        try:
            self._unpark()
        except Exception as error:
            self.error = self.error or error
        self.journal.close()

    def _make_file(self, thin: bool) -> None:
        """The journal goes only once the run stands whole in its place."""
        files, draft = self._lock.files, None if self.error else self.journal.draft
        with closing(open_source(files.journal)) as records, closing(open_source(files.draft)) as snapshots:
            header, tables = read_journal(records, snapshots, check=draft is None)
            count = len(tables.get("steps", ()))
            kept = thinned(tables) if thin and count else tables
            # A run that holds just the draft's snapshots is spared a copy.
            in_place = draft and count and count == len(kept["steps"]) == draft.rows
            if draft and in_place:
                draft.finish(header, kept)
            elif count:
                save(files.run, header if draft else replace(header, state="interrupted"), kept)
        if in_place:
            files.draft.replace(files.run)
        files.journal.unlink()
        files.draft.unlink(missing_ok=True)

    # What follows runs on the journal thread.

    def write_waiting(self) -> bool:
        if self.error:
            return False
        try:
            self.on_tick()
            added, offer = self._bytes_added, self._offer
            waiting = [self._queue.popleft() for _ in range(len(self._queue))]
            if offer and offer is not self._offer_written and monotonic() > offer[1]:
                self._offer_written = offer
                waiting.append(offer[0])
            if waiting:
                self._unpark()
                made = (entry() for entry in waiting)
                for batch in _batches(record for first in made for record in (first, first.then) if record):
                    self._write(batch[0].mode, batch)
            self._bytes_done = added
            return bool(waiting)
        except Exception as error:
            self.error = error
            return not self._parked

    def park(self) -> None:
        self.journal.close()
        with suppress(OSError):
            self._parked = self._lock.files.journal.stat()
        self._lock.unlock()

    def _unpark(self) -> None:
        if not self._parked:
            return
        self._lock.lock()
        found = self._lock.files.journal.stat()
        if not os.path.samestat(found, self._parked) or found.st_size != self._parked.st_size:
            raise OSError(f"another process has recorded to {self._lock.given} meanwhile")
        self.journal.reopen()
        self._parked = None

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
        if len(self._positions) > len(self.header.metrics):
            self.header = replace(self.header, metrics=tuple(self._positions))
        header = None if self.header is self._written else self.header
        if arrays or header:
            self.journal.write(mode, arrays, header)
            self._written = self.header

    def _metric_tables(self, record: Record) -> dict[str, Array]:
        tables = {}
        for info, (steps, values) in record.metrics.items():
            position = self._positions.setdefault(info, len(self._positions))
            tables[f"metrics/{position}/steps"], tables[f"metrics/{position}/values"] = steps, values
        return tables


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
