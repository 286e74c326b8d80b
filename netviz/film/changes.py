"""What differs from one frame to the next. It is little, so encoders work on nothing else."""

from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array

BAND = 1_000_000


@dataclass(frozen=True)
class Change:
    """New squares of 2 × 2 pixels, in a frame that is padded to even sides."""

    squares: Array
    """(n,) their positions among all the squares."""
    pairs: Array
    """(2, n) the positions of their upper and lower halves among all the pairs of pixels."""
    words: Array
    """(2, 2n) RGBA words."""

    def put(self, frame: Array, values: Array) -> None:
        """Write a value for each of the words into a frame of such values."""
        _paired(frame)[self.pairs.ravel()] = _paired(values)

    def take(self, frame: Array) -> Array:
        return _paired(frame).take(self.pairs).view(frame.dtype)


def even(size: tuple[int, int]) -> tuple[int, int]:
    """The (height, width) of a padded frame."""
    width, height = size
    return height + height % 2, width + width % 2


class Changes:
    """The finder of what differs between each frame and the one before. The first differs everywhere."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._last = np.zeros(even(size), "<u4")

    def to(self, frame: Array) -> list[Change]:
        """The changes that lead to this frame, in bands that are small enough to stay in the cache."""
        if frame.shape != self._last.shape:
            frame = np.pad(frame, [(0, side % 2) for side in frame.shape], mode="edge")
        rows = 2 * (BAND // frame.shape[1] // 2)
        return [self._band(frame, top, top + rows) for top in range(0, len(frame), rows)]

    def _band(self, frame: Array, top: int, bottom: int) -> Change:
        across = frame.shape[1] // 2
        differs = frame[top:bottom].view(np.uint64) != self._last[top:bottom].view(np.uint64)
        squares = np.flatnonzero(differs[::2] | differs[1::2]) + top // 2 * across
        upper = squares + squares // across * across
        pairs = np.stack([upper, upper + across])
        change = Change(squares, pairs, _paired(frame).take(pairs).view("<u4"))
        change.put(self._last, change.words)
        return change


def _paired(values: Array) -> Array:
    """A flat view with each two neighbours as one number, which halves the moves."""
    return values.reshape(-1).view(f"<u{2 * values.itemsize}")
