"""Single pictures, and numbered frames."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from netviz.arrays import Array
from netviz.drawing.scene import Scene

THREADS = 4


def save_still(scene: Scene, t: float, path: Path, suffix: str) -> None:
    scene.show(t)
    scene.canvas.figure.savefig(path, format=suffix[1:])


class FrameFiles:
    """An encoder that writes each frame as a PNG of its own. Compressing is slow, so threads share it."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = iter(paths)
        self._threads = ThreadPoolExecutor(THREADS)
        self._jobs: deque[Future[None]] = deque()

    def add(self, frame: Array, count: int) -> None:
        self._jobs.append(self._threads.submit(_save_frame, frame.copy(), list(islice(self._paths, count))))
        if len(self._jobs) > THREADS:
            self._jobs.popleft().result()

    def finish(self) -> None:
        for job in self._jobs:
            job.result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def _save_frame(frame: Array, paths: list[Path]) -> None:
    import imageio.v3 as iio  # slow to import, and films do not need it

    rgb = frame[..., None].view(np.uint8)[..., :3]
    data = iio.imwrite("<bytes>", rgb, plugin="pillow", extension=".png", compress_level=1)
    for path in paths:
        path.write_bytes(data)
