"""The run while it is recorded: a file of checked records, each of which counts whole or not at all.

A record is a frame (checksum, length of the index, index), then its arrays' bytes and their checksum.
The index names the record's mode and each array's table, type and shape. Snapshots that are appended
are most of a run, so their bytes go to the draft of the finished file instead, and are written only once.
"""

import struct
from collections.abc import Container
from io import BytesIO
from math import prod
from typing import Literal

import msgspec
import numpy as np

from netviz.errors import NetvizError
from netviz.runfile.header import Header, decode_header
from netviz.runfile.series import SNAPSHOTS, STEPS
from netviz.runfile.table import OpenFile, Table, in_memory

MAGIC = b"netviz journal\n\0"
WORD = struct.Struct("<I")
FIRST_ROW = 191
"""Where snapshots begin in the draft, after room for a zip header and an .npy header."""

Mode = Literal["append", "restart", "provisional"]
"""Add rows to the tables; replace these tables; or add one snapshot unless a later one exists."""
type Index = tuple[Mode, list[tuple[str, str, tuple[int, ...]]]]
type Parts = dict[str, tuple[np.dtype[np.generic], tuple[int, ...]]]


class JournalReader:
    """Reads a journal up to its first record that is not whole, and later goes on from there."""

    def __init__(self, journal: OpenFile, draft: OpenFile | None = None, *, check: bool = True) -> None:
        """Begin at the journal's start. Whoever has just written it need not `check` it."""
        self.journal, self._draft, self._check = journal, draft, check
        self._offset, self._drafted = len(MAGIC), FIRST_ROW
        self._tables: dict[str, Table] = {}
        # Steps and metrics are needed whole and lie in many small pieces, so they are kept in memory.
        self._vectors: dict[str, bytearray] = {}
        self._slots: list[tuple[Parts, int]] = []

    def read(self) -> tuple[Header, dict[str, Table]]:
        for file in filter(None, (self.journal, self._draft)):
            file.measure()
        while self._read_record():
            pass
        tables = {name: table.copy() for name, table in self._tables.items()}
        for name, data in self._vectors.items():
            tables[name] = in_memory(np.frombuffer(data, tables[name].dtype))
        if "header" not in tables:
            raise ValueError("its journal ends before the first snapshot")
        header = decode_header(tables.pop("header").read().tobytes())
        self._add_provisional(tables)
        _sort_logged(header, tables)
        return header, tables

    def _read_record(self) -> bool:
        journal, draft = self.journal, self._draft
        if (frame := _frame(journal, self._offset)) is None:
            return False
        mode, parts, start = frame
        apart = {SNAPSHOTS.name: parts.pop(SNAPSHOTS.name)} if is_drafted(mode, parts) else {}
        end = start + _size(parts) + WORD.size
        if apart and draft is None:
            raise NetvizError("its snapshots are in the .draft file of the same name, which is missing")
        if end > journal.size or (apart and draft and self._drafted + _size(apart) > draft.size):
            return False
        if mode == "provisional":
            self._slots.append((parts, start))
        else:
            crc = draft.checksum(self._drafted, _size(apart)) if draft and self._check else 0
            if self._check and not _is_whole(journal, start, _size(parts), crc):
                return False
            self._add(mode, parts, start)
            if draft:
                self._drafted = _extend(self._tables, apart, draft, self._drafted)
        self._offset = end
        return True

    def _add(self, mode: Mode, parts: Parts, offset: int) -> None:
        for name, part in parts.items():
            if mode == "restart" or name == "header":
                self._tables.pop(name, None)
                self._vectors.pop(name, None)
            start = offset
            offset = _extend(self._tables, {name: part}, self.journal, start)
            if not self._tables[name].row_shape:
                self._vectors.setdefault(name, bytearray()).extend(self.journal.read(start, offset - start))

    def _add_provisional(self, tables: dict[str, Table]) -> None:
        whole = []
        for parts, offset in self._slots:  # copied, as a live recorder will overwrite them
            copy = OpenFile(BytesIO(self.journal.read(offset, _size(parts) + WORD.size)), self.journal.name)
            if _is_whole(copy, 0, _size(parts)):
                whole.append((copy, parts))
        if whole:
            copy, parts = max(whole, key=lambda slot: _step(slot[0]))
            if not tables.get(STEPS.name) or _step(copy) > tables[STEPS.name][-1]:
                _extend(tables, parts, copy, 0)


def is_drafted(mode: Mode, names: Container[str]) -> bool:
    """Whether a record has snapshots whose bytes lie in the draft."""
    return mode == "append" and SNAPSHOTS.name in names


def _sort_logged(header: Header, tables: dict[str, Table]) -> None:
    """Sort logged tables by step. A journal holds values as they came, and a loop may place them anywhere."""
    arrived = dict(tables)
    for series in header.all_series:
        if series.axis and series.axis.logged and (axis := arrived.get(series.axis.name)):
            steps, rows = axis.read(), arrived.get(series.name)
            if steps.ndim == 1 and rows and len(rows) == len(steps) and (np.diff(steps) < 0).any():
                order = np.argsort(steps, kind="stable")
                tables[series.axis.name] = in_memory(steps[order])
                tables[series.name] = rows.select(order) if rows.row_shape else in_memory(rows.read()[order])


def _frame(journal: OpenFile, offset: int) -> tuple[Mode, Parts, int] | None:
    """The mode and the arrays of the record at `offset`, and where their bytes begin."""
    if offset + 2 * WORD.size > journal.size:
        return None
    crc, length = struct.unpack("<II", journal.read(offset, 2 * WORD.size))
    start = offset + 2 * WORD.size + length
    if start > journal.size or journal.checksum(offset + WORD.size, WORD.size + length) != crc:
        return None
    mode, entries = msgspec.json.decode(journal.read(start - length, length), type=Index)
    if any(not shape or min(shape) < 0 for _, _, shape in entries):
        raise ValueError("a record has an impossible shape")
    return mode, {name: (np.dtype(dtype), shape) for name, dtype, shape in entries}, start


def _extend(tables: dict[str, Table], parts: Parts, file: OpenFile, offset: int) -> int:
    """Add these arrays of a file to their tables, and return where they end."""
    for name, (dtype, shape) in parts.items():
        table = tables.setdefault(name, Table(dtype, shape[1:]))
        if (table.dtype, table.row_shape) != (dtype, shape[1:]):
            raise ValueError(f"the rows of {name} change their shape")
        table.extend(file, offset, shape[0])
        offset += shape[0] * table.row_bytes
    return offset


def _size(parts: Parts) -> int:
    return sum(prod(shape) * dtype.itemsize for dtype, shape in parts.values())


def _is_whole(source: OpenFile, offset: int, size: int, crc: int = 0) -> bool:
    return WORD.pack(source.checksum(offset, size, crc)) == source.read(offset + size, WORD.size)


def _step(snapshot: OpenFile) -> int:
    """The step with which a snapshot's record begins."""
    return int.from_bytes(snapshot.read(0, 8), "little")
