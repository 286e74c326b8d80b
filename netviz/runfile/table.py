"""An array that stays on disk and is read a few rows at a time."""

import os
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from io import BytesIO
from math import prod
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from netviz.basics.arrays import Array
from netviz.basics.files import open_to_read
from netviz.errors import NetvizError

BLOCK = 1 << 20
WIDE = 1 << 14
"""Past this many bytes in a row, seeking to a part of it is quicker than reading all of it."""


class OpenFile:
    """An open file. Holding it keeps a run readable after its file is moved aside or replaced."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.file, self.name = file, name
        self.close = weakref.finalize(self, file.close)
        self._lock = Lock()
        self.measure()

    def measure(self) -> None:
        """Note its size, which grows while it is recorded."""
        with self._lock:
            self.size = self.file.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            data = self.file.read(size)
        if len(data) < size:
            raise self.unreadable("it is cut short")
        return data

    def checksum(self, offset: int, size: int, crc: int = 0) -> int:
        for done in range(0, size, BLOCK):
            crc = crc32(self.read(offset + done, min(BLOCK, size - done)), crc)
        return crc

    def unreadable(self, reason: str) -> UnreadableError:
        return UnreadableError(f"Cannot read {self.name}: {reason}.")


def open_file(path: Path) -> OpenFile:
    return OpenFile(open_to_read(path), str(path))


class UnreadableError(NetvizError):
    """An error that already names its file."""


class Table:
    """Rows of one shape, in one or more stretches of files. Reads are copies, so memory stays flat."""

    def __init__(self, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        if dtype.kind not in "biuf" or min(row_shape, default=1) < 1:
            raise ValueError(f"expected an array of numbers, found {dtype} in rows of {row_shape}")
        self.dtype, self.row_shape = dtype, row_shape
        self.row_bytes = self._stride = prod(row_shape) * dtype.itemsize
        self.verify: Callable[[], None] = lambda: None
        """Checks the bytes before any of them is used."""
        self._stretches: list[tuple[OpenFile, int]] = []
        self._starts = [0]

    def extend(self, opened: OpenFile, offset: int, rows: int) -> None:
        self._stretches.append((opened, offset))
        self._starts.append(len(self) + rows)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.row_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> Array:
        """Indexes as an array does. A single row is read alone, and anything else reads them all."""
        if isinstance(index, int | np.integer):
            return self.part(int(index), 0, prod(self.row_shape)).reshape(self.row_shape)
        found: Array = self.read()[index]
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read(), dtype)

    def part(self, row: int, start: int, stop: int) -> Array:
        """Elements `start` to `stop` of one flattened row."""
        self.verify()
        (opened, offset), width = self._place(row), self.dtype.itemsize
        return np.frombuffer(opened.read(offset + start * width, (stop - start) * width), self.dtype)

    def blocks(self) -> Iterator[Array]:
        """All rows in order, about a megabyte at a time."""
        self.verify()
        most, strides = max(1, BLOCK // self._stride), (self._stride, self.dtype.itemsize)
        for (opened, offset), start, stop in zip(
            self._stretches, self._starts, self._starts[1:], strict=False
        ):
            for first in range(0, stop - start, most):
                rows = min(most, stop - start - first)
                data = opened.read(offset + first * self._stride, (rows - 1) * self._stride + self.row_bytes)
                block: Array = np.ndarray((rows, prod(self.row_shape)), self.dtype, data, strides=strides)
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

    @cached_property
    def whole(self) -> Array:
        """All rows, kept in memory: for a small table of which many parts are wanted."""
        return self.read()

    def select(self, rows: Iterable[int]) -> Table:
        """A table of just these rows."""
        chosen = self._view(self.row_shape)
        for row in rows:
            chosen.extend(*self._place(row), 1)
        return chosen

    def copy(self) -> Table:
        """A table of the rows that this one has now."""
        copy = self._view(self.row_shape)
        copy._starts, copy._stretches = self._starts[:], self._stretches[:]
        return copy

    def side(self, position: int) -> Table:
        """A table of `rows[:, position]`."""
        side = self._view(self.row_shape[1:])
        side._starts = self._starts[:]
        side._stretches = [(opened, offset + position * side.row_bytes) for opened, offset in self._stretches]
        return side

    def _view(self, row_shape: tuple[int, ...]) -> Table:
        view = Table(self.dtype, row_shape)
        view.verify, view._stride = self.verify, self._stride
        return view

    def _place(self, row: int) -> tuple[OpenFile, int]:
        row = range(len(self))[row]
        stretch = bisect_right(self._starts, row) - 1
        opened, offset = self._stretches[stretch]
        return opened, offset + (row - self._starts[stretch]) * self._stride


def in_memory(rows: Array) -> Table:
    table = Table(rows.dtype, rows.shape[1:])
    table.extend(OpenFile(BytesIO(rows.tobytes()), "memory"), 0, len(rows))
    return table


def blocks(table: Table | Array) -> Iterable[Array]:
    return table.blocks() if isinstance(table, Table) else [table]


def raw(array: Array) -> memoryview:
    """An array's bytes in order, without a copy if they lie so already."""
    return array.ravel().view(np.uint8).data
