"""Rectangles on the canvas, whose origin is at the top left."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True)
class Rect:
    """A rectangle in slide pixels."""

    left: float
    top: float
    right: float
    bottom: float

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

    def fit(self, aspect: float) -> Rect:
        """The largest centred rectangle that is `aspect` times as wide as high."""
        width = min(self.width, self.height * aspect)
        x, y = (self.width - width) / 2, (self.height - width / aspect) / 2
        return self.inset(x, y, x, y)


def _split(start: float, length: float, shares: Sequence[float], gap: float) -> list[tuple[float, float]]:
    sizes = [(length - gap * (len(shares) - 1)) * share / sum(shares) for share in shares]
    starts = accumulate((size + gap for size in sizes), initial=start)
    return [(at, at + size) for at, size in zip(starts, sizes, strict=False)]
