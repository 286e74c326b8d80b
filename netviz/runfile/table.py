"""An array that stays on disk and is read a few rows at a time."""

import os
import weakref
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from math import prod
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netviz.errors import NetvizError

Array = NDArray[Any]

BLOCK = 1 << 20
WIDE = 1 << 14
"""Past this many bytes in a row, seeking to a part of it is quicker than reading all of it."""


class Source:
    """An open file. Holding it keeps a run readable after its file is moved aside or replaced."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file, self.name = file, name
        self.size = file.seek(0, os.SEEK_END)
        self.close = weakref.finalize(self, file.close)
        self.pinned = (0, b"")
        """An offset, and the bytes found there, for a stretch that a live recorder may overwrite."""
        self._lock = Lock()

    def read(self, offset: int, size: int) -> bytes:
        start, pinned = self.pinned
        if start <= offset < start + len(pinned):
            return pinned[offset - start : offset - start + size]
        with self._lock:
            self.file.seek(offset)
            data = self.file.read(size)
        if len(data) < size:
            raise self.unreadable("it is cut short")
        return data

    def checksum(self, offset: int, size: int) -> int:
        crc = 0
        for done in range(0, size, BLOCK):
            crc = zlib.crc32(self.read(offset + done, min(BLOCK, size - done)), crc)
        return crc

    def unreadable(self, reason: str) -> "Unreadable":
        return Unreadable(f"Cannot read {self.name}: {reason}.")


class Unreadable(NetvizError):
    """An error that already names its file."""


class Table:
    """Rows of one shape, in one or more stretches of a file. Reads are copies, so memory stays flat."""

    def __init__(self, source: Source, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        if dtype.kind not in "biuf" or min(row_shape, default=1) < 1:
            raise ValueError(f"expected an array of numbers, found {dtype} in rows of {row_shape}")
        self.source, self.dtype, self.row_shape = source, dtype, row_shape
        self.row_bytes = prod(row_shape) * dtype.itemsize
        self.verify: Callable[[], None] | None = None
        """Checks the bytes once, before the first of them is used."""
        self._offsets = array("q")
        self._starts = array("q", [0])

    def extend(self, offset: int, rows: int) -> None:
        self._offsets.append(offset)
        self._starts.append(len(self) + rows)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.row_shape)

    def __getitem__(self, row: int) -> Array:
        return self.part(row, 0, prod(self.row_shape)).reshape(self.row_shape)

    def part(self, row: int, start: int, stop: int) -> Array:
        """Elements `start` to `stop` of one flattened row."""
        width = self.dtype.itemsize
        return self._read(self._offset(row) + start * width, (stop - start) * width)

    def blocks(self) -> Iterator[Array]:
        """All rows in order, about a megabyte at a time."""
        most = max(1, BLOCK // self.row_bytes)
        for offset, start, stop in zip(self._offsets, self._starts, self._starts[1:], strict=False):
            for first in range(0, stop - start, most):
                rows = min(most, stop - start - first)
                block = self._read(offset + first * self.row_bytes, rows * self.row_bytes)
                yield block.reshape(rows, *self.row_shape)

    def columns(self, start: int, stop: int) -> Iterator[Array]:
        """Elements `start` to `stop` of all flattened rows, in blocks of rows."""
        if self.row_bytes > WIDE:
            return (self.part(row, start, stop)[None] for row in range(len(self)))
        return (block.reshape(len(block), -1)[:, start:stop].copy() for block in self.blocks())

    def read(self) -> Array:
        rows, done = np.empty(self.shape, self.dtype), 0
        for block in self.blocks():
            rows[done : done + len(block)] = block
            done += len(block)
        return rows

    def select(self, rows: Iterable[int]) -> "Table":
        """A table of just these rows."""
        chosen = Table(self.source, self.dtype, self.row_shape)
        chosen.verify = self.verify
        for row in rows:
            chosen.extend(self._offset(row), 1)
        return chosen

    def _offset(self, row: int) -> int:
        row = range(len(self))[row]
        stretch = bisect_right(self._starts, row) - 1
        return self._offsets[stretch] + (row - self._starts[stretch]) * self.row_bytes

    def _read(self, offset: int, size: int) -> Array:
        if self.verify:
            self.verify()
            self.verify = None
        return np.frombuffer(self.source.read(offset, size), self.dtype)
