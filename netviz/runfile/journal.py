"""The run while it is recorded: a file of checked records, each of which counts whole or not at all.

A record is a frame (checksum, length of the index, index), then its arrays' bytes and their checksum.
The index names the record's mode and each array's table, type and shape. Snapshots that are appended
are most of a run, so their bytes go to the draft of the finished file instead, and are written only once.
"""

import struct
from collections.abc import Iterator, Mapping
from io import BytesIO
from math import prod
from typing import Literal

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.files import UnbufferedFile
from netviz.runfile.draft import FIRST_ROW, Draft
from netviz.runfile.header import Header, decode_header, encode_header
from netviz.runfile.paths import RunFiles
from netviz.runfile.table import OpenFile, Table, in_memory, raw

MAGIC = b"netviz journal\n\0"
WORD = struct.Struct("<I")

Mode = Literal["append", "restart", "provisional"]
"""Add rows to the tables; replace these tables; or add one snapshot unless a later one exists."""
Index = tuple[Mode, list[tuple[str, str, tuple[int, ...]]]]
Parts = dict[str, tuple[np.dtype[np.generic], tuple[int, ...]]]


class Journal:
    def __init__(self, files: RunFiles) -> None:
        self.draft = Draft(files.draft)
        self._path, self._file = files.journal, UnbufferedFile(files.journal, "w")
        self._end = 0
        self._slots: list[tuple[bytes, int]] = []

    @property
    def size(self) -> int:
        return self._end + self.draft.size

    def write(self, mode: Mode, arrays: Mapping[str, Array], header: Header | None = None) -> None:
        arrays = dict(arrays)
        if header is not None:
            arrays["header"] = encode_header(header)
        index = msgspec.json.encode((mode, [(name, a.dtype.str, a.shape) for name, a in arrays.items()]))
        index = WORD.pack(len(index)) + index
        frame = WORD.pack(crc32(index)) + index
        crc = self.draft.add(arrays.pop("snapshots")) if mode == "append" and "snapshots" in arrays else 0
        self._file.seek(self._place(frame) if mode == "provisional" else self._end)
        self._file.put(frame if self._end else MAGIC + frame)
        for data in map(raw, arrays.values()):
            crc = crc32(data, crc)
            self._file.put(data)
        self._file.put(WORD.pack(crc))
        self._end = max(self._end, self._file.tell())

    def close(self) -> None:
        self.draft.close()
        self._file.close()

    def reopen(self) -> None:
        self.draft.reopen()
        self._file = UnbufferedFile(self._path, "r+")

    def _place(self, frame: bytes) -> int:
        """Provisional records take turns in two slots, so that one is whole while the other is written."""
        self._slots = [slot for slot in self._slots if slot[0] == frame]
        self._slots.append(self._slots.pop(0) if len(self._slots) == 2 else (frame, self._end))
        return self._slots[-1][1]


def read_journal(
    journal: OpenFile, draft: OpenFile | None, *, check: bool = True
) -> tuple[Header, dict[str, Table]]:
    """Everything up to the first record that is not whole. Who has just written it need not `check` it."""
    tables: dict[str, Table] = {}
    provisional, drafted = [], FIRST_ROW
    for mode, parts, apart, offset in _frames(journal):
        if mode == "provisional":  # copied, as a live recorder will overwrite it
            copy = OpenFile(BytesIO(journal.read(offset, _size(parts) + WORD.size)), journal.name)
            provisional += [(copy, parts)] if _is_whole(copy, 0, _size(parts)) else []
            continue
        crc = 0
        if apart:
            if draft is None:
                raise NetvizError("its snapshots are in the .draft file of the same name, which is missing")
            if drafted + _size(apart) > draft.size:
                break
            crc = draft.checksum(drafted, _size(apart)) if check else 0
        if check and not _is_whole(journal, offset, _size(parts), crc):
            break
        for name in parts:
            if mode == "restart" or name == "header":
                tables.pop(name, None)
        _extend(tables, parts, journal, offset)
        if draft:
            drafted = _extend(tables, apart, draft, drafted)
    if "header" not in tables:
        raise ValueError("its journal ends before the first snapshot")
    if provisional:
        copy, parts = max(provisional, key=lambda slot: _step(slot[0]))
        if not tables.get("steps") or _step(copy) > tables["steps"][-1]:
            _extend(tables, parts, copy, 0)
    _sort_metrics(tables)
    return decode_header(tables.pop("header").read().tobytes()), tables


def _sort_metrics(tables: dict[str, Table]) -> None:
    """A journal holds values as they came, and a loop may place them at any step."""
    for name in [name for name in tables if name.startswith("metrics/") and name.endswith("/steps")]:
        steps, other = tables[name].read(), name.removesuffix("steps") + "values"
        if steps.ndim == 1 and len(tables.get(other, ())) == len(steps):
            order = np.argsort(steps, kind="stable")
            tables[name], tables[other] = in_memory(steps[order]), in_memory(tables[other].read()[order])


def _frames(journal: OpenFile) -> Iterator[tuple[Mode, Parts, Parts, int]]:
    """Each record's mode, its arrays here and in the draft, and where the bytes of those here begin."""
    offset = len(MAGIC)
    while offset + 2 * WORD.size <= journal.size:
        crc, length = struct.unpack("<II", journal.read(offset, 2 * WORD.size))
        start = offset + 2 * WORD.size + length
        if start > journal.size or journal.checksum(offset + WORD.size, WORD.size + length) != crc:
            return
        mode, entries = msgspec.json.decode(journal.read(start - length, length), type=Index)
        if any(not shape or min(shape) < 0 for _, _, shape in entries):
            raise ValueError("a record has an impossible shape")
        parts = {name: (np.dtype(dtype), shape) for name, dtype, shape in entries}
        apart = {"snapshots": parts.pop("snapshots")} if mode == "append" and "snapshots" in parts else {}
        offset = start + _size(parts) + WORD.size
        if offset <= journal.size:
            yield mode, parts, apart, start


def _size(parts: Parts) -> int:
    return sum(prod(shape) * dtype.itemsize for dtype, shape in parts.values())


def _is_whole(source: OpenFile, offset: int, size: int, crc: int = 0) -> bool:
    return WORD.pack(source.checksum(offset, size, crc)) == source.read(offset + size, WORD.size)


def _extend(tables: dict[str, Table], parts: Parts, source: OpenFile, offset: int) -> int:
    """Returns where these arrays end."""
    for name, (dtype, shape) in parts.items():
        table = tables.setdefault(name, Table(dtype, shape[1:]))
        if (table.dtype, table.row_shape) != (dtype, shape[1:]):
            raise ValueError(f"the rows of {name} change their shape")
        table.extend(source, offset, shape[0])
        offset += shape[0] * table.row_bytes
    return offset


def _step(snapshot: OpenFile) -> int:
    """A snapshot's record begins with its step."""
    return int.from_bytes(snapshot.read(0, 8), "little")
