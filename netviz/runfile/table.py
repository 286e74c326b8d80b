"""An array that stays on disk and is read a few rows at a time."""

import weakref
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from math import prod
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netviz.errors import NetvizError

Array = NDArray[Any]

BLOCK = 1 << 22


class Source:
    """An open file. Holding it keeps a run readable after its file is moved aside or replaced."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._lock = Lock()
        weakref.finalize(self, file.close)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            data = self.file.read(size)
        if len(data) < size:
            raise NetvizError(f"Cannot read {self.file.name}: it was cut short while open. Load it again.")
        return data


class Table:
    """Rows of one shape, in one or more stretches of a file. Reads are copies, so memory stays flat."""

    def __init__(self, source: Source, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        if dtype.kind not in "biuf" or min(row_shape, default=0) < 0:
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
        row = range(len(self))[row]
        stretch = bisect_right(self._starts, row) - 1
        offset = self._offsets[stretch] + (row - self._starts[stretch]) * self.row_bytes
        return self._read(offset + start * self.dtype.itemsize, (stop - start) * self.dtype.itemsize)

    def blocks(self) -> Iterator[Array]:
        """All rows in order, a few megabytes at a time."""
        most = max(1, BLOCK // max(1, self.row_bytes))
        for offset, start, stop in zip(self._offsets, self._starts, self._starts[1:], strict=False):
            for first in range(0, stop - start, most):
                rows = min(most, stop - start - first)
                block = self._read(offset + first * self.row_bytes, rows * self.row_bytes)
                yield block.reshape(rows, *self.row_shape)

    def read(self) -> Array:
        return np.concatenate([np.empty((0, *self.row_shape), self.dtype), *self.blocks()])

    def _read(self, offset: int, size: int) -> Array:
        if self.verify:
            self.verify()
            self.verify = None
        return np.frombuffer(self.source.read(offset, size), self.dtype)
