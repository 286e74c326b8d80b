"""A run on its way to the disk, from its first record to the finished file."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from time import monotonic

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.files import atomic_write, remove_file, replace_file
from netviz.runfile.header import Header, MetricInfo
from netviz.runfile.journal import JournalReader, Mode
from netviz.runfile.loading import checked_run
from netviz.runfile.run import Run
from netviz.runfile.series import SNAPSHOTS, STEPS, metric_tables
from netviz.runfile.table import OpenFile, Table, open_file
from netviz.runfile.writing.compacting import Compactor, settled
from netviz.runfile.writing.files import Draft, Journal
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.records import Declarations, Entry, Record, Rows
from netviz.runfile.writing.schedule import thinned
from netviz.runfile.writing.thread import JOURNALS, TICK

JOINED_BYTES = 1 << 16
PROMPT_BYTES = 1 << 20
WAITING_BYTES = 1 << 25


class RunWriter:
    """The one way to write a run. It queues records for the journal thread, and makes the file at the end."""

    def __init__(self, lock: RunLock, header: Header, *, compact: bool = False) -> None:
        self._lock, self._first_header, self._compacts = lock, header, compact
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
        self._metrics: list[MetricInfo] = []
        self._positions: dict[MetricInfo, int] = {}
        self._declarations = Declarations()
        self._compactor = Compactor() if self._compacts else None
        self._offer: tuple[Entry, float] | None = None
        self._offer_written: object = None
        JOURNALS.add(self)

    def write(self, record: Record) -> None:
        self.add(lambda: record, record.size)

    def add(self, entry: Entry, size: int = 0) -> None:
        self._queue.append(entry)
        if size:
            self.pace(size)

    def run_aside(self, work: Callable[[], object]) -> None:
        """Have the journal thread call `work`, in its turn among the records."""

        def entry() -> Record:
            work()
            return Record()

        self.add(entry)
        JOURNALS.hurry()

    def offer(self, entry: Entry | None) -> None:
        """Offer a record that is written unless it is withdrawn soon, so only if the training stalls."""
        self._offer = None if entry is None else (entry, monotonic() + TICK)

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
        run = checked_run(files.run, *JournalReader(journal, draft).read())
        files.remove()
        self._begin()
        return run

    def finish(self, *, interrupted: bool, thin: bool) -> None:
        """Make the run file from all that could be written."""
        self.write(Record(changes={"state": "interrupted" if interrupted else "finished"}))
        self._stop()
        try:
            if not self._parked:
                self._make_file(thin)
        finally:
            if self.error:  # it is the cause of any error in making the file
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
        """Turn the journal into the run file.

        The journal goes only once the run stands whole in its place.
        """
        files = self._lock.files
        draft = None if self.error else self.journal.draft
        with closing(open_file(files.journal)) as records, closing(open_file(files.draft)) as snapshots:
            header, tables = JournalReader(records, snapshots, check=draft is None).read()
            count = len(tables.get(STEPS.name, ()))
            header, kept = settled(header, tables) if thin and count else (header, tables)
            kept = thinned(header, kept) if thin and count else kept
            # A run that holds just the draft's snapshots is spared a copy.
            is_as_drafted = count and kept[SNAPSHOTS.name] is tables[SNAPSHOTS.name]
            in_place = draft and is_as_drafted and count == draft.rows
            if draft and in_place:
                draft.finish(header, kept)
            elif count:
                _save(files.run, header if draft else replace(header, state="interrupted"), kept)
        if in_place:
            replace_file(files.draft, files.run)
        remove_file(files.journal)
        remove_file(files.draft)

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
                for batch in _batches(self._records(waiting)):
                    self._write(batch[0].mode, batch)
            self._bytes_done = added
            return bool(waiting)
        except Exception as error:
            self.error = error
            return not self._parked

    def _records(self, entries: list[Entry]) -> Iterator[Record]:
        for entry in entries:
            record = entry()
            for own in self._compactor.filter(record, self.header) if self._compactor else [record]:
                yield from self._declarations.completed(own)
            if record.then:
                yield record.then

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
            if record.renamed:
                self._rename(record.renamed)
            for table, array in (record.tables | self._metric_tables(record)).items():
                rows.setdefault(table.name, []).append(array)
            if record.tallies:
                self.header = replace(self.header, tallies=(*self.header.tallies, *record.tallies))
            if record.observed:
                self.header = replace(self.header, observed=self.header.observed | record.observed)
            if record.changes:
                self.header = replace(self.header, **record.changes)
        arrays = {
            name: parts[0] if len(parts) == 1 else np.concatenate(parts) for name, parts in rows.items()
        }
        if len(self._metrics) > len(self.header.metrics):
            self.header = replace(self.header, metrics=tuple(self._metrics))
        header = None if self.header is self._written else self.header
        if arrays or header:
            self.journal.write(mode, arrays, header)
            self._written = self.header

    def _rename(self, renamed: dict[MetricInfo, MetricInfo]) -> None:
        self._metrics = [renamed.get(info, info) for info in self._metrics]
        self._positions = {info: position for position, info in enumerate(self._metrics)}
        self.header = replace(self.header, metrics=tuple(self._metrics))

    def _metric_tables(self, record: Record) -> Rows:
        tables: Rows = {}
        for info, points in record.metrics.items():
            position = self._positions.setdefault(info, len(self._metrics))
            if position == len(self._metrics):
                self._metrics.append(info)
            tables.update(zip(metric_tables(position), points, strict=True))
        return tables


@contextmanager
def write_run(path: Path, header: Header, *, thin: bool = True) -> Iterator[RunWriter]:
    """A writer for the length of a block, which keeps any earlier run at `path`."""
    with closing(RunLock(path)) as lock:
        lock.clear()
        writer = RunWriter(lock, header)
        interrupted = True
        try:
            yield writer
            interrupted = False
        finally:
            writer.finish(interrupted=interrupted, thin=thin)


def _save(path: Path, header: Header, tables: dict[str, Table]) -> None:
    with atomic_write(path) as temporary, closing(Draft(temporary)) as draft:
        for block in tables[SNAPSHOTS.name].blocks():
            draft.add(block)
        draft.finish(header, tables)


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Group small additions, as one joined record is quicker to write and to read."""
    batch: list[Record] = []
    size = 0
    for record in records:
        if batch:
            are_additions = record.mode == batch[0].mode == "append"
            if not are_additions or size + record.size > JOINED_BYTES:
                yield batch
                batch, size = [], 0
        batch.append(record)
        size += record.size
    if batch:
        yield batch
