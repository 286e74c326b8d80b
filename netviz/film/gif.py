"""A looping GIF with one palette, in which a pixel is written only when it has visibly changed."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from netviz.arrays import Array
from netviz.film.palette import Palette
from netviz.film.quality import tolerance

SHORTEST = 2
"""Browsers stretch any shorter delay, in centiseconds, to ten."""


class Gif:
    def __init__(
        self, path: Path, size: tuple[int, int], fps: float, palette: Palette, coarseness: int = 0
    ) -> None:
        self._container = av.open(str(path.absolute()), "w", format="gif", options={"loop": "0"})
        self._stream = self._container.add_stream("gif", 100)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt = "pal8"
        self._fps, self._palette = fps, palette
        self._argb = np.roll(palette.colours, 1, axis=1)

        colours = palette.colours[:, :3].astype(int)
        self._visible = np.abs(colours[:, None] - colours).max(axis=2) > tolerance(coarseness)
        self._visible[:, Palette.BACKGROUND] = True  # leave no ghosts
        self._visible[Palette.CLEAR] = True
        self._true = np.zeros(size[0] * size[1], "<u4")
        self._shown = np.full((size[1], size[0]), Palette.CLEAR, np.uint8)
        self._frames = 0
        self._start = 0

    def add(self, frame: Array, count: int) -> None:
        # A frame is written when the next arrives, for only then is it known not to be the last.
        if self._now() - self._start >= SHORTEST:
            self._write(self._now())
        self._frames += count
        pixels, shown = frame.ravel(), self._shown.ravel()
        changed = np.flatnonzero(pixels != self._true)
        self._true[changed] = colours = pixels.take(changed)
        wanted, old = self._palette.nearest(colours), shown.take(changed)
        shown[changed] = np.where(self._visible.take(old.astype(np.uint16) << 8 | wanted), wanted, old)

    def finish(self) -> None:
        self._shown.ravel()[:] = self._palette.nearest(self._true)
        self._write(max(self._now(), self._start + SHORTEST))
        self._container.close()

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    def _now(self) -> int:
        """Rounding the clock, not each delay, keeps the duration exact at any frame rate."""
        return round(100 * self._frames / self._fps)

    def _write(self, end: int) -> None:
        frame = av.VideoFrame.from_ndarray((self._shown, self._argb), format="pal8")
        frame.pts, frame.time_base = self._start, Fraction(1, 100)
        for packet in self._stream.encode(frame):
            packet.duration = end - self._start
            self._container.mux(packet)
        self._start = end
