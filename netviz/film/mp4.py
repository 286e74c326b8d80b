"""H.264 that every player shows in the right colours."""

from contextlib import suppress
from fractions import Fraction
from math import ceil
from pathlib import Path

import av
import numpy as np

from netviz.basics.arrays import Array
from netviz.film.changes import Change, even
from netviz.film.frames import THREADS

PRESET, QUANTIZER = "ultrafast", 22
LARGE_FRAME = 3_000_000
"""Two threads keep up with the drawing of frames that have fewer pixels than this."""
_BT709 = _LIMITED_RANGE = 1
LUMA = np.array([0.2126, 0.7152, 0.0722])
"""BT.709's shares of red, green and blue."""
_Y = np.rint(LUMA * 219 / 255 * 2**16).astype(np.int32)
_UV = np.rint((np.eye(3)[[2, 0]] - LUMA) / (1 - LUMA[[2, 0], None]) * 112 / 255 * 2**14).astype(np.int32)
LEVEL_BLOCKS, LEVEL_RATE = 36_864, 983_040
"""The blocks of 16 × 16 pixels that H.264's level 5.1 allows in a frame, and in a second."""


def x264(coarseness: int = 0) -> str:
    """x264's parameters: the tools that make detail small turned back on, and key frames for scrubbing."""
    return f"qp={QUANTIZER + 5 * coarseness}:cabac=1:8x8dct=1:bframes=3:keyint=100"


def is_within_level(size: tuple[int, int], fps: float) -> bool:
    blocks = ceil(size[0] / 16) * ceil(size[1] / 16)
    return blocks <= LEVEL_BLOCKS and blocks * fps <= LEVEL_RATE


class Mp4Encoder:
    """An MP4 file being written."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float, coarseness: int) -> None:
        # An absolute path, because ffmpeg reads a name with a colon as a protocol.
        self._container = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        options = {"preset": PRESET, "profile": "high", "x264-params": x264(coarseness)}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        assert isinstance(self._stream, av.VideoStream)
        codec = self._stream.codec_context
        codec.height, codec.width = height, width = even(size)
        codec.pix_fmt = "yuv420p"
        codec.thread_type = "FRAME"
        codec.thread_count = 2 if width * height < LARGE_FRAME else THREADS
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE
        self._planes = np.zeros((height * 3 // 2, width), np.uint8)
        self._luma, self._chroma = self._planes[:height], self._planes[height:].reshape(2, -1)
        self._frames = self.size = 0

    def add(self, changes: list[Change], count: int) -> None:
        for change in changes:
            luma, chroma = _yuv(change.words)
            change.put(self._luma, luma)
            for plane, values in zip(self._chroma, chroma, strict=True):
                plane[change.squares] = values
        frame = av.VideoFrame.from_numpy_buffer(self._planes, format="yuv420p")
        for _ in range(count):
            frame.pts = self._frames
            self._frames += 1
            self._put(frame)

    def finish(self) -> None:
        self._put(None)
        self._container.close()

    def _put(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self.size += packet.size
            self._container.mux(packet)

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


def _yuv(words: Array) -> tuple[Array, list[Array]]:
    """Bytes of luma for each of (2, 2n) RGBA words, and of the two chromas for each square of four."""
    channels = [words.view(np.int32) >> shift & 255 for shift in (0, 8, 16)]
    columns = [channel[0] + channel[1] for channel in channels]
    squares = [column[::2] + column[1::2] for column in columns]
    return _mixed(channels, _Y, 16), [_mixed(squares, weights, 128) for weights in _UV]


def _mixed(channels: list[Array], weights: Array, offset: int) -> Array:
    total = channels[0] * weights[0]
    total += channels[1] * weights[1]
    total += channels[2] * weights[2]
    total += int((offset + 0.5) * 2**16)
    return np.asarray(total >> 16, np.uint8)
