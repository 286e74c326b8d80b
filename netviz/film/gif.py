"""A looping GIF with one palette, in which a pixel is written only when it has visibly changed."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from netviz.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.theme import rgba

SHADES_OF_INK = 8
TOLERANCE = 16
"""How far, of 255 in any channel, a pixel may lag its true colour before the last frame."""
SHORTEST = 2
"""Browsers stretch any shorter delay, in centiseconds, to ten."""


class Palette:
    """A GIF's 256 colours, built from the theme so that the legend has no bands and nothing flickers."""

    CLEAR, BACKGROUND = 0, 1

    def __init__(self, canvas: Canvas, free_pixels: Array) -> None:
        """`free_pixels` are RGBA words from images and the like, which get the colours that can be spared."""
        theme = canvas.theme
        parts = [np.array([[0, 0, 0, 0], rgba(theme.background), rgba(theme.faint)], np.uint8)]
        parts += canvas.ramps.values()
        spare = 256 - sum(map(len, parts))
        if len(free_pixels):
            parts.append(_commonest(free_pixels, max(spare // 2, spare - SHADES_OF_INK * len(canvas.inks))))
            spare -= len(parts[-1])
        parts += [theme.tints(ink, max(1, spare // len(canvas.inks))) for ink in sorted(canvas.inks)]
        used = np.concatenate(parts)[:256]
        self.colours = np.pad(used, ((0, 256 - len(used)), (0, 0)), mode="edge")
        # Filled as colours turn up; untouched pages cost no memory.
        self._known = np.zeros(1 << 24, np.uint8)

    def nearest(self, words: Array) -> Array:
        """The index of the closest colour to each RGBA word."""
        keys = words & 0xFFFFFF
        found: Array = self._known.take(keys)
        missing = np.flatnonzero(found == self.CLEAR)
        if len(missing):
            new = np.unique(keys[missing]).astype("<u4")
            choices = self.colours[1:, :3].astype(np.float32)
            wanted = new[:, None].view(np.uint8)[:, :3].astype(np.float32)
            distances = (choices**2).sum(axis=1) - 2 * np.einsum("nc,kc->nk", wanted, choices)
            self._known[new] = 1 + distances.argmin(axis=1)
            found[missing] = self._known.take(keys[missing])
        return found


class GifEncoder:
    """A GIF file being written."""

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
        self._visible = np.abs(colours[:, None] - colours).max(axis=2) > TOLERANCE * (1 + coarseness)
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


def _commonest(words: Array, count: int) -> Array:
    """(count or fewer, 4) bytes. A colour weighs by the root of its area, or a background would take all."""
    colours, areas = np.unique(words, return_counts=True)
    weighted = colours.repeat(np.sqrt(areas).astype(int))[None, :, None].view(np.uint8)[..., :3]
    reduced = Image.fromarray(weighted).quantize(count, kmeans=1).convert("RGBA")
    return np.unique(np.asarray(reduced)[0], axis=0)
