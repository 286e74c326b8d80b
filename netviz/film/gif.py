"""A looping GIF with one palette, in which a pixel is written only when it has visibly changed."""

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from netviz.basics.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.theme import rgba
from netviz.film.changes import Change, even
from netviz.film.frames import THREADS

SHADES_OF_INK = 8
TOLERANCE = 16
"""How far, of 255 in any channel, a pixel may lag its true colour before the last frame."""
SHORTEST = 2
"""Browsers stretch any shorter delay, in centiseconds, to ten."""
DISPOSAL, KEEP_BENEATH = 3, 0b101
"""The place of a frame's flags, and those for one with clear pixels that stays under the next."""


class Palette:
    """A GIF's 256 colours, built from the theme so that the legend has no bands and nothing flickers."""

    CLEAR, BACKGROUND = 0, 1

    def __init__(self, canvas: Canvas, free_pixels: Array) -> None:
        """Choose the colours. `free_pixels` are RGBA words of images, which get those that can be spared."""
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
    """A GIF file being written. Each frame holds only its new pixels, so several are compressed at once."""

    def __init__(
        self, path: Path, size: tuple[int, int], fps: float, palette: Palette, coarseness: int = 0
    ) -> None:
        self._container = av.open(str(path.absolute()), "w", format="gif", options={"loop": "0"})
        self._stream = self._container.add_stream("gif", 100)
        _configure(self._stream.codec_context, size)
        self._size, self._fps, self._palette = size, fps, palette
        self._argb = np.roll(palette.colours, 1, axis=1)
        colours = palette.colours[:, :3].astype(int)
        self._visible = np.abs(colours[:, None] - colours).max(axis=2) > TOLERANCE * (1 + coarseness)
        self._visible[:, Palette.BACKGROUND] = True  # leave no ghosts
        self._visible[Palette.CLEAR] = True
        np.fill_diagonal(self._visible, False)
        self._wanted, self._shown, self._new = (np.zeros(even(size), np.uint8) for _ in range(3))
        self._threads = ThreadPoolExecutor(THREADS)
        self._own = threading.local()
        self._jobs: deque[tuple[Future[bytes], int, int]] = deque()
        self._frames = self._start = self.size = 0

    def add(self, changes: list[Change], count: int) -> None:
        # A frame is written when the next arrives, for only then is it known not to be the last.
        if self._now() - self._start >= SHORTEST:
            self._write(self._now())
        self._frames += count
        for change in changes:
            self._follow(change)

    def _follow(self, change: Change) -> None:
        wanted = self._palette.nearest(change.words.ravel()).reshape(2, -1)
        old = change.take(self._shown)
        # 1 or 0, so that each sum below takes the wanted colour or keeps the one it had.
        is_due = self._visible.take(old.astype(np.uint16) << 8 | wanted).view(np.uint8)
        change.put(self._wanted, wanted)
        change.put(self._shown, old + is_due * (wanted - old))
        unwritten = change.take(self._new)
        change.put(self._new, unwritten + is_due * (wanted - unwritten))

    def finish(self) -> None:
        np.copyto(self._new, self._wanted, where=self._wanted != self._shown)
        self._write(max(self._now(), self._start + SHORTEST))
        while self._jobs:
            self._mux()
        self._container.close()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        with suppress(av.FFmpegError):
            self._container.close()

    def _now(self) -> int:
        """The time in centiseconds. Rounding it, not each delay, keeps the duration exact at any rate."""
        return round(100 * self._frames / self._fps)

    def _write(self, end: int) -> None:
        width, height = self._size
        frame = av.VideoFrame.from_ndarray(
            (np.ascontiguousarray(self._new[:height, :width]), self._argb), format="pal8"
        )
        self._new.fill(Palette.CLEAR)
        job = self._threads.submit(self._compress, frame, is_first=self._start == 0)
        self._jobs.append((job, self._start, end))
        self._start = end
        while self._jobs and (len(self._jobs) > 2 * THREADS or self._jobs[0][0].done()):
            self._mux()

    def _compress(self, frame: av.VideoFrame, is_first: bool) -> bytes:
        if not hasattr(self._own, "codec"):
            self._own.codec = _configure(av.CodecContext.create("gif", "w"), self._size)
            if not is_first:
                self._own.codec.encode(frame)  # an encoder's first frame carries the file's header
        frame.pts = None
        [packet] = self._own.codec.encode(frame)
        data = bytearray(packet)
        if not is_first:  # ffmpeg takes clear pixels for holes, and would have each frame wiped
            data[DISPOSAL] = KEEP_BENEATH
        return bytes(data)

    def _mux(self) -> None:
        job, start, end = self._jobs.popleft()
        packet = av.Packet(job.result())
        packet.stream, packet.time_base = self._stream, Fraction(1, 100)
        packet.pts, packet.dts, packet.duration = start, start, end - start
        self.size += packet.size
        self._container.mux(packet)


def _configure(codec: av.VideoCodecContext, size: tuple[int, int]) -> av.VideoCodecContext:
    codec.width, codec.height = size
    codec.pix_fmt = "pal8"
    codec.time_base = Fraction(1, 100)
    return codec


def _commonest(words: Array, count: int) -> Array:
    """(count or fewer, 4) bytes. A colour weighs by the root of its area, or a background would take all."""
    colours, areas = np.unique(words, return_counts=True)
    weighted = colours.repeat(np.sqrt(areas).astype(int))[None, :, None].view(np.uint8)[..., :3]
    reduced = Image.fromarray(weighted).quantize(count, kmeans=1).convert("RGBA")
    return np.unique(np.asarray(reduced)[0], axis=0)
