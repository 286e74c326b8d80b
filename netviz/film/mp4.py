"""H.264 that every player shows in the right colours."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from netviz.arrays import Array

PRESET, QUANTIZER = "ultrafast", 22
_BT709 = _LIMITED_RANGE = 1


def x264(coarseness: int = 0) -> str:
    """Nothing in the picture travels, so the preset's search for motion is enough. The tools that make
    still detail small are turned back on, and a key frame every 100 keeps scrubbing quick."""
    return f"qp={QUANTIZER + 5 * coarseness}:cabac=1:8x8dct=1:deblock=0,0:keyint=100"


class Mp4Encoder:
    """An MP4 file being written."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float, coarseness: int = 0) -> None:
        # An absolute path, because ffmpeg reads a name with a colon as a protocol.
        self._container = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        options = {"preset": PRESET, "profile": "high", "x264-params": x264(coarseness)}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        assert isinstance(self._stream, av.VideoStream)
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt = "yuv420p"
        codec.thread_type, codec.thread_count = "FRAME", 2  # more would only wait for frames, holding memory
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE
        self._converter = VideoReformatter()
        self._frames = 0

    def add(self, frame: Array, count: int) -> None:
        if any(side % 2 for side in frame.shape):
            frame = np.pad(frame, [(0, side % 2) for side in frame.shape], mode="edge")
        rgba = av.VideoFrame.from_numpy_buffer(frame[..., None].view(np.uint8), format="rgba")
        yuv = self._converter.reformat(
            rgba, format="yuv420p", dst_colorspace=_BT709, dst_color_range=_LIMITED_RANGE, threads=1
        )
        for _ in range(count):
            yuv.pts = self._frames
            self._frames += 1
            self._container.mux(self._stream.encode(yuv))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()
