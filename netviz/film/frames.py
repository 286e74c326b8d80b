"""The one frame loop."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple
from itertools import cycle
from pathlib import Path
from typing import Protocol

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg

from netviz.arrays import Array, spread
from netviz.console import progress
from netviz.drawing.artists.pixels import screen
from netviz.drawing.scene import Scene
from netviz.files import naming_errors

SAMPLED_FRAMES = 5
AHEAD = 3
"""Frames that drawing may run ahead of encoding. Memory does not grow with the film."""

Jobs = dict[Path, Future[None]]


class Encoder(Protocol):
    """Something that turns frames into a file."""

    def add(self, frame: Array, count: int) -> None:
        """Show (height, width) RGBA words for `count` frames. The array is reused afterwards."""

    def finish(self) -> None: ...

    def close(self) -> None:
        """Let go of the file, finished or not."""


def film(scene: Scene, times: Array, encoders: Mapping[Path, Encoder]) -> None:
    """Draw each frame once and feed it to the encoder of each file, on a thread of its own."""
    moments, counts = np.unique(times, return_counts=True)
    with ExitStack() as stack:
        threads = {path: stack.enter_context(ThreadPoolExecutor(1)) for path in encoders}
        waiting: deque[Jobs] = deque()
        for count, frame in zip(
            progress(counts.tolist(), "Rendering", "frame"), frames(scene, moments), strict=True
        ):
            waiting.append(
                {path: threads[path].submit(encoders[path].add, frame, count) for path in encoders}
            )
            if len(waiting) == AHEAD:
                _wait(waiting.popleft())
        for jobs in waiting:
            _wait(jobs)
        _wait({path: threads[path].submit(encoders[path].finish) for path in encoders})


def frames(scene: Scene, times: Array) -> Iterator[Array]:
    """(height, width) RGBA words at each time, drawn in AHEAD buffers that take turns."""
    canvas = scene.canvas
    renderers = [RendererAgg(*canvas.size, canvas.figure.dpi) for _ in range(AHEAD)]
    try:
        for artist in canvas.changing:
            artist.set_animated(True)
        canvas.figure.draw(renderers[0])
        background = screen(renderers[0]).copy()
        for t, renderer in zip(times.tolist(), cycle(renderers)):
            scene.show(t)
            screen(renderer)[:] = background
            for artist in canvas.changing:
                artist.draw(renderer)
            yield screen(renderer)
    finally:
        for artist in canvas.changing:
            artist.set_animated(False)


def _wait(jobs: Jobs) -> None:
    for path, job in jobs.items():
        with naming_errors(path):
            job.result()


def free_pixels(scene: Scene) -> Array:
    """RGBA words, from a few frames, of the areas whose colours are not the theme's."""
    canvas, found = scene.canvas, [np.zeros(0, "<u4")]
    if canvas.free_areas:
        times = scene.timeline()[0]
        for frame in frames(scene, times[spread(len(times), SAMPLED_FRAMES)]):
            for area in canvas.free_areas:
                left, top, right, bottom = (round(edge * canvas.zoom) for edge in astuple(area))
                found.append(frame[top:bottom:2, left:right:2].flatten())
    return np.concatenate(found)
