"""Each frame as a PNG of its own."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np

from netviz.basics.arrays import Array
from netviz.film.changes import Change, even

THREADS = 4


class PngEncoder:
    """Numbered PNG files. Compressing is slow, so threads share it."""

    def __init__(self, paths: list[Path], size: tuple[int, int]) -> None:
        self.size = 0
        self._paths = iter(paths)
        self._sides = size
        self._frame = np.zeros(even(size), "<u4")
        self._threads = ThreadPoolExecutor(THREADS)
        self._jobs: deque[Future[None]] = deque()

    def add(self, changes: list[Change], count: int) -> None:
        for change in changes:
            change.put(self._frame, change.words)
        frame = self._frame[: self._sides[1], : self._sides[0]]
        self._jobs.append(self._threads.submit(_save, frame.copy(), list(islice(self._paths, count))))
        if len(self._jobs) > THREADS:
            self._jobs.popleft().result()

    def finish(self) -> None:
        for job in self._jobs:
            job.result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def _save(frame: Array, paths: list[Path]) -> None:
    codec = av.CodecContext.create("png", "w")
    codec.height, codec.width = frame.shape
    codec.pix_fmt = "rgb24"
    codec.thread_count = 1
    codec.sample_aspect_ratio = Fraction(1)
    # Flat colours pack smaller without PNG's row filters, and Pillow spends most of its time on those.
    codec.options = {"pred": "none", "compression_level": "2"}
    [packet] = codec.encode(av.VideoFrame.from_numpy_buffer(frame[..., None].view(np.uint8), format="rgba"))
    for path in paths:
        path.write_bytes(packet)
