"""The one frame loop."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Protocol, cast

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from netviz.drawing.artists.pixels import screen
from netviz.drawing.scene import Scene
from netviz.progress import progress
from netviz.runfile.table import Array

AHEAD = 3
"""Frames that drawing may run ahead of encoding. Memory does not grow with the film."""


class Encoder(Protocol):
    def add(self, frame: Array, count: int) -> None:
        """Show (height, width) RGBA words for `count` frames. The array is reused afterwards."""

    def finish(self) -> None: ...

    def close(self) -> None:
        """Let go of the file, finished or not."""


def film(scene: Scene, times: Array, encoders: Sequence[Encoder]) -> None:
    """Draw each frame once and feed it to all encoders, each on a thread of its own."""
    moments, counts = np.unique(times, return_counts=True)
    with ExitStack() as stack:
        workers = [(stack.enter_context(ThreadPoolExecutor(1)), encoder) for encoder in encoders]
        waiting: deque[list[Future[None]]] = deque()
        for count, frame in zip(
            progress(counts.tolist(), "Rendering", "frame"), frames(scene, moments), strict=True
        ):
            waiting.append([worker.submit(encoder.add, frame, count) for worker, encoder in workers])
            if len(waiting) == AHEAD:
                _wait(waiting.popleft())
        for jobs in waiting:
            _wait(jobs)
        _wait([worker.submit(encoder.finish) for worker, encoder in workers])


def frames(scene: Scene, times: Array) -> Iterator[Array]:
    """(height, width) RGBA words at each time, in AHEAD buffers that take turns."""
    canvas = scene.canvas
    agg = cast(FigureCanvasAgg, canvas.figure.canvas)
    try:
        for artist in canvas.changing:
            artist.set_animated(True)
        agg.draw()
        renderer = agg.get_renderer()
        pixels = screen(renderer)
        background = pixels.copy()
        buffers = np.empty((AHEAD, *pixels.shape), pixels.dtype)
        for number, t in enumerate(times.tolist()):
            scene.show(t)
            pixels[:] = background
            for artist in canvas.changing:
                artist.draw(renderer)
            buffers[number % AHEAD] = pixels
            yield buffers[number % AHEAD]
    finally:
        for artist in canvas.changing:
            artist.set_animated(False)


def _wait(jobs: list[Future[None]]) -> None:
    for job in jobs:
        job.result()
