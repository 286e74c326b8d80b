"""Which moment each frame shows."""

from collections.abc import Sequence

import numpy as np

from netviz.basics.arrays import Array
from netviz.drawing.scene import Scene
from netviz.options import Options

HOLD_SECONDS, HOLD_SHARE = 1.5, 1 / 8
EVEN_SHARE = 0.2
"""Even an adaptive film spends this share on the passing of time, so that a plateau is seen as one."""


def frame_times(scene: Scene, options: Options) -> Array:
    """One time per frame, never falling. The last is held, so that a looping film shows its result."""
    times, happened = scene.timeline()
    held = int(min(HOLD_SECONDS * options.fps, HOLD_SHARE * options.frames))
    moving = options.frames - held
    if moving == 1 or times[0] == times[-1]:
        return np.full(options.frames, float(times[-1]))
    share = (times - times[0]) / (times[-1] - times[0])
    if options.pace == "adaptive" and happened[-1] > 0:
        share = EVEN_SHARE * share + (1 - EVEN_SHARE) * happened / happened[-1]
    shown = np.interp(np.linspace(0, share[-1], moving), share, times)
    shown = _through(shown, scene.stops)
    return np.append(shown, np.full(held, shown[-1]))


def _through(times: Array, stops: Sequence[int]) -> Array:
    """Move the nearest frame that is still free to each stop. The first and the last stay."""
    times, free = times.copy(), list(range(1, len(times) - 1))
    for stop in stops:
        if free and times[0] < stop < times[-1]:
            times[free.pop(int(np.abs(times[free] - stop).argmin()))] = stop
    return np.sort(times)
