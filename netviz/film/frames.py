"""The one frame loop."""

import os
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple
from math import inf
from pathlib import Path
from typing import Protocol

import numpy as np

from netviz.basics.arrays import Array, spread
from netviz.basics.console import progress
from netviz.basics.files import naming_errors
from netviz.drawing.artists.pixels import screen
from netviz.drawing.scene import Scene
from netviz.film.changes import Change, Changes

SAMPLED_FRAMES = 5
BATCH = 8
"""Frames whose lines are worked out together."""
AHEAD = 12
"""Frames that drawing may run ahead of encoding. Memory does not grow with the film."""
THREADS = min(os.cpu_count() or 2, 4)
"""The most that one encoder compresses with. More would only wait for frames, holding memory."""

type Jobs = dict[Path, Future[None]]


class Encoder(Protocol):
    """Something that turns frames into a file."""

    size: int
    """The bytes of its file so far, or fewer."""

    def add(self, changes: list[Change], count: int) -> None:
        """Show the changed picture for `count` frames."""

    def finish(self) -> None: ...

    def close(self) -> None:
        """Let go of the file, finished or not."""


def film(scene: Scene, times: Array, encoders: Mapping[Path, Encoder], limit: float = inf) -> None:
    """Draw each frame once and feed it to the encoder of each file, on a thread of its own.

    A file that outgrows `limit` is left unfinished.
    """
    moments, counts = np.unique(times, return_counts=True)
    changes = Changes(scene.canvas.size)
    pictures = frames(scene, moments)
    with ExitStack() as stack:
        stack.callback(pictures.close)
        threads = {path: stack.enter_context(ThreadPoolExecutor(1)) for path in encoders}
        waiting: deque[Jobs] = deque()
        for count, frame in zip(progress(counts.tolist(), "Rendering", "frame"), pictures, strict=True):
            encoders = {path: encoder for path, encoder in encoders.items() if encoder.size <= limit}
            if not encoders:
                break
            change = changes.to(frame)
            waiting.append(
                {path: threads[path].submit(encoders[path].add, change, count) for path in encoders}
            )
            if len(waiting) == AHEAD:
                _wait(waiting.popleft())
        for jobs in waiting:
            _wait(jobs)
        _wait({path: threads[path].submit(encoders[path].finish) for path in encoders})


def frames(scene: Scene, times: Array) -> Generator[Array]:
    """(height, width) RGBA words at each time, always in the same array."""
    canvas = scene.canvas
    renderer = canvas.renderer()
    frame = screen(renderer)
    try:
        for artist in canvas.changing:
            artist.set_animated(True)
        canvas.figure.draw(renderer)
        background = frame.copy()
        for first in range(0, len(times), BATCH):
            batch = times[first : first + BATCH].tolist()
            for foresee in canvas.foreseers:
                foresee(batch)
            for t in batch:
                scene.show(t)
                frame[:] = background
                for artist in canvas.changing:
                    artist.draw(renderer)
                yield frame
    finally:
        for artist in canvas.changing:
            artist.set_animated(False)


def _wait(jobs: Jobs) -> None:
    for path, job in jobs.items():
        with naming_errors(path):
            job.result()


def free_pixels(scene: Scene) -> Array:
    """RGBA words, from a few frames, of the areas whose colours are not the theme's."""
    canvas = scene.canvas
    found = [np.zeros(0, "<u4")]
    if canvas.free_areas:
        times = scene.timeline()[0]
        for frame in frames(scene, times[spread(len(times), SAMPLED_FRAMES)]):
            for area in canvas.free_areas:
                left, top, right, bottom = (round(edge * canvas.zoom) for edge in astuple(area))
                found.append(frame[top:bottom:2, left:right:2].flatten())
    return np.concatenate(found)
