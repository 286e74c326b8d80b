"""Rectangles, positions and curves on the canvas, whose origin is at the top left."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil

import numpy as np

from netviz.basics.arrays import Array

type Point = tuple[float, float]


@dataclass(frozen=True)
class Rect:
    """A rectangle in slide pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, across: float, down: float) -> Rect:
        """The rectangle that reaches so far from a point."""
        return cls(x - across, y - down, x + across, y + down)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> Rect:
        return Rect(self.left + left, self.top + top, self.right - right, self.bottom - bottom)

    def overlaps(self, other: Rect) -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def scaled(self, factor: float) -> Rect:
        return Rect(self.left * factor, self.top * factor, self.right * factor, self.bottom * factor)

    def columns(self, shares: Sequence[float], gap: float = 0) -> list[Rect]:
        return [Rect(a, self.top, b, self.bottom) for a, b in _split(self.left, self.width, shares, gap)]

    def rows(self, shares: Sequence[float], gap: float = 0) -> list[Rect]:
        return [Rect(self.left, a, self.right, b) for a, b in _split(self.top, self.height, shares, gap)]

    def cells(self, count: int, across: int, column_gap: float, row_gap: float) -> list[Rect]:
        """So many equal cells, in rows of `across`."""
        rows = self.rows([1] * ceil(count / across), row_gap)
        return [cell for row in rows for cell in row.columns([1] * across, column_gap)][:count]

    def fit(self, aspect: float) -> Rect:
        """The largest centred rectangle that is `aspect` times as wide as high."""
        width = min(self.width, self.height * aspect)
        x, y = (self.width - width) / 2, (self.height - width / aspect) / 2
        return self.inset(x, y, x, y)


def centred(middle: float, count: int, pitch: float) -> Array:
    """Positions that lie `pitch` apart, evenly on both sides of the middle."""
    return middle + (np.arange(count) - (count - 1) / 2) * pitch


def bezier(controls: Sequence[Point], count: int) -> Array:
    """(count, 2) points along the cubic curve with these four control points."""
    t = np.linspace(0, 1, count)
    weights = np.column_stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.asarray(weights @ controls)


def _split(start: float, length: float, shares: Sequence[float], gap: float) -> list[tuple[float, float]]:
    sizes = [(length - gap * (len(shares) - 1)) * share / sum(shares) for share in shares]
    starts = accumulate((size + gap for size in sizes), initial=start)
    return [(at, at + size) for at, size in zip(starts, sizes, strict=False)]
