"""The run while it is recorded: a file of checked records, each of which counts whole or not at all.

A record is a frame (checksum, length of the index, index), then its arrays' bytes and their checksum.
The index names the record's mode and each array's table, type and shape.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from netviz.runfile.header import Header, decode_header, encode_header
from netviz.runfile.table import Array, Source, Table

MAGIC = b"netviz journal\n\0"
WORD = struct.Struct("<I")

Mode = Literal["append", "restart", "provisional"]
"""Add rows to the tables; replace these tables; or add one snapshot unless a later one exists."""
Index = tuple[Mode, list[tuple[str, str, tuple[int, ...]]]]


def journal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.journal")


class Journal:
    """Writes records. The file is unbuffered, so a killed process loses nothing that it has written."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        self.size = 0
        self._slots: list[tuple[bytes, int]] = []

    def write(self, mode: Mode, arrays: Mapping[str, Array], header: Header | None = None) -> None:
        if header is not None:
            arrays = {"header": np.frombuffer(encode_header(header), np.uint8), **arrays}
        index = msgspec.json.encode((mode, [(name, a.dtype.str, a.shape) for name, a in arrays.items()]))
        index = WORD.pack(len(index)) + index
        frame = WORD.pack(zlib.crc32(index)) + index
        self._file.seek(self._place(frame) if mode == "provisional" else self.size)
        self._put(frame if self.size else MAGIC + frame)
        crc = 0
        for array in arrays.values():
            data = array.ravel().view(np.uint8).data
            crc = zlib.crc32(data, crc)
            self._put(data)
        self._put(WORD.pack(crc))
        self.size = max(self.size, self._file.tell())

    def close(self) -> None:
        self._file.close()

    def _place(self, frame: bytes) -> int:
        """Provisional records take turns in two slots, so that one is whole while the other is written."""
        self._slots = [slot for slot in self._slots if slot[0] == frame]
        self._slots.append(self._slots.pop(0) if len(self._slots) == 2 else (frame, self.size))
        return self._slots[-1][1]

    def _put(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]


def read_journal(source: Source, check: bool = True) -> tuple[Header, dict[str, Table]]:
    """Everything up to the first record that is not whole. Who has just written it need not `check` it."""
    tables: dict[str, Table] = {}
    provisional = []
    for mode, parts, offset, size in _frames(source):
        if mode == "provisional":
            provisional.append((parts, offset, source.read(offset, size + WORD.size)))
        elif not check or WORD.pack(source.checksum(offset, size)) == source.read(offset + size, WORD.size):
            for name in parts:
                if mode == "restart" or name == "header":
                    tables.pop(name, None)
            _extend(tables, source, parts, offset)
        else:
            break
    if "header" not in tables:
        raise ValueError("its journal ends before the first snapshot")
    header = decode_header(tables.pop("header").read().tobytes())

    whole = [slot for slot in provisional if WORD.pack(zlib.crc32(slot[2][:-4])) == slot[2][-4:]]
    if whole:
        parts, offset, data = max(whole, key=lambda slot: _step(slot[2]))
        if not tables.get("steps") or _step(data) > tables["steps"][-1]:
            source.pinned = (offset, data)
            _extend(tables, source, parts, offset)
    return header, tables


Parts = dict[str, tuple[np.dtype[np.generic], tuple[int, ...]]]


def _frames(source: Source) -> Iterator[tuple[Mode, Parts, int, int]]:
    """Each record's mode and arrays, and the offset and size of their bytes."""
    offset = len(MAGIC)
    while offset + 2 * WORD.size <= source.size:
        crc, length = struct.unpack("<II", source.read(offset, 2 * WORD.size))
        start = offset + 2 * WORD.size + length
        if start > source.size or source.checksum(offset + WORD.size, WORD.size + length) != crc:
            return
        mode, entries = msgspec.json.decode(source.read(start - length, length), type=Index)
        if any(not shape or min(shape) < 0 for _, _, shape in entries):
            raise ValueError("a record has an impossible shape")
        parts = {name: (np.dtype(dtype), shape) for name, dtype, shape in entries}
        size = sum(prod(shape) * dtype.itemsize for dtype, shape in parts.values())
        offset = start + size + WORD.size
        if offset <= source.size:
            yield mode, parts, start, size


def _extend(tables: dict[str, Table], source: Source, parts: Parts, offset: int) -> None:
    for name, (dtype, shape) in parts.items():
        table = tables.setdefault(name, Table(source, dtype, shape[1:]))
        if (table.dtype, table.row_shape) != (dtype, shape[1:]):
            raise ValueError(f"the rows of {name} change their shape")
        table.extend(offset, shape[0])
        offset += shape[0] * table.row_bytes


def _step(snapshot: bytes) -> int:
    """A snapshot's record begins with its step."""
    return int.from_bytes(snapshot[:8], "little")
